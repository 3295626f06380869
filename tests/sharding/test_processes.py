"""Programs that run in two processes."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest


def run(scenario, timeout):
    with socket.socket() as probe:
        probe.bind(("localhost", 0))
        port = probe.getsockname()[1]
    env = {**os.environ, "JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu"}
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.sharding.worker", scenario, str(port), str(k)],
            cwd=Path(__file__).parents[2],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for k in range(2)
    ]
    try:
        return [(worker.communicate(timeout=timeout)[0], worker.returncode) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.slow
def test_two_processes_match_one_device_and_notice_different_programs():
    for output, status in run("jobs", timeout=400):
        assert status == 0 and "finished" in output, output


@pytest.mark.slow
def test_a_process_that_dies_ends_the_other():
    (output, status), (_, died) = run("death", timeout=120)
    assert died == 3 and status != 0 and "finished" not in output, output
