"""`steerline controllers`."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from pathlib import Path

from steerline.cli.bases import located
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_deleted, print_record, print_records
from steerline.cli.progress import progress_bar
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.columns import read_rows
from steerline.controller_records import controller_in_words, controller_record, labels_in_brief
from steerline.naming import full_name
from steerline.requests import build
from steerline.tables import Table
from steerline.v1.controllers_pb2 import Controller
from steerline.v1.training_pb2 import TrainingExample

_LISTED = ("controller", "kind", "base", "labels", "methods", "size", "created")


async def print_list(gateway: Gateway, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        found = [controller async for controller in client.controllers.list()]
    if as_json:
        return print_json(list(map(controller_record, found)))
    rows = (controller_in_words(each) | {"labels": labels_in_brief(each)} for each in found)
    print_records([{key: row[key] for key in _LISTED} for row in rows], False)


async def show(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        print_controller(await client.controllers.get(name), as_json)


async def export(
    gateway: Gateway, name: str, path: Path | None, force: bool, as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        name = full_name(await client.controllers.get(name))
        path = path or Path(f"{Path(name).name}.safetensors")
        with _bytes_bar("Exporting") as note:
            found = await client.controllers.export_file(
                name, path, replace=force, on_progress=note
            )
    if as_json:
        print_json({"controller": name, "path": str(path), "digest": found.digest})
    else:
        print_note(f"Wrote {name} to {path}.")


async def import_(
    gateway: Gateway, path: Path, name: str | None, model: str | None, as_json: bool
) -> None:
    name = name or re.sub(r"(@\d+)?(\.safetensors)?$", "", path.absolute().name)
    if model and not gateway.address:
        gateway = gateway.serving([model := located(model)])
    async with gateway.connect("evaluator") as client:
        with _bytes_bar("Importing") as note:
            found = await client.controllers.import_file(name, path, model=model, on_progress=note)
    print_controller(found, as_json)


async def delete(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        await client.controllers.delete(name)
    print_deleted("controller", name, as_json)


async def discard(gateway: Gateway, job: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        await client.controllers.delete_training(job)
    print_deleted("training", job, as_json)


async def classify(
    gateway: Gateway, name: str, given: Table | Sequence[str], as_json: bool
) -> None:
    rows = read_rows(
        given, TrainingExample, ("text",), lambda row: build(TrainingExample, text=row.text("text"))
    )
    texts = [row.text for row in rows]
    async with gateway.connect("evaluator") as client:
        name = full_name(await client.controllers.get(name))
        with progress_bar() as progress:
            bar, waiting = progress.add_task("Classifying", total=len(texts)), iter(texts)
            async with aclosing(client.controllers.classify(name, texts)) as results:
                async for found in results:
                    _print_verdict(name, next(waiting), found, as_json)
                    progress.advance(bar)


def print_controller(controller: Controller, as_json: bool) -> None:
    print_record(
        controller_record(controller) if as_json else controller_in_words(controller), as_json
    )


def _print_verdict(name: str, text: str, found: dict[str, float], as_json: bool) -> None:
    ranked = sorted(found, key=lambda label: -found[label])
    if as_json:
        print_json({"text": text, "label": ranked[0], "probabilities": found, "controller": name})
    else:
        figures = ", ".join(f"{label} {found[label]:.3f}" for label in ranked[:3])
        print_text(f"{figures} | {' '.join(text.splitlines())}")


@contextmanager
def _bytes_bar(label: str) -> Iterator[Callable[[int, int], object]]:
    with progress_bar() as progress:
        bar = progress.add_task(f"{label} (MB)", total=None)
        yield lambda done, total: progress.update(bar, completed=done / 1e6, total=total / 1e6)
