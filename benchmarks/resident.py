"""What a process and its descendants use, and the memory in use on a GPU."""

import subprocess
import threading
from contextlib import suppress
from itertools import count
from typing import Self

import psutil

MB = 10**6
# Listing descendants takes far longer than reading their memory.
_SAMPLES_IN_A_LISTING = 5


def gpu_bytes() -> int:
    """On the fullest GPU. Torch keeps what it has once used, so this is also the peak."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return max(map(int, subprocess.check_output(query, text=True).split())) << 20


def descendants_cpu_seconds() -> float:
    """So far, with those that have ended."""
    used = sum(psutil.Process().cpu_times()[2:4])
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])
    return used


class PeakMemory:
    """Samples while it is open. The kernel's own peak would be that of loading the model."""

    def __init__(self, process: psutil.Process) -> None:
        self.bytes = 0
        self._process = process
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join()

    def _watch(self) -> None:
        # A process that dies fails its requests, which says more than an error here would.
        family = [self._process]
        for sample in count():
            with suppress(psutil.NoSuchProcess):
                if sample % _SAMPLES_IN_A_LISTING == 0:
                    family = [self._process, *self._process.children(recursive=True)]
                self.bytes = max(self.bytes, sum(p.memory_info().rss for p in family))
            if self._closed.wait(0.05):
                return
