"""The arguments of `steerline studies`, `steerline agreement` and `steerline rate`."""

from pathlib import Path
from typing import Annotated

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
    find_gateway,
    open_table,
    run,
)

app = typer.Typer()
studies = typer.Typer(help="Human ratings of a run.")
app.add_typer(studies, name="studies")

Rater = Annotated[str, Argument(help="The rater's name.")]
Language = Annotated[str, Option(help="The rubric's language, such as en or zh.")]
Baseline = Annotated[str | None, Option(help="The variant to compare with.")]
Without = Annotated[
    list[str] | None, Option("--without-rater", help="Leave out this rater. Repeats.")
]
Simulated = Annotated[bool, Option("--simulated", help="Its ratings do not come from people.")]


@app.command()
def agreement(
    file: File,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Measure how far raters agree, with 95% intervals.

    It reads item, rater, criterion and score, and prompt_id where items share prompts.
    """
    from steerline.cli import studies

    run(studies.measure(find_gateway(address), open_table(file, encoding, columns), as_json))


@app.command()
def rate(
    study: Annotated[str | None, Argument(help="By default, list your queues.")] = None,
    language: Language = "en",
    address: Address = None,
) -> None:
    """Rate a study's items, as the rater whose key is in STEERLINE_API_KEY."""
    from steerline.cli import rating

    run(rating.rate(find_gateway(address), study, language))


@studies.command()
def rubrics(language: Language = "en", as_json: Json = False, address: Address = None) -> None:
    """List the built-in criteria, with each point's description."""
    from steerline.cli import studies

    run(studies.print_rubrics(find_gateway(address), language, as_json))


@studies.command("create")
def create_study(
    name: Annotated[str, Argument(help="Raters see it.")],
    run_name: Annotated[str, Option("--run", help="The run whose outputs to rate.")],
    criteria: Annotated[
        list[str] | None, Option("--criterion", help="See `steerline studies rubrics`. Repeats.")
    ] = None,
    rubric: Annotated[Path | None, Option(help="A table of your own criteria.")] = None,
    raters_per_item: Annotated[int | None, Option(help="Ratings for each item (3).")] = None,
    sample_size: Annotated[int | None, Option(help="How many prompts to draw (all).")] = None,
    seed: Annotated[int | None, Option(min=0, help="Fixes that draw (0).")] = None,
    variants: Annotated[
        list[str] | None, Option("--variant", help="Repeats. By default, all of the run's.")
    ] = None,
    baseline: Baseline = None,
    baseline_pairs_only: Annotated[
        bool, Option("--baseline-pairs-only", help="Fewer pairs, but raters may spot the baseline.")
    ] = False,
    instructions: Annotated[str | None, Option(help="Shown to raters.")] = None,
    checks: Annotated[Path | None, Option(help="A table of items with known answers.")] = None,
    check_every: Annotated[int | None, Option(help="One check in this many items (10).")] = None,
    lease_seconds: Annotated[float | None, Option(help="How long an item is held (600).")] = None,
    simulated: Simulated = False,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Make a blind study from a run."""
    from steerline.cli import studies

    if not (criteria or rubric):
        raise typer.BadParameter("give --criterion or --rubric; see `steerline studies rubrics`")
    if encoding and not (rubric or checks):
        raise typer.BadParameter("--encoding has no effect without --rubric or --checks")
    request: dict[str, object] = {"name": name, "run": run_name, "variants": variants, "seed": seed}
    request |= {"raters_per_item": raters_per_item, "sample_size": sample_size}
    request |= {"baseline": baseline, "baseline_pairs_only": baseline_pairs_only}
    request["instructions"] = instructions
    request |= {"check_every": check_every, "lease_seconds": lease_seconds, "simulated": simulated}
    request["checks"] = open_table(checks, encoding, None) if checks else ()
    own = open_table(rubric, encoding, None) if rubric else ()
    run(studies.create(find_gateway(address), criteria or [], own, request, as_json))


@studies.command("list")
def list_studies(as_json: Json = False, address: Address = None) -> None:
    """List the studies and their progress, the newest first."""
    from steerline.cli import studies

    run(studies.print_list(find_gateway(address), as_json))


@studies.command("show")
def show_study(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a study's progress, and each rater's count, pace and checks."""
    from steerline.cli import studies

    run(studies.show(find_gateway(address), name, as_json))


@studies.command()
def invite(
    name: Name,
    rater: Rater,
    new_key: Annotated[
        bool, Option("--new-key", help="Revoke the rater's keys, and issue another.")
    ] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Open a study's queue to a rater, and print their key if it is new."""
    from steerline.cli import studies

    run(studies.invite(find_gateway(address), name, rater, new_key, as_json))


@studies.command()
def dismiss(name: Name, rater: Rater, as_json: Json = False, address: Address = None) -> None:
    """Close a study's queue to a rater. Their ratings stay."""
    from steerline.cli import studies

    run(studies.dismiss(find_gateway(address), name, rater, as_json))


@studies.command("import")
def import_ratings(
    name: Annotated[str, Argument(help="A study, which is made if it is new.")],
    file: File,
    simulated: Simulated = False,
    columns: Columns = None,
    encoding: Encoding = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store ratings that were made elsewhere.

    It reads item, rater, criterion and score, and any of prompt_id, prompt, variant and text.
    """
    from steerline.cli import studies

    table = open_table(file, encoding, columns)
    run(studies.import_ratings(find_gateway(address), name, table, simulated, as_json))


@studies.command("agreement")
def show_agreement(
    name: Name, without: Without = None, as_json: Json = False, address: Address = None
) -> None:
    """Show how far a study's raters agree, each one's bias, and the disputed items."""
    from steerline.cli import studies

    run(studies.show_agreement(find_gateway(address), name, without or [], as_json))


@studies.command("results")
def show_results(
    name: Name,
    baseline: Baseline = None,
    without: Without = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Show the variants' ratings and win rates, and how the metrics follow the ratings."""
    from steerline.cli import studies

    run(studies.show_results(find_gateway(address), name, baseline, without or [], as_json))


@studies.command("items")
def show_items(
    name: Name,
    items: Annotated[list[str] | None, Option("--item", help="An item's name. Repeats.")] = None,
    flagged: Annotated[bool, Option("--flagged", help="Only those that a rater flagged.")] = False,
    limit: Annotated[int, Option(min=0, help="How many items; 0 is all.")] = 10,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Show items with their variants and ratings."""
    from steerline.cli import studies

    run(studies.show_items(find_gateway(address), name, items or [], flagged, limit, as_json))


@studies.command("export")
def export_ratings(
    name: Name,
    history: Annotated[bool, Option("--history", help="Add the amended ratings.")] = False,
    output: Output = None,
    form: Form = None,
    force: Replace = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write a study's ratings as CSV or JSON Lines."""
    from steerline.cli import exporting, studies

    target = exporting.Target(output, form, force)
    run(studies.export(find_gateway(address), name, history, target, as_json))


@studies.command("delete")
def delete_study(
    name: Name,
    force: Annotated[bool, Option("--force", help="Delete its ratings too.")] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete a study."""
    from steerline.cli import studies

    run(studies.delete(find_gateway(address), name, force, as_json))
