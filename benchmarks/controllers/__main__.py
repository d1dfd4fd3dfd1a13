"""Trains what the chosen studies need, runs them, and prints a table for each."""

import json
import re
import subprocess
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import controllers
from benchmarks.controllers import guided, rewriting, studies
from benchmarks.controllers.data import Data
from benchmarks.controllers.studies import Study
from benchmarks.reporting import machine, progress, table
from benchmarks.serving import start_server
from benchmarks.speed.launch import STORE
from steerline import Client
from steerline.errors import SteerlineError
from steerline.v1.runs_pb2 import Run

_MODULES = studies, rewriting, guided
RECIPES = {name: each for module in _MODULES for name, each in module.RECIPES.items()}
STUDIES = {name: each for module in _MODULES for name, each in module.STUDIES.items()}


def train(name: str, data: Data, client: Client, address: str) -> None:
    for job in client.evaluator.list_jobs():
        if (job.kind, job.subject) == ("training", name):
            client.controllers.wait_for_training(job.name)
            return
    recipe, command = RECIPES[name], [Path(sys.executable).with_name("steerline")]
    progress(f"training {name}")
    with TemporaryDirectory() as scratch:
        rows, config = recipe.rows(data), Path(scratch, "config.json")
        config.write_text(recipe.config)
        command += ["train", *recipe.arguments.split(), "--name", name]
        for option, is_held_out in (("data", False), ("validation", True)):
            if own := [row for row in rows if row.get("validation", False) == is_held_out]:
                file = Path(scratch, f"{name}-{option}.jsonl")
                file.write_text("".join(json.dumps(row) + "\n" for row in own))
                command += [f"--{option}", file]
        command += ["--address", address, *["--config", config] * bool(recipe.config)]
        subprocess.run(command, check=True, stdout=sys.stderr)


def run(client: Client, name: str, study: Study, label: str) -> Run:
    evaluator, run_name = client.evaluator, f"{name}-{label}"
    with suppress(SteerlineError):
        return evaluator.wait_for_run(run_name)
    names = [f"{run_name}.{variant}" for variant in study.variants]
    least, most = study.lengths
    for variant, specs in zip(names, study.variants.values(), strict=True):
        methods = specs.replace("{}", label).split()
        evaluator.create_variant(
            variant, methods=methods, model=study.model, min_tokens=least, max_tokens=most
        )
    metrics = [each.replace("{}", label) for each in study.metrics]
    evaluator.create_run(name, names, metrics, name=run_name, samples=study.samples)
    return evaluator.wait_for_run(run_name)


def lines(client: Client, name: str, study: Study) -> Iterator[list[str]]:
    for label in study.labels:
        results = {
            (each.variant, each.name): each for each in run(client, name, study, label).results
        }
        for variant in study.variants:
            own = [results[f"{name}-{label}.{variant}", score] for score in study.scores]
            cells = [f"{each.value:.3g} [{each.low:.3g}, {each.high:.3g}]" for each in own]
            yield [label, variant, str(own[0].output_count), *cells]


def main() -> None:
    parser = ArgumentParser(
        prog="python -m benchmarks.controllers", description=controllers.__doc__
    )
    parser.add_argument("data", type=Path, help="a folder with sst, ag_news and the other sets")
    parser.add_argument("--only", nargs="+", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--home", type=Path, default=STORE / "controllers")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    data, threads = Data(options.data), ["--threads", str(options.threads)] * bool(options.threads)
    models = {f"--model={STUDIES[name].model}" for name in options.only}
    print(machine())
    with (
        start_server("--home", str(options.home), *models, *threads) as server,
        Client(server.address) as client,
    ):
        for name in options.only:
            study = STUDIES[name]
            for controller in re.findall(r"controller=([\w-]+)", " ".join(study.variants.values())):
                if controller in RECIPES:
                    train(controller, data, client, server.address)
            client.evaluator.create_prompt_set(name, study.prompts(data)[: study.count])
            header = ["Label", "Variant", "Outputs", *study.scores]
            print(f"\n### {name}\n\n{table(header, lines(client, name, study))}", flush=True)


if __name__ == "__main__":
    main()
