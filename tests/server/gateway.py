"""Runs the real `steerline` command, for the tests of the gateway, the clients and the command."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from steerline import Client

STEERLINE = str(Path(sys.executable).with_name("steerline"))
PLUGIN = str(Path(__file__).with_name("plugin.py"))
PATIENCE_SECONDS = 30
# Outlasts PATIENCE_SECONDS, so a test that sees it gone has seen it cancelled.
ENDLESS = {"methods": ["pause:seconds=0.2"], "min_tokens": 240, "max_tokens": 240}
# No command may reach the real home folder.
HOME = tempfile.TemporaryDirectory(prefix="steerline-tests-")


def environment(**variables: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("STEERLINE_")}
    ours = {"HF_HUB_OFFLINE": "1", "STEERLINE_THREADS": "1", "STEERLINE_HOME": HOME.name}
    return inherited | ours | variables


def steerline(*arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [STEERLINE, *map(str, arguments)],
        env=environment(**variables),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )


def error_line(result: subprocess.CompletedProcess[str]) -> str:
    assert result.returncode != 0
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


@dataclass
class Gateway:
    process: psutil.Popen
    address: str

    @property
    def engine(self) -> psutil.Process:
        return self.child("engine_process")

    def child(self, module: str) -> psutil.Process:
        (child,) = (p for p in self.process.children() if module in " ".join(p.cmdline()))
        return child


@contextmanager
def serving(*arguments: str, stderr=None, **variables: str) -> Iterator[Gateway]:
    command = [STEERLINE, "serve", "--listen", "127.0.0.1:0", *arguments]
    with psutil.Popen(
        command, env=environment(**variables), stdout=subprocess.PIPE, stderr=stderr, text=True
    ) as process:
        try:
            yield Gateway(process, process.stdout.readline().split()[-1])
        finally:
            if process.poll() is None:
                process.terminate()


def wait_until(condition, seconds: float = PATIENCE_SECONDS, pause: float = 0.01) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)


def running(client: Client) -> int:
    return client.list_models()[0].load.running_requests


def wait_until_idle(client: Client) -> None:
    def is_idle() -> bool:
        loads = [model.load for model in client.list_models()]
        return not any(load.reserved_cache_tokens or load.running_requests for load in loads)

    wait_until(is_idle)


def self_signed(folder: Path) -> tuple[Path, Path]:
    """A certificate for 127.0.0.1, and its key."""
    certificate, private = folder / "certificate.pem", folder / "key.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
    files = "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", private
    subprocess.run(["openssl", *request.split(), *files], check=True, capture_output=True)
    return certificate, private


def with_long_tokens(model: str, copy: Path) -> Path:
    """A copy of a WordPiece model that writes 400 characters a token, to make huge replies."""
    file = shutil.copytree(model, copy) / "tokenizer.json"
    tokenizer = json.loads(file.read_text("utf-8"))
    tokenizer["model"]["vocab"] = {
        token if token.startswith("[") else f"{index:0400}": index
        for token, index in tokenizer["model"]["vocab"].items()
    }
    file.write_text(json.dumps(tokenizer))
    return copy


@pytest.fixture(scope="session")
def gateway(tiny_models, tmp_path_factory) -> Iterator[Gateway]:
    """Serves the tiny models, with gpt2 first and the one with long tokens last."""
    wordy = with_long_tokens(tiny_models["zh"], tmp_path_factory.mktemp("wordy") / "model")
    models = [f"--model={folder}" for folder in (*tiny_models.values(), wordy)]
    with serving(*models, "--plugin", PLUGIN, STEERLINE_STREAM_INTERVAL="0") as served:
        yield served


@pytest.fixture
def client(gateway) -> Iterator[Client]:
    with Client(gateway.address) as client:
        yield client


@pytest.fixture
def nowhere(tmp_path) -> str:
    """An address at which nothing listens."""
    return f"unix:{tmp_path}/none"
