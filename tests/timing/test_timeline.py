import json
from collections import defaultdict
from xml.etree import ElementTree

import pytest
from timing.timed_kernels import exponential_program, halves

import ascend_jax as asc
from ascend_jax.cli import main


@pytest.fixture(scope="module")
def timeline():
    return asc.estimate(exponential_program(2, 1 << 19, buffers=1))


def test_the_report_names_pipes_paths_and_lines(timeline):
    assert set(timeline.busy) == {"aiv_scalar_ratio", "aiv_vec_ratio", "aiv_mte2_ratio", "aiv_mte3_ratio"}
    assert timeline.bytes == {"GM->UB": 1 << 20, "UB->GM": 1 << 20, "HBM read": 1 << 20}
    assert timeline.roofline[:2] == (1 << 19, 0.5)
    assert timeline.critical_path[0].location.text.startswith("asc.data_copy(slots")
    assert timeline.stalls[0].location.text.startswith("asc.wait_flag")
    assert "waiting for each other" in timeline.bound
    assert timeline.bound in str(timeline)


def test_an_empty_kernel_is_all_launch(tmp_path):
    empty = asc.estimate(asc.jit(lambda: None)[1].trace())
    assert empty.microseconds == empty.launch_microseconds
    assert "Bound by the launch" in str(empty)
    empty.save(tmp_path / "empty.json")
    empty.save(tmp_path / "empty.svg")


def test_the_trace_has_slices_in_turn_and_arrows_that_point_forward(timeline, tmp_path):
    timeline.save(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices, arrows, shown = [event for event in events if event["ph"] == "X"], defaultdict(dict), defaultdict(float)
    assert len(slices) == len(timeline.program)
    for event in slices:
        assert event["ts"] >= shown[event["tid"]] - 1e-9 and event["dur"] >= 0
        shown[event["tid"]] = event["ts"] + event["dur"]
    for event in events:
        if event["ph"] in "sf":
            arrows[event["id"]][event["ph"]] = event["ts"]
    assert len(arrows) == sum(event["name"] == "wait_flag" for event in slices)
    assert all(arrow["s"] <= arrow["f"] for arrow in arrows.values())


def test_pictures_keep_a_kernels_name_as_text(tmp_path):
    program = exponential_program(1, 1 << 20)
    program.name = r"<b>$\nonsense$"
    timeline = asc.estimate(program)
    timeline.save(tmp_path / "timeline.svg")
    timeline.save_buffer_map(tmp_path / "buffers.png")
    assert not list(ElementTree.parse(tmp_path / "timeline.svg").iter("{http://www.w3.org/2000/svg}b"))
    assert (tmp_path / "buffers.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="must end in"):
        timeline.save(tmp_path / "timeline.txt")
    assert not (tmp_path / "timeline.txt").exists()


def test_the_command_prints_the_estimate(tmp_path, capsys):
    assert main(["profile", "add", "float16[65536]", "float16[65536]", "-o", str(tmp_path / "add.json")]) == 0
    expected = asc.estimate(asc.kernels.add.trace(halves(65536), halves(65536)))
    assert f"{expected.microseconds:.2f} us" in capsys.readouterr().out
    assert (tmp_path / "add.json").exists()
