"""Chooses the rows, measures each system that they need, and prints the report."""

import json
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path

import torch

from benchmarks import BART, GPT2, SMOLLM2, T5, speed
from benchmarks.prompts import add_data_options, read_passages
from benchmarks.reporting import gpu_name, machine, progress
from benchmarks.speed.launch import measure, source_of
from benchmarks.speed.report import Results, speed_table
from benchmarks.speed.rows import (
    CONTENT_ROWS,
    CPU_ROWS,
    GPU_ROWS,
    GRPC,
    IN_PROCESS,
    TRAINED_ROWS,
    Load,
    Row,
)
from benchmarks.speed.shapes import GPT2_LARGE
from benchmarks.speed.workload import Workload
from benchmarks.stock import has_encoder


def parse_options() -> Namespace:
    parser = ArgumentParser(prog="python -m benchmarks.speed", description=speed.__doc__)
    add_data_options(parser)
    every_row = chain(CPU_ROWS, TRAINED_ROWS, *CONTENT_ROWS.values(), *GPU_ROWS.values())
    names = sorted({name for row in every_row for name in names_of(row)})
    add = parser.add_argument
    add("--only", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("--model", action="append", help="repeats; an encoder-decoder model runs the beam row")
    device = "cuda" if torch.cuda.device_count() else "cpu"
    add("--device", default=device, help=f"cpu, or cuda for the GPU's models and rows ({device})")
    add("--no-peers", action="store_true", help="measure only Steerline")
    add("--scale", type=float, default=1, help="multiplies the number of requests in each row")
    add("--legacy-python", type=Path, help="a Python with transformers 4.46, torch and psutil")
    add("--json", type=Path, help="also write every measurement to this file")
    return parser.parse_args()


def names_of(row: Row) -> set[str]:
    return {row.name, row.name.rpartition("-")[0]}


def loads_by_system(rows: Sequence[Row], options: Namespace) -> dict[str, list[Load]]:
    loads: dict[str, list[Load]] = defaultdict(list)
    for row in rows:
        needs = [(target.system, load) for target in row.targets for load in target.loads]
        needs = [(system, load) for system, load in needs if system == GRPC or not options.no_peers]
        needs_gateway = row.load.beside or row not in CPU_ROWS or options.device != "cpu"
        own = [row.system] if needs_gateway or row.system != GRPC else [GRPC, IN_PROCESS]
        for system, load in [*((system, row.load) for system in own), *needs]:
            if load not in loads[system]:
                loads[system].append(load)
    return loads


def run(model: str, rows: Sequence[Row], workload: Workload, options: Namespace) -> Results:
    results = {}
    for system, loads in loads_by_system(rows, options).items():
        tasks = [workload.task(load) for load in loads]
        measurements = measure(
            system, source_of(model), options.device, tasks, options.legacy_python
        )
        for load, one in zip(loads, measurements, strict=True):
            progress(f"{model}, {system}, {load}: {one.speed:.1f} tokens/s, {one}")
            results[system, load] = one
    return results


def main() -> None:
    options = parse_options()
    passages = read_passages(options)
    on_gpu = options.device != "cpu"
    if on_gpu:
        setting = f"{gpu_name()}; {machine('triton')}"
    else:
        has_peers = not options.no_peers and any(names_of(r) & set(options.only) for r in CPU_ROWS)
        setting = machine("ctranslate2") if has_peers else machine()
    prompts = options.data.name if options.data else "the shipped passages"
    sections, records = [f"{setting}. Prompts from {prompts}."], []
    for model in options.model or (GPU_ROWS if on_gpu else (GPT2, SMOLLM2, BART, T5)):
        on_cpu = CPU_ROWS + TRAINED_ROWS * (model == GPT2)
        offered = GPU_ROWS.get(model, GPU_ROWS[GPT2_LARGE]) if on_gpu else on_cpu
        encoder = has_encoder(source_of(model))
        # Among the default models, T5 is there only for its own rows.
        is_general = on_gpu or options.model or model != T5
        offered = [row for row in offered if is_general and row.needs_encoder == encoder]
        offered += [] if on_gpu else CONTENT_ROWS.get(model, [])
        if not (rows := [row for row in offered if names_of(row) & set(options.only)]):
            continue
        results = run(model, rows, Workload(source_of(model), passages, options.scale), options)
        sections += [f"### {model}", speed_table(rows, results)]
        records += [
            {"model": model, "system": system, "load": str(load), "speed": one.speed, **asdict(one)}
            for (system, load), one in results.items()
        ]
    if not records:
        raise SystemExit("no chosen row runs on a chosen model")
    print(*sections, sep="\n\n")
    if options.json:
        document = {"machine": setting, "prompts": prompts, "measurements": records}
        options.json.write_text(json.dumps(document, indent=2, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
