import os
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

WORKER = Path(__file__).with_name("scale_out_worker.py")


def last_lines(devices, *argument_lists):
    """Starts a worker for each list, all at once."""
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    with ExitStack() as stack:
        workers = []
        for arguments in argument_lists:
            command = [sys.executable, WORKER, *arguments]
            workers.append(stack.enter_context(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)))
            stack.callback(workers[-1].kill)
        outputs = [worker.communicate(timeout=240)[0].decode() for worker in workers]
    assert [worker.returncode for worker in workers] == [0] * len(workers)
    return [output.splitlines()[-1] for output in outputs]


def test_four_devices_give_the_results_of_one():
    assert last_lines(4, []) == ["this process ran 0 1 2 3 4 5 6 7"]


def test_two_processes_each_get_the_results_of_one():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    lines = last_lines(2, [address, "2", "0"], [address, "2", "1"])
    assert lines == ["this process ran 0 1 2 3", "this process ran 4 5 6 7"]
