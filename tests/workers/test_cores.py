"""The engine gives up threads while other programs hold the cores."""

import os
import subprocess
import sys

import psutil
import pytest
import torch

from steerline_workers.hosts.children import threads_within
from steerline_workers.hosts.cores import ThreadGovernor, threads_for
from tests.server.gateway import wait_until


@pytest.mark.parametrize(
    ("cores", "busy", "most", "threads"),
    [(2, 0, 2, 2), (2, 0.3, 2, 2), (2, 0.7, 2, 1), (2, 2, 2, 1), (16, 3, 16, 13), (16, 3, 8, 8)],
)
def test_threads_fill_the_free_cores(cores, busy, most, threads):
    assert threads_for(cores, busy, most) == threads


@pytest.mark.skipif(psutil.cpu_count() > 8, reason="it would start a process for each core")
def test_busy_neighbours_leave_one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    governor = ThreadGovernor()
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 30: pass"]
    neighbours = [subprocess.Popen(spin) for _ in range(psutil.cpu_count())]
    try:
        wait_until(lambda: governor.adjust() or torch.get_num_threads() == 1)
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()
        torch.set_num_threads(before)


def test_a_containers_quota_bounds_the_threads_of_children(tmp_path):
    def threads(quota):
        (file := tmp_path / "cpu.max").write_text(f"{quota} 100000\n")
        return threads_within(file).get("OMP_NUM_THREADS")

    every = str(len(os.sched_getaffinity(0)))
    assert list(map(threads, ["max", 50_000, 150_000, 10**9])) == [None, "1", "1", every]
    assert not threads_within(tmp_path / "absent")
