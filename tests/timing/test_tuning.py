import pytest
from timing.timed_kernels import exponential, exponential_program, halves

import ascend_jax as asc
from ascend_jax.cli import main

N = 1 << 19


def tune(space, **options):
    return asc.tune(exponential, halves(N), halves(N), N, space=space, progress=False, **options)


def test_screening_finds_what_simulating_everything_finds():
    space = {"blocks": [1, 4, 16, 64], "tile": [2048, 4096, 8192], "buffers": [1, 2, 4]}
    everything, screened = tune(space, top=36), tune(space, top=3)
    times = [candidate.microseconds for candidate in everything]
    assert len(times) == 36 and times == sorted(times)
    assert len(screened.screened) >= 30
    assert screened[0].microseconds == times[0] == asc.estimate(exponential_program(n=N, **screened.best)).microseconds


def test_misfits_and_races_are_dropped_with_their_reasons():
    ranking = tune([{"tile": 4096}, {"tile": 1 << 16}, {"tile": 4096, "racy": True}, {"tile": 48}], blocks=4)
    assert [candidate.settings for candidate in ranking] == [{"tile": 4096}]
    reasons = [candidate.note.partition(":")[0] for candidate in ranking.dropped]
    assert reasons == ["error[capacity]", "AssertionError", "error[race]"]
    assert "1 ranked, 0 slower on their first block, 3 dropped" in str(ranking)


@pytest.mark.parametrize(
    ("space", "error", "message"),
    [
        (None, ValueError, "nothing to try"),
        ({"tile": []}, ValueError, "nothing to try"),
        ({"tile": 4096}, TypeError, "must list"),
        ({"tile": range(10**12)}, ValueError, "more than"),
        ({"tiles": [4096]}, TypeError, "tiles"),
        ({"tile": [1 << 17]}, ValueError, "dropped.*capacity"),
    ],
)
def test_a_bad_space_is_refused(space, error, message):
    with pytest.raises(error, match=message):
        tune(space)


def test_the_command_tunes_a_ready_kernel(capsys):
    shape = "float16[512,512]"
    assert main(["tune", "matmul", shape, shape, "--try", "tile_m=16,128,4096", "tile_n=128"]) == 0
    header, best, *_ = capsys.readouterr().out.splitlines()
    assert header.split()[:2] == ["us", "tile_m"] and best.split()[1] == "128"
