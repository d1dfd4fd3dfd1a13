"""`make cluster`."""

import subprocess
import sys
from pathlib import Path

import psutil

from scripts.cluster import postgres_programs
from steerline import Client
from tests.cluster.programs import require_program, serving_workers
from tests.cluster.triton import require_triton
from tests.server.gateway import environment, error_line, wait_until

SCRIPT = [sys.executable, Path(__file__).parents[2] / "scripts/cluster.py", "--listen=127.0.0.1:0"]


def test_the_whole_stack_serves_on_loopback_and_stops_cleanly(tiny_models, tmp_path):
    require_triton()
    require_program("redis-server")
    require_program(str((postgres_programs() or Path()) / "initdb"))
    options = {"env": environment(STEERLINE_HOME=str(tmp_path)), "text": True}
    command = [*SCRIPT, f"--model={tiny_models['gpt2']}"]
    with psutil.Popen(command, stdout=subprocess.PIPE, **options) as script:
        try:
            address = next(line for line in script.stdout if "Listening" in line).split()[-1]
            with Client(address) as client:
                wait_until(lambda: serving_workers(client))
                assert client.list_workers().workers[0].host == "triton"
                reply = client.generate("Hi", idempotency_key="stored")
                assert client.generate("Hi", idempotency_key="stored") == reply
            second = subprocess.run(SCRIPT, capture_output=True, **options)
            assert "running already" in error_line(second)
            family = script.children(recursive=True)
            ours = {process.pid for process in script.children()}
            sockets = [
                c for c in psutil.net_connections() if c.status == "LISTEN" and c.pid in ours
            ]
            assert {c.laddr.ip.removeprefix("::ffff:") for c in sockets} == {"127.0.0.1"}
        finally:
            script.terminate()
        assert script.wait() == 0
    wait_until(lambda: all(not p.is_running() or p.status() == "zombie" for p in family))
    assert "database system is shut down" in (tmp_path / "cluster/postgres.log").read_text()
