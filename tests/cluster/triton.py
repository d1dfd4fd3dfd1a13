"""Runs the real Triton, through `steerline triton`."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import pytest

from steerline_workers.hosts.triton.process import find_program
from tests.server.gateway import STEERLINE, environment


@dataclass
class Triton:
    launcher: psutil.Popen
    address: str

    @property
    def server(self) -> psutil.Process:
        (server,) = self.launcher.children()
        return server

    @property
    def stub(self) -> psutil.Process:
        (stub,) = self.server.children()
        return stub


def require_triton() -> None:
    if not find_program():
        message = "tritonserver is not installed; run `make triton`"
        (pytest.fail if os.getenv("CI") else pytest.skip)(message)


@contextmanager
def serving_triton(*arguments: str, stderr=None, **variables: str) -> Iterator[Triton]:
    require_triton()
    command = [STEERLINE, "triton", "--listen", "127.0.0.1:0", *map(str, arguments)]
    with psutil.Popen(
        command, env=environment(**variables), stdout=subprocess.PIPE, stderr=stderr, text=True
    ) as launcher:
        try:
            yield Triton(launcher, launcher.stdout.readline().split()[-1])
        finally:
            if launcher.poll() is None:
                launcher.terminate()
