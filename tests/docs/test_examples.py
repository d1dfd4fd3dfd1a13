"""Runs each page's commands and Python blocks in order, against one gateway."""

import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from string import Template
from unittest.mock import patch

import pytest
import typer.main

from examples.demo import experiment, shop
from steerline import Client, Credentials
from steerline.cli import app
from steerline_server.settings import load_settings
from tests import tiny_queries
from tests.cluster.programs import require_program
from tests.docs import own_files
from tests.docs.pages import PAGES, ROOT, steps

# The only commands that are not run.
NOT_RUN = {
    "make|sudo": "they install things, or run the tests",
    "cd deploy|source|docker|kubectl|./make-secrets.sh|.*docker compose": "they need containers",
    "redis-server": "tests/cluster starts its own",
    "cd my-client|npm|npx": "they need Node and its registry",
}
# Of these only the options are checked. They never end, or need one that never does.
SERVERS = {"serve", "dashboard", "worker", "triton", "check-triton"}
NEEDS_CONTAINERS = {"deployment.md"}
CONTINUES = {"rating.md": "evaluation.md"}

# A folder with a model's name hides the hub's. The first is the default.
STAND_INS = {
    "distilbert/distilgpt2": "gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
    "google-t5/t5-small": "t5",
    "google/flan-t5-small": "t5",
    "facebook/bart-large-cnn": "bart",
    "google-bert/bert-base-chinese": "zh",
}
ENCODERS = ["all-MiniLM-L6-v2", "paraphrase-multilingual-MiniLM-L12-v2"]
SHIPPED_BASES = ["openai-community/gpt2", "facebook/bart-base"]
PLUGINS = ["--plugin=examples/lipogram.py", "--metric-plugin=examples/question_rate.py"]
SUBSTITUTIONS = {
    # The gateway has keys and the plug-ins already.
    r'Client\("[^"]+"\)': "Client(ADDRESS, Credentials.from_environment())",
    r'Client\("[^"]+",': "Client(ADDRESS,",
    r"^grpcurl": 'grpcurl -H "authorization: Bearer $STEERLINE_API_KEY"',
    r"^(grpcurl.*)127.0.0.1:50051": r"\1$STEERLINE_ADDRESS",
    r"--address \S+|--(metric-)?plugin \S+": "",
    r"open_gateway\(": 'open_gateway(home="keyless", ',
    # Less work.
    r"^steerline train .*": r"\g<0> --steps 2 --batch-size 4",
    r"(controllers\.train\(.*)\)": r"\1, steps=2)",
    r"^steerline generate .*controller=sentiment.*": r"\g<0> --max-tokens 4",
    r"--tagger \S+": r"\g<0> --index-only",
    r"l2w:samples=\d+": "l2w:samples=4",
    r"^steerline (score|similarity) (.*)\bgpt2": r"steerline \1 \2distilgpt2",
}
EXAMPLE_LINES = 9
TYPED = "3\n4\n/quit\n"


@pytest.fixture(scope="module")
def folder(tiny_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reader")
    for table in shutil.copytree(ROOT / "examples", folder / "examples").rglob("*.csv"):
        table.write_text("".join(table.read_text().splitlines(keepends=True)[:EXAMPLE_LINES]))
    shutil.copytree(ROOT / "proto", folder / "proto")
    for name, family in STAND_INS.items():
        shutil.copytree(tiny_models[family], folder / name)
    for name in ENCODERS:
        tiny_queries.encoder(folder / "sentence-transformers" / name)
    own_files.write(folder)
    (folder / "typed").write_text(TYPED)
    return folder


@pytest.fixture(scope="module")
def variables(folder):
    """The environment of a reader whose gateway is running."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("STEERLINE_")}
    ours = inherited | {"STEERLINE_HOME": str(folder / "home"), "STEERLINE_THREADS": "1"}
    ours["PATH"] = f"{sys.prefix}/bin:{sys.prefix}/validators/bin:{ours['PATH']}"
    ours["STEERLINE_MODELS"] = next(iter(STAND_INS))
    models = [f"--model={name}" for name in (*STAND_INS, *SHIPPED_BASES)]
    command = [sys.executable, Path(__file__).with_name("server.py"), "serve", *models, *PLUGINS]
    command += ["--listen=127.0.0.1:0", "--log-level=warning"]
    with subprocess.Popen(command, cwd=folder, env=ours, stdout=subprocess.PIPE) as server:
        try:
            address = server.stdout.readline().split()[-1].decode()
            with Client(address) as client:
                key = client.access.create_key("reader", "admin").secret
            yield ours | {"STEERLINE_ADDRESS": address, "STEERLINE_API_KEY": key}
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def followed():
    return set()


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))])
def test_the_examples_run(page, folder, variables, followed, monkeypatch):
    monkeypatch.chdir(folder)
    for each in filter(None, [CONTINUES.get(page), page]):
        if each not in followed:
            with patch.dict(os.environ, variables, clear=True), Path("typed").open() as typed:
                monkeypatch.setattr(sys, "stdin", typed)
                follow(each)
            followed.add(each)


def test_the_demos_shop_has_four_arms_under_simulated_traffic(folder, variables, monkeypatch):
    monkeypatch.setattr(shop, "FILES", folder / "examples/made_up_shop")
    monkeypatch.setattr(experiment, "USERS", 400)
    key = Credentials(variables["STEERLINE_API_KEY"])
    with Client(variables["STEERLINE_ADDRESS"], key) as client:
        variants = shop.add_shop(client)
        got = client.queries.suggest(item_id="sku-001", variant=variants["item2query"])
        assert got.queries[0].text == "leather messenger bag"

        experiment.add_experiment(client, shop.NAME, variants)
        analysis = client.experiments.analyze(experiment.NAME)
    assert analysis.simulated and [each.arm for each in analysis.arms] == list(experiment.LIFTS)
    assert sum(each.sums.users for each in analysis.arms) == 400


def follow(page):
    for language, code in steps(page):
        print(f"{page}: {code}")
        for pattern, replacement in SUBSTITUTIONS.items():
            code = re.sub(pattern, replacement, code)
        if language == "python":
            exec(code, {"ADDRESS": os.environ["STEERLINE_ADDRESS"], "Credentials": Credentials})
        elif not any(re.match(rf"({programs})\b", code) for programs in NOT_RUN):
            print(shell(code, only_check=page in NEEDS_CONTAINERS))


def shell(line, only_check):
    """Enough of a shell to keep `steerline` in this process. Returns what the line prints."""
    if captured := re.fullmatch(r"(?:export )?(\w+)=\$\((.*)\)", line):
        os.environ[captured[1]] = shell(captured[2], only_check).strip()
        return ""
    words = shlex.split(Template(line).safe_substitute(os.environ).removeprefix("export "))
    assigned = {}
    while words and re.match(r"\w+=", words[0]):
        assigned.update([words.pop(0).split("=", 1)])
    match words:
        case []:
            os.environ.update(assigned)
            load_settings()
        case ["steerline", *arguments] if only_check or arguments[0] in SERVERS:
            check_options([each for each in arguments if each != "&"])
        case ["steerline", *arguments, ">", file]:
            Path(file).write_text(steerline(arguments), "utf-8")
        case ["steerline", *arguments]:
            with patch.dict(os.environ, assigned):
                return steerline(arguments)
        case ["python", "-m", benchmark, *_]:
            assert find_spec(benchmark), "a benchmark takes minutes, but must be there"
        case [program, *_]:
            require_program(program)
            return subprocess.check_output(["sh", "-c", line], text=True)
    return ""


def steerline(arguments):
    with redirect_stdout(io.StringIO()) as printed:
        assert not app(arguments, prog_name="steerline", standalone_mode=False)
    assert printed.getvalue() or "-o" in arguments
    return printed.getvalue()


def check_options(arguments):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[arguments.pop(0)]
    command.make_context(command.name, arguments)
