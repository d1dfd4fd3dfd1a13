"""The arguments of `steerline queries`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Columns,
    Encoding,
    File,
    Form,
    Json,
    Name,
    Output,
    Replace,
    Wait,
    find_gateway,
    open_table,
    require_server_unless,
    run,
)

if TYPE_CHECKING:
    from steerline.queries import Asking, Settings

app = typer.Typer()
queries = typer.Typer(help="Search queries for a shop's products.")
app.add_typer(queries, name="queries")

Catalogue = Annotated[str, Argument(help="A catalogue's name.", show_default=False)]
Arm = Annotated[
    str | None, Option(help="item2query, item2item2query, extractive or generated (the default).")
]
Types = Annotated[
    str | None,
    Option(help='The entity types of a query, in order, as "colour, material, product".'),
]
Controller = Annotated[str | None, Option(help="A controller, as NAME or NAME@VERSION.")]


@queries.command()
def suggest(
    title: Annotated[str | None, Argument(help="A product's title.")] = None,
    table: Annotated[
        Path | None, Option("--input", help="A table with a title column, and category or id.")
    ] = None,
    item: Annotated[str | None, Option(help="The id of a catalogue's item.")] = None,
    catalogue: Annotated[str | None, Option(help="Use the arms trained on this catalogue.")] = None,
    variant: Annotated[str | None, Option(help="Or, use this generator.")] = None,
    experiment: Annotated[str | None, Option(help="Or, use --user's arm in this one.")] = None,
    user: Annotated[str | None, Option(help="The user's id in that experiment.")] = None,
    arm: Arm = None,
    types: Types = None,
    n: Annotated[int | None, Option("--n", "-n", help="The most queries, up to 5 (3).")] = None,
    category: Annotated[str | None, Option(help="The title's category.")] = None,
    image: Annotated[Path | None, Option(help="Its image, for item2item2query.")] = None,
    images: Annotated[
        Path | None, Option(help="Read --input's image column, as files in this folder.")
    ] = None,
    concurrency: Annotated[
        int, Option(min=1, max=128, help="Requests in flight for --input.")
    ] = 32,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Suggest queries for a title, for each row of a table, or for a catalogue's item."""
    from steerline.cli import suggesting

    if [title, table, item].count(None) != 2:
        raise typer.BadParameter("give one of a title, --input FILE and --item ID")
    if title is None and (category or image):
        raise typer.BadParameter("--category and --image go with a title")
    if table is None and (images or columns or encoding):
        raise typer.BadParameter("--images, --column and --encoding go with --input")
    gateway = find_gateway(address)
    asking: Asking = {"catalogue": catalogue, "variant": variant, "experiment": experiment}
    asking |= {"user_id": user, "arm": arm, "types": types, "n": n}
    if title is not None:
        run(suggesting.for_title(gateway, title, category, image, asking, as_json))
    elif item is not None:
        run(suggesting.for_item(gateway, item, asking, as_json))
    elif table:
        rows = open_table(table, encoding, columns)
        run(suggesting.for_table(gateway, rows, images, asking, concurrency))


@queries.command("import")
def import_items(
    catalogue: Catalogue,
    file: File,
    images: Annotated[
        Path | None, Option(help="The folder of the image column's files. By default, the table's.")
    ] = None,
    skip_images: Annotated[bool, Option("--skip-images", help="Ignore that column.")] = False,
    description: Annotated[str | None, Option(help="Of the catalogue.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Add or replace items, from the columns id, title, category and image."""
    from steerline.cli import queries

    if images and skip_images:
        raise typer.BadParameter("give either --images or --skip-images")
    options = {"images": images, "skip_images": skip_images, "description": description}
    table = open_table(file, encoding, columns)
    run(queries.import_items(find_gateway(address), catalogue, table, options, as_json))


@queries.command()
def import_clicks(
    catalogue: Catalogue,
    file: File,
    add: Annotated[bool, Option("--add", help="Add it to the clicks that are there.")] = False,
    replace: Annotated[bool, Option("--replace", help="Drop those that are there.")] = False,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a click log, from the columns item_id, query, clicks and conversions."""
    from steerline.cli import queries

    if add and replace:
        raise typer.BadParameter("give either --add or --replace")
    mode: Literal["add", "replace"] | None = "add" if add else "replace" if replace else None
    table = open_table(file, encoding, columns)
    run(queries.import_clicks(find_gateway(address), catalogue, table, mode, as_json))


@queries.command()
def train(
    catalogue: Catalogue,
    tagger: Controller = None,
    index_only: Annotated[
        bool,
        Option("--index-only", help="Keep the last writer and value model, or those that ship."),
    ] = False,
    model: Annotated[str | None, Option(help="The writer's base, an encoder-decoder.")] = None,
    value_model: Annotated[str | None, Option(help="The value model's encoder.")] = None,
    image_model: Annotated[str | None, Option(help="The encoder of images.")] = None,
    steps: Annotated[int | None, Option(help="Batches for the writer.")] = None,
    value_steps: Annotated[int | None, Option(help="Batches for the value model.")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes the random draws (0).")] = None,
    wait: Wait = True,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Build the four arms from a catalogue and its clicks, each as a variant."""
    from steerline.cli import queries

    require_server_unless(wait, address)
    settings: Settings = {"tagger": tagger, "index_only": index_only, "seed": seed}
    settings |= {"model": model, "value_model": value_model, "image_model": image_model}
    settings |= {"steps": steps, "value_steps": value_steps}
    run(queries.train(find_gateway(address), catalogue, settings, wait, as_json))


@queries.command()
def precompute(
    catalogue: Catalogue,
    variants: Annotated[
        list[str] | None,
        Option("--variant", help="By default, the latest training's four. Repeats."),
    ] = None,
    wait: Wait = True,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store queries for the items that have none, or have changed."""
    from steerline.cli import queries

    require_server_unless(wait, address)
    run(queries.precompute(find_gateway(address), catalogue, variants or [], wait, as_json))


@queries.command("variant")
def create_variant(
    name: Name,
    catalogue: Annotated[str | None, Option(help="Its latest training fills in the rest.")] = None,
    arm: Arm = None,
    types: Types = None,
    unfiltered: Annotated[
        bool, Option("--unfiltered", help="Keep queries that find nothing, or misstate the item.")
    ] = False,
    index: Controller = None,
    tagger: Controller = None,
    writer: Controller = None,
    value: Controller = None,
    description: Annotated[str | None, Option(help="For those who read the results.")] = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a generator of your own design as a variant."""
    from steerline.cli import queries

    options = {"arm": arm, "types": types, "unfiltered": unfiltered, "description": description}
    options |= {"catalogue": catalogue, "index": index, "tagger": tagger}
    options |= {"writer": writer, "value": value}
    run(queries.create_variant(find_gateway(address), name, options, as_json))


@queries.command("list")
def list_catalogues(as_json: Json = False, address: Address = None) -> None:
    """List the catalogues, the newest first."""
    from steerline.cli import queries

    run(queries.print_list(find_gateway(address), as_json))


@queries.command()
def show(catalogue: Catalogue, as_json: Json = False, address: Address = None) -> None:
    """Show a catalogue and its generators."""
    from steerline.cli import queries

    run(queries.show(find_gateway(address), catalogue, as_json))


@queries.command()
def export(
    variant: Annotated[str, Argument(help="A catalogue's generator.", show_default=False)],
    failed: Annotated[bool, Option("--failed", help="Only the items that failed.")] = False,
    output: Output = None,
    form: Form = None,
    force: Replace = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write each item with its stored queries, as CSV or JSON Lines."""
    from steerline.cli import exporting, queries

    target = exporting.Target(output, form, force)
    run(queries.export(find_gateway(address), variant, failed, target, as_json))


@queries.command()
def delete(
    catalogue: Catalogue,
    items: Annotated[
        list[str] | None, Option("--item", help="Delete only the item with this id. Repeats.")
    ] = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete some items, or a catalogue that no variant uses."""
    from steerline.cli import queries

    run(queries.delete(find_gateway(address), catalogue, items or [], as_json))
