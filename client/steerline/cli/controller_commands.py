"""The arguments of `steerline train` and `steerline controllers`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from steerline.cli.options import (
    Address,
    Columns,
    Encoding,
    Json,
    Replace,
    Wait,
    find_gateway,
    open_table,
    require_server_unless,
    run,
)

app = typer.Typer()
controllers = typer.Typer(help="Trained weights that steer or classify text.")
app.add_typer(controllers, name="controllers")

Name = Annotated[str, Argument(help="NAME@VERSION, or NAME for the newest.", show_default=False)]
Base = Annotated[
    str | None,
    Option(help="The base: a served model or a scorer; with no address, a hub name or a folder."),
]


class _ListingKinds(TyperCommand):
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from steerline.catalogue import traits_of
        from steerline.controllers import KINDS
        from steerline.parameters import describe_parameters

        rows = []
        for name, kind in KINDS.items():
            rows.append((name, traits_of(kind).summary))
            for each in describe_parameters(kind):
                rows.append((f"  {each.name}={each.default_value}", each.help))
        with formatter.section("Kinds"):
            formatter.write_dl(rows)


@app.command(cls=_ListingKinds)
def train(
    kind: Annotated[str, Argument(help="As name or name:key=value; see below.")],
    data: Annotated[
        Path, Option(help="A table with text (or references, or turns), and source or label.")
    ],
    name: Annotated[str, Option(help="The controller's name. It gets the next version.")],
    model: Base = None,
    config: Annotated[
        Path | None, Option(help="A config.json: trains a new model, with --model's tokenizer.")
    ] = None,
    tune: Annotated[str | None, Option(help="What changes: prefix, lora, full or head.")] = None,
    steps: Annotated[int | None, Option(help="How many batches to learn from.")] = None,
    batch_size: Annotated[int | None, Option(help="Texts in a batch.")] = None,
    learning_rate: Annotated[float | None, Option(help="At its peak.")] = None,
    max_tokens: Annotated[int | None, Option(help="The most tokens of a text or source.")] = None,
    slots: Annotated[int | None, Option(help="The length of a prefix.")] = None,
    rank: Annotated[int | None, Option(help="The rank of an adapter.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes the random draws (0).")] = None,
    validation: Annotated[
        Path | None, Option(help="A table of held-out rows. By default, a tenth of --data.")
    ] = None,
    terms: Annotated[str | None, Option(help="The data's licence, for the card.")] = None,
    labels: Annotated[
        list[str] | None, Option("--label", help="Keep only rows with this label. Repeats.")
    ] = None,
    aspects: Annotated[
        list[str] | None, Option("--aspect", help="A column of labels, for aspect_prefix. Repeats.")
    ] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    wait: Wait = True,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Train a controller on a table of texts."""
    from steerline.cli import training

    require_server_unless(wait, address)
    settings: dict[str, Any] = {"name": name, "model": model, "config": config, "tune": tune}
    settings |= {"steps": steps, "batch_size": batch_size, "learning_rate": learning_rate}
    settings |= {"max_tokens": max_tokens, "slots": slots, "rank": rank, "seed": seed}
    reading = {"validation": validation, "label": labels, "aspect": aspects, "column": columns}
    options = {"data": data, **settings, **reading, "encoding": encoding}
    request = settings | {
        "kind": kind,
        "data": open_table(data, encoding, columns),
        "validation": validation and open_table(validation, encoding, columns),
        "labels": labels or (),
        "aspects": aspects or (),
        "terms": terms,
        "command": training.command_line(kind, options),
    }
    run(training.train(find_gateway(address), request, wait, as_json))


@controllers.command("list")
def list_controllers(as_json: Json = False, address: Address = None) -> None:
    """List every version, the newest first."""
    from steerline.cli import controllers

    run(controllers.print_list(find_gateway(address), as_json))


@controllers.command("show")
def show(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a controller's card. With --json, its training curve too."""
    from steerline.cli import controllers

    run(controllers.show(find_gateway(address), name, as_json))


@controllers.command("export")
def export(
    name: Name,
    output: Annotated[
        Path | None, Option("--output", "-o", help="By default, NAME@VERSION.safetensors.")
    ] = None,
    force: Replace = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write a controller, with its card, to one file."""
    from steerline.cli import controllers

    run(controllers.export(find_gateway(address), name, output, force, as_json))


@controllers.command("import")
def import_(
    path: Annotated[Path, Argument(help="An exported file, or a PEFT adapter's folder.")],
    name: Annotated[str | None, Option(help="By default, the file's or the folder's.")] = None,
    model: Base = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a controller, or a prefix or LoRA adapter from PEFT, as a name's next version."""
    from steerline.cli import controllers

    run(controllers.import_(find_gateway(address), path, name, model, as_json))


@controllers.command("delete")
def delete(
    name: Annotated[str, Argument(help="NAME@VERSION, or NAME if it has one version.")],
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete a version that no variant uses."""
    from steerline.cli import controllers

    run(controllers.delete(find_gateway(address), name, as_json))


@controllers.command("discard")
def discard(
    job: Annotated[str, Argument(help="As `steerline jobs list` numbers it.")],
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete a training that has stopped, with its examples and its checkpoint."""
    from steerline.cli import controllers

    run(controllers.discard(find_gateway(address), job, as_json))


@controllers.command("classify")
def classify(
    name: Name,
    texts: Annotated[list[str] | None, Argument(help="The texts to judge.")] = None,
    table: Annotated[Path | None, Option("--input", help="A table with a text column.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Give each text's probability of each of a controller's labels or codes."""
    from steerline.cli import controllers

    if bool(texts) == bool(table):
        raise typer.BadParameter("give either texts or --input FILE")
    given = open_table(table, encoding, columns) if table else texts or []
    run(controllers.classify(find_gateway(address), name, given, as_json))
