"""One run of the `tritonserver` program."""

import asyncio
import contextlib
import os
import secrets
import shutil
import signal
import sys
import sysconfig
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from steerline.errors import unable
from steerline_workers.config import EngineConfig
from steerline_workers.hosts.children import ENGINE_ENVIRONMENT
from steerline_workers.hosts.triton import protocol

REPOSITORY = Path(__file__).parents[4] / "deploy" / "triton"
# All but `inference` and `health`. Some of them write files or map memory.
_UNUSED_PROTOCOLS = "metadata,shared-memory,model-config,model-repository,statistics,trace,logging"


@dataclass(frozen=True)
class TritonOptions:
    engine: EngineConfig
    host: str
    port: int
    tls: tuple[Path, Path] | None
    """A certificate chain and its key."""
    repository: Path
    drain_seconds: float

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def find_program() -> Path | None:
    found = shutil.which("tritonserver", path=_search_path())
    return Path(found).resolve() if found else None


@asynccontextmanager
async def running(
    options: TritonOptions, lifeline: Path
) -> AsyncIterator[asyncio.subprocess.Process]:
    """On leaving, nothing is left of Triton, its stub or their shared memory."""
    memory_prefix = f"steerline-{secrets.token_hex(8)}-"
    libraries = sysconfig.get_config_var("LIBDIR"), os.getenv("LD_LIBRARY_PATH")
    # The stub ignores PYTHONPATH. It takes the packages of the first Python on the PATH.
    ours = {
        "PATH": _search_path(),
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        protocol.CONFIG_VARIABLE: options.engine.model_dump_json(),
        protocol.LIFELINE_VARIABLE: str(lifeline),
    }
    process = await asyncio.create_subprocess_exec(
        *_command(options, memory_prefix),
        env={**ENGINE_ENVIRONMENT, **os.environ, **ours},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=sys.__stderr__,
        process_group=0,
    )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        for region in Path("/dev/shm").glob(f"{memory_prefix}*"):
            region.unlink(missing_ok=True)


def _command(options: TritonOptions, memory_prefix: str) -> list[str]:
    if not (program := find_program()):
        raise unable("tritonserver is not installed; run `make triton`, or use NVIDIA's image")
    if not (options.repository / protocol.MODEL / "config.pbtxt").is_file():
        raise unable(f"repository: {options.repository} is not a copy of Steerline's deploy/triton")
    flags = {
        "model-repository": options.repository.resolve(),
        "backend-directory": program.parent.parent / "backends",
        "backend-config": f"python,shm-region-prefix-name={memory_prefix}",
        "grpc-address": options.address.rpartition(":")[0],
        "grpc-port": options.port,
        "grpc-restricted-protocol": f"{_UNUSED_PROTOCOLS}:key={secrets.token_hex()}",
        # A worker whose machine is lost closes no connection, and its requests would run on.
        "grpc-keepalive-time": 2000,
        "grpc-keepalive-timeout": 10_000,
        "grpc-http2-max-pings-without-data": 0,
        "allow-http": "false",
        "allow-metrics": "false",
        "log-info": "false",
        "log-format": "ISO8601",
        "exit-timeout-secs": 5,
        # Only text crosses Triton.
        "pinned-memory-pool-byte-size": 0,
    }
    if options.tls:
        certificate, key = options.tls
        flags |= {"grpc-use-ssl": "true", "grpc-server-cert": certificate, "grpc-server-key": key}
    named = (f"--{name}={value}" for name, value in flags.items())
    return [str(program), "--disable-auto-complete-config", *named]


def _search_path() -> str:
    return os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
