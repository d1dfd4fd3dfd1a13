"""Starts and ends a child process that does tensor work and talks over one socket."""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path

from grpc import StatusCode
from pydantic import BaseModel

from steerline.errors import SteerlineError, unable
from steerline.v1.engine_pb2 import Failure
from steerline.wording import install_advice
from steerline_evaluators.controllers.shelf import Missing
from steerline_workers.hosts.wire import HEADER

_NICENESS = 10
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def threads_within(quota_file: Path) -> dict[str, str]:
    """Torch starts a thread for each of the machine's cores, whatever a container may use."""
    quota, _, period = (quota_file.read_text() if quota_file.exists() else "max").partition(" ")
    if quota == "max":
        return {}
    cores = min(int(quota) // int(period), len(os.sched_getaffinity(0)))
    return {"OMP_NUM_THREADS": str(max(cores, 1))}


# The operator's own values win over these.
ENGINE_ENVIRONMENT = {
    "TOKENIZERS_PARALLELISM": "false",
    # Long enough to span the Python between two operations. OpenMP's default, ten times as long,
    # makes a step take seconds when another program takes a core.
    "GOMP_SPINCOUNT": "30000",
    **threads_within(_CPU_QUOTA),
}


async def start_child(
    module: str, config: BaseModel, environment: Mapping[str, str] = os.environ
) -> tuple[asyncio.subprocess.Process, socket.socket]:
    """The process, and our end of its socket."""
    if module.startswith("steerline_workers") and not find_spec("torch"):
        raise unable(f"models need torch: {install_advice('all')}, or use a cluster")
    ours, theirs = socket.socketpair()
    with theirs:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", module, str(theirs.fileno()), config.model_dump_json()),
            pass_fds=[theirs.fileno()],
            env={**ENGINE_ENVIRONMENT, **environment},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=sys.__stderr__,
            # Ctrl-C must reach the gateway alone, which drains before it ends its children.
            process_group=0,
        )
    return process, ours


def lower_priority(process: asyncio.subprocess.Process) -> None:
    """To be called at once, because on Linux only threads that start later inherit it."""
    os.setpriority(os.PRIO_PROCESS, process.pid, os.getpriority(os.PRIO_PROCESS, 0) + _NICENESS)


async def end_child(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        process.kill()
    await process.wait()


async def read_frame(reader: asyncio.StreamReader) -> bytes:
    (size,) = HEADER.unpack(await reader.readexactly(HEADER.size))
    return await reader.readexactly(size)


def error_of(failure: Failure) -> SteerlineError:
    if failure.missing:
        return Missing(failure.missing)
    return SteerlineError(StatusCode[failure.code], failure.message)
