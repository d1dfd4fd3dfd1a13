"""Controllers trained for one step, as a method's speed does not depend on their values."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.speed.launch import STORE
from benchmarks.speed.tasks import EIGHT, SPECS, Task, method_of

_LABELLED = [{"text": f"Text {n}", "label": n % 8} for n in range(32)]
_PAIRS = [
    {"source": f"Ann has {n} red cars. It rains.", "text": f"{n} red cars"} for n in range(32)
]
RECIPES: dict[str, tuple[str, list[dict[str, object]] | list[dict[str, str]]]] = {
    EIGHT: ("prefix", _LABELLED),
    "ctrlsum": ("ctrlsum", _PAIRS),
    "gsum": ("gsum", _PAIRS),
    "cocon": ("cocon", _LABELLED),
    "critics": ("l2w:samples=4", _PAIRS),
    "classifier": ("classifier", _LABELLED),
}
"""The arguments of `steerline train`, and the rows."""


def files_for(task: Task, model: str) -> dict[str, Path]:
    """Those that a task names. Each is made on first use, and every system gets the same."""
    specs = " ".join(spec for job in task.jobs for spec in SPECS[method_of(task.method, job)])
    names = RECIPES.keys() & re.findall(r"controller=([\w-]+)", specs)
    beside = files_for(task.beside, model) if task.beside else {}
    return beside | {name: _trained(name, model) for name in names}


def _trained(name: str, model: str) -> Path:
    file = STORE / "speed" / model.replace("/", "--") / f"{name}.safetensors"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        arguments, rows = RECIPES[name]
        with TemporaryDirectory() as home:
            data = Path(home, "rows.jsonl")
            data.write_text("".join(json.dumps(row) + "\n" for row in rows))
            options = "--steps", "1", "--model", model, "--data", data, "--name", name
            steerline(home, "train", *arguments.split(), *options)
            steerline(home, "controllers", "export", name, "-o", file)
    return file


def steerline(home: str, *arguments: str | Path) -> None:
    environment = {k: v for k, v in os.environ.items() if not k.startswith("STEERLINE_")}
    environment["STEERLINE_HOME"] = home
    command = [Path(sys.executable).with_name("steerline"), *arguments]
    subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=True)
