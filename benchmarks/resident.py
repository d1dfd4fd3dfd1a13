"""The resident memory of a process and its descendants, and the memory in use on a GPU."""

import subprocess
import threading
from contextlib import suppress
from typing import Self

import psutil

MB = 10**6


def gpu_bytes() -> int:
    """On the fullest GPU. Torch keeps what it has once used, so this is also the peak."""
    query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return max(map(int, subprocess.check_output(query, text=True).split())) << 20


class PeakMemory:
    """Samples while it is open. The kernel's own peak would be that of loading the model."""

    def __init__(self, process: psutil.Process) -> None:
        self.bytes = 0
        self._processes = [process, *process.children(recursive=True)]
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
        with suppress(psutil.NoSuchProcess):
            while True:
                self.bytes = max(self.bytes, sum(p.memory_info().rss for p in self._processes))
                if self._closed.wait(0.05):
                    return
