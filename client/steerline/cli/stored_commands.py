"""The arguments of the commands on variants, prompt sets, imports and exports."""

from enum import StrEnum
from typing import Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Chat,
    Columns,
    Encoding,
    File,
    Form,
    Json,
    MaxTokens,
    Methods,
    MinTokens,
    Model,
    Name,
    Output,
    Plugins,
    Replace,
    System,
    find_gateway,
    open_table,
    run,
)

app = typer.Typer()
variants = typer.Typer(help="Named ways to make text, which never change.")
prompts = typer.Typer(help="Prompt sets.")
outputs = typer.Typer(help="Outputs of other systems.")
app.add_typer(variants, name="variants")
app.add_typer(prompts, name="prompts")
app.add_typer(outputs, name="outputs")

Force = Annotated[bool, Option("--force", help="Delete its imported outputs too.")]


class Exported(StrEnum):
    OUTPUTS = "outputs"
    RESULTS = "results"
    PROMPTS = "prompts"
    VARIANTS = "variants"
    RUNS = "runs"
    JOBS = "jobs"


@variants.command("create")
def create_variant(
    name: Name,
    methods: Methods = None,
    model: Model = None,
    max_tokens: MaxTokens = None,
    min_tokens: MinTokens = None,
    chat: Chat = False,
    system: System = None,
    description: Annotated[str | None, Option(help="What it is for.")] = None,
    as_json: Json = False,
    address: Address = None,
    plugins: Plugins = None,
) -> None:
    """Store a model and its methods under a name."""
    from steerline.cli import stored

    recipe = {"methods": methods, "model": model, "max_tokens": max_tokens}
    recipe |= {"min_tokens": min_tokens, "chat": chat, "system": system, "description": description}
    run(stored.create_variant(find_gateway(address, plugins=plugins), name, recipe, as_json))


@variants.command("list")
def list_variants(as_json: Json = False, address: Address = None) -> None:
    """List the variants, the newest first."""
    run_list("variants", address, as_json)


@variants.command("show")
def show_variant(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show one variant."""
    from steerline.cli import stored

    run(stored.show_variant(find_gateway(address), name, as_json))


@variants.command("delete")
def delete_variant(
    name: Name, force: Force = False, as_json: Json = False, address: Address = None
) -> None:
    """Delete a variant that no run uses."""
    run_delete("variant", name, address, as_json, force=force)


@prompts.command("import")
def import_prompts(
    file: File,
    name: Annotated[str | None, Option(help="The set's name. By default, the file's.")] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a table as a prompt set.

    It reads prompt, and any of id, references, source, required_words and target_label.
    """
    from steerline.cli import stored

    table = open_table(file, encoding, columns)
    run(stored.import_prompts(find_gateway(address), table, name, as_json))


@prompts.command("list")
def list_prompt_sets(as_json: Json = False, address: Address = None) -> None:
    """List the prompt sets, the newest first."""
    run_list("prompt sets", address, as_json)


@prompts.command("show")
def show_prompt_set(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show one prompt set. `steerline export prompts` gives its rows."""
    from steerline.cli import stored

    run(stored.show_prompt_set(find_gateway(address), name, as_json))


@prompts.command("delete")
def delete_prompt_set(
    name: Name, force: Force = False, as_json: Json = False, address: Address = None
) -> None:
    """Delete a prompt set that no run uses."""
    run_delete("prompt set", name, address, as_json, force=force)


@outputs.command("import")
def import_outputs(
    file: File,
    prompt_set: Annotated[str, Option("--prompts", help="The prompt set that they answer.")],
    variant: Annotated[
        str | None, Option(help="The system's name, unless the file has a variant column.")
    ] = None,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store what another system wrote, so that a run can compare it.

    It reads text, and id or prompt to find each output's prompt.
    """
    from steerline.cli import stored

    table = open_table(file, encoding, columns)
    run(stored.import_outputs(find_gateway(address), table, prompt_set, variant, as_json))


@app.command()
def export(
    what: Annotated[Exported, Argument(show_default=False)],
    name: Annotated[
        str | None, Argument(help="A run, for outputs and results; a prompt set, for prompts.")
    ] = None,
    output: Output = None,
    form: Form = None,
    force: Replace = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write stored data as CSV or JSON Lines."""
    from steerline.cli import exporting

    if (name is None) == (what in (Exported.OUTPUTS, Exported.RESULTS, Exported.PROMPTS)):
        raise typer.BadParameter(f"export {what} {'takes no' if name else 'needs a'} name")
    target = exporting.Target(output, form, force)
    run(exporting.export(find_gateway(address), what, name or "", target, as_json))


def run_list(what: str, address: str | None, as_json: bool) -> None:
    from steerline.cli import stored

    run(stored.print_list(find_gateway(address), what, as_json))


def run_delete(what: str, name: str, address: str | None, as_json: bool, **options: bool) -> None:
    from steerline.cli import stored

    run(stored.delete(find_gateway(address), what, name, options, as_json))
