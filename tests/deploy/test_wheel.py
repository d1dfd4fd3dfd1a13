"""The built wheel, in a clean environment outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

ROOT = Path(__file__).parents[2]
FOLDERS = ("client", "dashboard", "evaluators", "server", "workers")
PIP = sys.executable, "-m", "pip", "--quiet"


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A copy, as a build leaves files behind."""
    copy = tmp_path_factory.mktemp("source")
    for folder in FOLDERS:
        leftovers = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / folder, copy / folder, ignore=leftovers)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    return next(folder.iterdir())


def test_it_holds_every_file_of_the_packages(source, wheel):
    wanted = {
        file.relative_to(source / folder).as_posix()
        for folder in FOLDERS
        for file in (source / folder).glob("*/**/*")
        if file.is_file()
    }
    assert len(wanted) > 100 and wanted <= set(ZipFile(wheel).namelist())


def test_alone_it_is_a_client_and_with_the_libraries_a_server(wheel, tmp_path):
    venv.create(tmp_path / "venv")
    python, own = tmp_path / "venv/bin/python", {"base": tmp_path / "venv"}
    pins = "--constraint", ROOT / "constraints.txt"
    subprocess.run([*PIP, "--python", python, "install", "--no-compile", *pins, wheel], check=True)
    packages = Path(sysconfig.get_path("purelib", vars=own))

    def steerline(*arguments):
        environment = os.environ | {"STEERLINE_HOME": str(tmp_path / "home")}
        command = [python.with_name("steerline"), *arguments]
        return subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )

    assert not (packages / "torch").exists()
    assert "generate" in steerline("--help").stdout
    assert "pip install" in steerline("generate", "Hello").stderr

    # Lends it this environment's libraries, which take minutes to install.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    listed = steerline("controllers", "list", "--json")
    assert listed.returncode == 0, listed.stderr
    assert {"sentiment", "detox"} <= {each["name"] for each in json.loads(listed.stdout)}
