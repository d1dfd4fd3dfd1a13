"""deploy/, through Compose's own parser and a real Kubernetes API server. No container is run."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer.main

from steerline.cli import app
from steerline_server.gateway.listening import reserved_port
from steerline_server.settings import Settings, WorkerSettings
from tests.cluster.programs import require_program
from tests.server.gateway import wait_until

VALIDATORS = Path(sys.prefix) / "validators/bin"
VARIABLES = {
    *(f"STEERLINE_{name.upper()}" for name in Settings.model_fields | WorkerSettings.model_fields),
    *("STEERLINE_CA_FILE", "STEERLINE_TRITON_CA_FILE", "STEERLINE_TRITON_TOKEN"),
}


@pytest.fixture
def deploy(tmp_path, monkeypatch):
    """A copy with its own secrets, as the working folder."""
    monkeypatch.setenv("PATH", str(VALIDATORS), prepend=os.pathsep)
    monkeypatch.setenv("HOME", str(tmp_path))
    source, private = (
        Path(__file__).parents[2] / "deploy",
        shutil.ignore_patterns(".env", "secrets"),
    )
    monkeypatch.chdir(shutil.copytree(source, tmp_path / "deploy", ignore=private))
    run("./make-secrets.sh", "gateway.example.com")


def run(*command: str, stdin: str | None = None) -> str:
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_understood(arguments: list[str], variables) -> None:
    """Steerline has these options and variables."""
    assert {name for name in variables if name.startswith("STEERLINE_")} <= VARIABLES
    name, *options = arguments
    typer.main.get_command(app).commands[name].make_context(name, options)


def test_secrets_are_never_replaced(deploy):
    before = Path(".env").read_text()
    assert subprocess.run("./make-secrets.sh", capture_output=True).returncode == 1
    assert Path(".env").read_text() == before
    assert not Path(".env").stat().st_mode & 0o077


@pytest.mark.parametrize(
    ("flags", "engines"), [([], {"worker"}), (["--profile=gpu"], {"triton", "triton-worker"})]
)
def test_compose(deploy, flags, engines):
    require_program("docker-compose")
    services = json.loads(run("docker-compose", *flags, "config", "--format=json"))["services"]
    assert services.keys() == {"redis", "postgres", "gateway", "dashboard", *engines}
    for service in services.values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", ()))
        if service["image"].startswith("steerline"):
            assert_understood(service["command"], service["environment"])


@pytest.fixture
def kubectl(deploy, tmp_path):
    """The command for an API server that has no nodes."""
    for program in ("etcd", "kube-apiserver", "kubectl"):
        require_program(program)
    (tmp_path / "tokens").write_text(f"{(token := secrets.token_hex())},test,1,system:masters\n")
    with ExitStack() as stack:
        store, peers, port = (stack.enter_context(reserved_port("127.0.0.1")) for _ in range(3))
        etcd = f"""etcd --data-dir={tmp_path}/etcd --listen-peer-urls=http://127.0.0.1:{peers}
            --listen-client-urls=http://127.0.0.1:{store}
            --advertise-client-urls=http://127.0.0.1:{store}"""
        server = f"""kube-apiserver --etcd-servers=http://127.0.0.1:{store}
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --permit-address-sharing --endpoint-reconciler-type=none
            --tls-cert-file=secrets/tls.crt --tls-private-key-file=secrets/tls.key
            --token-auth-file={tmp_path}/tokens --service-account-issuer=test
            --service-account-key-file=secrets/tls.crt
            --service-account-signing-key-file=secrets/tls.key"""
        for program in (etcd, server):
            stack.callback(stack.enter_context(subprocess.Popen(program.split())).kill)
        command = ["kubectl", f"--server=https://127.0.0.1:{port}", f"--token={token}"]
        command += "--certificate-authority=secrets/tls.crt", f"--kubeconfig={os.devnull}"
        ready = [*command, "get", "--raw=/readyz"]
        wait_until(lambda: not subprocess.run(ready, capture_output=True).returncode, 120, 1)
        yield command


def test_kubernetes(kubectl):
    strict = [*kubectl, "--warnings-as-errors"]
    run(*strict, "apply", "--filename=kubernetes/00-namespace.yaml")
    # Makes a pod that the namespace would refuse a warning, and so an error.
    run(*strict, "label", "namespace", "steerline", "pod-security.kubernetes.io/warn=restricted")
    applied = run(*strict, "apply", "--validate=strict", "-Rf", "kubernetes", "--output=json")
    objects = json.loads(applied)["items"]
    (settings,) = (each["data"] for each in objects if each["kind"] == "ConfigMap")
    pods = [each["spec"]["template"] for each in objects if "template" in each.get("spec", {})]
    apps = {pod["metadata"]["labels"]["app"] for pod in pods}
    assert apps == {"dashboard", "gateway", "gpu-worker", "postgres", "redis", "worker"}
    passwords = {line.partition("=")[0] for line in Path(".env").read_text().split()}
    for pod in pods:
        for container in pod["spec"]["containers"] + pod["spec"].get("initContainers", []):
            variables = {each["name"]: each for each in container.get("env", ())}
            assert {name for name, each in variables.items() if "valueFrom" in each} <= passwords
            if container["image"].startswith("steerline"):
                assert_understood(container["args"], variables | settings)
