"""`make cluster`: Redis, PostgreSQL, Triton, a worker and a gateway on loopback, until Ctrl-C."""

import argparse
import ctypes
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psycopg
import redis
from filelock import FileLock, Timeout

from steerline.addresses import is_local
from steerline.errors import SteerlineError
from steerline_server.gateway.listening import require_free, reserved_port
from steerline_server.settings import load_settings

STEERLINE = str(Path(sys.executable).with_name("steerline"))
LOOPBACK = "127.0.0.1"
_STOP_SECONDS = 60
_STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
_PR_SET_PDEATHSIG = 1


def postgres_programs() -> Path | None:
    # Debian keeps the server's programs off the PATH.
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    return Path(found).resolve().parent if found else None


class Programs(ExitStack):
    """Stops them in the reverse order of their starts, so that each can drain into the next."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self._running: dict[str, subprocess.Popen[str]] = {}

    def port(self) -> int:
        return self.enter_context(reserved_port(LOOPBACK))

    def start(
        self, name: str, *command: object, stop: int = signal.SIGTERM, **options: Any
    ) -> subprocess.Popen[str]:
        with self._log(name).open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                stdout=log,
                stderr=log,
                text=True,
                # Ctrl-C reaches this script alone, and even its sudden death stops the others.
                start_new_session=True,
                preexec_fn=lambda: ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, stop),
                **{"stdin": subprocess.DEVNULL, **options},
            )
        self._running[name] = process
        self.callback(_stop, process, stop)
        return process

    def wait_until(self, condition: Callable[[], object]) -> None:
        while not condition():
            for name, process in self._running.items():
                if process.poll() is not None:
                    last = self._log(name).read_text().strip().rpartition("\n")[2]
                    sys.exit(f"error: {name} ended (see {self._log(name)}): {last}")
            time.sleep(0.1)

    def announcement(self, name: str, opening: str) -> str:
        """The last word of the line with which a program says that it is ready."""

        def found() -> list[str]:
            lines = self._log(name).read_text().split("\n")[:-1]
            return [line.split()[-1] for line in lines if line.startswith(opening)]

        self.wait_until(found)
        return found()[0]

    def _log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


def _stop(process: subprocess.Popen[str], number: int) -> None:
    process.send_signal(number)
    try:
        process.wait(_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def _answers(ask: Callable[[], object]) -> bool:
    try:
        ask()
    except (redis.RedisError, psycopg.OperationalError):
        return False
    return True


def start_redis(programs: Programs, password: str) -> str:
    port = programs.port()
    # On standard input, since all users can see a command's options.
    process = programs.start("redis", "redis-server", "-", stdin=subprocess.PIPE)
    assert process.stdin
    with process.stdin as settings:
        settings.write(f'bind {LOOPBACK}\nport {port}\nsave ""\nrequirepass {password}\n')
    url = f"redis://:{password}@{LOOPBACK}:{port}"
    with redis.Redis.from_url(url) as client:
        programs.wait_until(lambda: _answers(client.ping))
    return url


def start_postgres(programs: Programs, binaries: Path, password: str) -> str:
    (data := programs.folder / "postgres").mkdir(exist_ok=True)
    # PostgreSQL refuses to run as root, and no other user can enter root's folders by their path.
    descriptor = os.open(data, os.O_RDONLY)
    options: dict[str, Any] = {"pass_fds": [descriptor], "cwd": "/"}
    if os.geteuid() == 0:
        user = pwd.getpwnam("nobody")
        os.chown(data, user.pw_uid, user.pw_gid)
        options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    place = "-D", f"/proc/self/fd/{descriptor}"
    if not (data / "PG_VERSION").exists():
        os.write(secret := os.memfd_create("password"), password.encode())
        flags = ["--username=steerline", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        command = [binaries / "initdb", *place, *flags, f"--pwfile=/proc/self/fd/{secret}"]
        options["pass_fds"].append(secret)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    port = programs.port()
    flags = ["-h", LOOPBACK, "-p", str(port), "-k", ""]
    programs.start("postgres", binaries / "postgres", *place, *flags, stop=signal.SIGINT, **options)
    url = f"postgresql://steerline:{password}@{LOOPBACK}:{port}/postgres"
    programs.wait_until(lambda: _answers(lambda: psycopg.connect(url).close()))
    return url


def run(listen: str, triton_options: list[str]) -> None:
    binaries = postgres_programs()
    if not (binaries and shutil.which("redis-server")):
        sys.exit("error: PostgreSQL and Redis are needed: apt-get install postgresql redis-server")
    if not is_local(listen):
        sys.exit("error: --listen: must be a loopback address; deploy/ is for anything else")
    require_free(listen)
    os.umask(0o077)
    folder = load_settings().home.expanduser().resolve() / "cluster"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock", blocking=False), Programs(folder) as programs:
        if not (kept := folder / "password").exists():
            kept.write_text(secrets.token_hex(24))
        shared = {"STEERLINE_TRITON_TOKEN": secrets.token_hex(24)}
        shared["STEERLINE_BROKER"] = start_redis(programs, secrets.token_hex(24))
        shared["STEERLINE_DATABASE"] = start_postgres(programs, binaries, kept.read_text())
        (folder / "env").write_text("".join(f"export {k}={v}\n" for k, v in shared.items()))

        def steerline(name: str, ready: str, *arguments: str) -> str:
            programs.start(name, STEERLINE, *arguments, env=os.environ | shared)
            return programs.announcement(name, ready)

        print(f"Starting; the data and the logs are in {folder}", flush=True)
        any_port = f"--listen={LOOPBACK}:0"
        triton = steerline("triton", "Listening on", "triton", any_port, *triton_options)
        metrics = {name: f"{LOOPBACK}:{programs.port()}" for name in ("worker", "gateway")}
        options = f"--triton={triton}", f"--metrics-listen={metrics['worker']}"
        steerline("worker", "Ready as", "worker", *options)
        options = f"--listen={listen}", f"--metrics-listen={metrics['gateway']}"
        address = steerline("gateway", "Listening on", "serve", *options)
        for name, place in metrics.items():
            print(f"The {name}'s metrics: http://{place}/metrics")
        print(f"For more workers or gateways: source {folder / 'env'}")
        print(f"Listening on {address}", flush=True)
        programs.wait_until(lambda: False)


def _leave(*_: object) -> None:
    # `make` passes on a signal that we may have had already, which would cut the stop short.
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


if __name__ == "__main__":
    epilog = "Other options, such as --model, go to `steerline triton`."
    parser = argparse.ArgumentParser(description=__doc__, epilog=epilog, allow_abbrev=False)
    parser.add_argument("--listen", default=f"{LOOPBACK}:50051", help="the gateway's address")
    ours, others = parser.parse_known_args()
    for stop_signal in _STOP_SIGNALS:
        signal.signal(stop_signal, _leave)
    try:
        run(ours.listen, others)
    except SteerlineError as error:
        sys.exit(f"error: {error}")
    except Timeout:
        sys.exit("error: a cluster is running already in this STEERLINE_HOME")
