"""The built wheel, in a clean environment outside the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.metadata import distribution, packages_distributions
from pathlib import Path
from urllib.request import urlopen
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
FOLDERS = ("client", "dashboard", "evaluators", "server", "workers")
PIP = sys.executable, "-m", "pip", "--quiet"
# Triton's server brings the first, and a CUDA build of torch the second.
BROUGHT_BY_OTHERS = {"triton_python_backend_utils", "triton"}
IMPORT_THE_CLIENT = """
import importlib, pkgutil, steerline
for module in pkgutil.walk_packages(steerline.__path__, "steerline."):
    importlib.import_module(module.name)
"""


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


def test_the_extra_all_brings_every_library_that_it_imports(source):
    imported = {
        name.partition(".")[0]
        for folder in FOLDERS
        for file in (source / folder).rglob("*.py")
        for name in imports_of(file)
    }
    libraries = {name for name in imported - sys.stdlib_module_names if "steerline" not in name}
    brought, providers = brought_by("steerline", "all"), packages_distributions()
    assert "torch" in libraries
    for library in libraries - BROUGHT_BY_OTHERS:
        assert brought & set(map(canonicalize_name, providers[library])), library


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module


def brought_by(name, extra):
    wanted = [(name, extra)]
    for name, extra in wanted:
        for needed in map(Requirement, distribution(name).requires or ()):
            if not needed.marker or needed.marker.evaluate({"extra": extra}):
                wanted += {(needed.name, each) for each in ("", *needed.extras)} - set(wanted)
    return {canonicalize_name(name) for name, _ in wanted}


def test_alone_it_is_a_client_and_with_the_libraries_all_of_it(wheel, tiny_models, tmp_path):
    venv.create(tmp_path / "venv")
    python, own = tmp_path / "venv/bin/python", {"base": tmp_path / "venv"}
    pins = "--constraint", ROOT / "constraints.txt"
    subprocess.run([*PIP, "--python", python, "install", *pins, wheel], check=True)
    packages, command = Path(sysconfig.get_path("purelib", vars=own)), python.with_name("steerline")
    settings = {"STEERLINE_HOME": str(tmp_path / "home"), "STEERLINE_MODELS": tiny_models["gpt2"]}
    outside = {"cwd": tmp_path, "env": os.environ | settings, "text": True}

    def printed(*arguments):
        return json.loads(subprocess.check_output([command, *arguments, "--json"], **outside))

    assert not (packages / "torch").exists()
    subprocess.run([python, "-c", IMPORT_THE_CLIENT], check=True, **outside)
    advice = subprocess.run([command, "generate", "Hello"], capture_output=True, **outside).stderr
    assert "pip install" in advice and "[all]" in advice

    # Lends it this environment's libraries, which take minutes to install.
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    assert {"sentiment", "detox"} <= {each["name"] for each in printed("controllers", "list")}
    printed("prompts", "import", ROOT / "examples/prompts.csv")
    printed("variants", "create", "short", "--min-tokens=4", "--max-tokens=4")
    run = printed("runs", "create", "--prompts=prompts", "--variant=short", "--metric=answered")
    assert [(each["n"], each["failed"]) for each in run["results"]] == [(20, 0)]

    dashboard = [command, "dashboard", "--listen=127.0.0.1:0", f"--address=unix:{tmp_path}/none"]
    with subprocess.Popen(dashboard, stdout=subprocess.PIPE, **outside) as process:
        try:
            with urlopen(process.stdout.readline().split()[-1]) as page:
                assert b"<html" in page.read()
        finally:
            process.terminate()
