"""Keeps the engine's thread count to the cores that other programs leave free.

Torch's threads spin while they wait for each other. If one of them has lost its core to another
program, every operation waits out a time slice, and two threads are many times slower than one.
"""

import math
import os
import time

import psutil
import torch

_INTERVAL_SECONDS = 0.2


class ThreadGovernor:
    def __init__(self) -> None:
        self._most = torch.get_num_threads()
        self._cores = _allowed_cores()
        self._checked, self._used = time.monotonic(), self._used_by_others()

    def adjust(self) -> None:
        elapsed = time.monotonic() - self._checked
        if elapsed >= _INTERVAL_SECONDS:
            used = self._used_by_others()
            threads = threads_for(len(self._cores), (used - self._used) / elapsed, self._most)
            if threads != torch.get_num_threads():
                torch.set_num_threads(threads)
            self._checked, self._used = self._checked + elapsed, used

    def _used_by_others(self) -> float:
        # Work of lower priority is counted apart, as `nice`, and gives way to ours.
        cores = psutil.cpu_times(percpu=True)
        used = sum(
            cores[core].user + cores[core].system for core in self._cores if core < len(cores)
        )
        return used - time.process_time()


def threads_for(cores: int, busy_cores: float, most: int) -> int:
    return max(1, min(most, math.floor(cores - busy_cores + 0.5)))


def _allowed_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(psutil.cpu_count() or 1))
