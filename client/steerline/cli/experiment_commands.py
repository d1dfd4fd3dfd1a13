"""The arguments of `steerline experiments`."""

from enum import StrEnum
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
experiments = typer.Typer(help="A/B tests on click-through.")
app.add_typer(experiments, name="experiments")


class Metric(StrEnum):
    CTR = "ctr"
    CLICKS_PER_USER = "clicks_per_user"


class Exported(StrEnum):
    SUMS = "sums"
    EVENTS = "events"


Arms = Annotated[
    list[str] | None,
    Option("--arm", help="A stored variant, as VARIANT or NAME=VARIANT. Repeats."),
]
Externals = Annotated[
    list[str] | None, Option("--external", help="An arm that another system serves. Repeats.")
]
Control = Annotated[str | None, Option(help="The arm that the others are compared with.")]
Weights = Annotated[
    list[str] | None,
    Option("--weight", help="As ARM=90, once for every arm. By default, they are equal."),
]
PrimaryMetric = Annotated[Metric | None, Option(help="What the verdict is on. By default, ctr.")]
MinLift = Annotated[
    str | None, Option(help="The smallest useful lift, as 5% or 0.05. By default, 10%.")
]
MinCoverage = Annotated[
    str | None, Option(help="Stops an arm that has its own text less often than this, as 90%.")
]
PlannedUsers = Annotated[int | None, Option(help="In all arms; see `experiments plan`.")]
Segments = Annotated[
    list[str] | None, Option("--segment", help="A group of impressions, such as tail. Repeats.")
]
Salt = Annotated[str | None, Option(help="Hashed with user ids. Another one reshuffles users.")]
Phase = Annotated[int | None, Option(help="By default, the last.")]
DateFormat = Annotated[
    str | None, Option(help="For dates without the year first, such as %d/%m/%Y or %m/%d/%y %H:%M.")
]
Daily = Annotated[bool, Option("--daily", help="Show each day too.")]


@experiments.command()
def plan(
    ctr: Annotated[str | None, Option(help="The control's expected CTR, as 3% or 0.03.")] = None,
    like: Annotated[str | None, Option(help="Or, an experiment with traffic like it.")] = None,
    min_lift: MinLift = None,
    arms: Annotated[int | None, Option(min=2, max=32, help="How many equal arms (2).")] = None,
    weights: Annotated[
        list[float] | None, Option("--weight", help="Or, each arm's, the control's first. Repeats.")
    ] = None,
    power: Annotated[str | None, Option(help="The chance of finding the lift (80%).")] = None,
    users_per_day: Annotated[float | None, Option(help="New users a day, in all arms.")] = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Say how many users and days a test needs."""
    from steerline.cli import experiments

    if (ctr is None) == (like is None):
        raise typer.BadParameter("give either --ctr or --like")
    if arms and weights:
        raise typer.BadParameter("give either --arms or --weight")
    fractions = {"ctr": ctr, "min_lift": min_lift, "power": power}
    weights = weights or [1] * (arms or 2)
    run(experiments.plan(find_gateway(address), fractions, like, weights, users_per_day, as_json))


@experiments.command()
def create(
    context: typer.Context,
    name: Name,
    arms: Arms = None,
    externals: Externals = None,
    control: Control = None,
    weights: Weights = None,
    metric: PrimaryMetric = None,
    min_lift: MinLift = None,
    min_coverage: MinCoverage = None,
    planned_users: PlannedUsers = None,
    segments: Segments = None,
    salt: Salt = None,
    description: Annotated[str | None, Option(help="What it is for.")] = None,
    simulated: Annotated[bool, Option("--simulated", help="Its traffic is made up.")] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Launch an experiment. The control is the first arm unless it is named."""
    from steerline.cli import experiments

    run(
        experiments.create(
            find_gateway(address), name, context.params, description, simulated, as_json
        )
    )


@experiments.command()
def change(
    context: typer.Context,
    name: Name,
    arms: Arms = None,
    externals: Externals = None,
    control: Control = None,
    weights: Weights = None,
    metric: PrimaryMetric = None,
    min_lift: MinLift = None,
    min_coverage: MinCoverage = None,
    planned_users: PlannedUsers = None,
    segments: Segments = None,
    salt: Salt = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Start a new phase, which counts afresh. What is not given stays as it is."""
    from steerline.cli import experiments

    run(experiments.change(find_gateway(address), name, context.params, as_json))


@experiments.command("list")
def list_experiments(as_json: Json = False, address: Address = None) -> None:
    """List the experiments, the newest first."""
    from steerline.cli import experiments

    run(experiments.print_list(find_gateway(address), as_json))


@experiments.command()
def show(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show the design that is in force."""
    from steerline.cli import experiments

    run(experiments.show(find_gateway(address), name, as_json))


@experiments.command()
def off(name: Name, arm: Name, as_json: Json = False, address: Address = None) -> None:
    """Switch an arm off at once. Its users get the control's text."""
    from steerline.cli import experiments

    run(experiments.switch(find_gateway(address), name, arm, False, as_json))


@experiments.command()
def on(name: Name, arm: Name, as_json: Json = False, address: Address = None) -> None:
    """Switch an arm on again."""
    from steerline.cli import experiments

    run(experiments.switch(find_gateway(address), name, arm, True, as_json))


@experiments.command()
def end(
    name: Name,
    keep: Annotated[str | None, Option(help="The arm to keep. By default, the control.")] = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Stop counting, and give every user one arm."""
    from steerline.cli import experiments

    run(experiments.end(find_gateway(address), name, keep, as_json))


@experiments.command()
def delete(
    name: Name,
    force: Annotated[bool, Option("--force", help="Delete its events too.")] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete an experiment."""
    from steerline.cli import experiments

    run(experiments.delete(find_gateway(address), name, force, as_json))


@experiments.command()
def assign(name: Name, user: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a user's arm."""
    from steerline.cli import experiments

    run(experiments.assign(find_gateway(address), name, user, as_json))


@experiments.command("import")
def import_events(
    name: Name,
    file: File,
    columns: Columns = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Store a log of impressions and clicks. Importing it again changes nothing.

    It reads event_id, time and type; user and arm for an impression, and impression_id for a click.
    """
    from steerline.cli import experiments

    table = open_table(file, encoding, columns)
    run(experiments.import_events(find_gateway(address), name, table, date_format, as_json))


@experiments.command()
def results(
    name: Name,
    phase: Phase = None,
    daily: Daily = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Show an experiment's health, verdict and lifts. It is safe to look every day."""
    from steerline.cli import experiments

    run(experiments.results(find_gateway(address), name, phase, daily, as_json))


@experiments.command()
def analyze(
    context: typer.Context,
    file: File,
    control: Control = None,
    weights: Weights = None,
    metric: PrimaryMetric = None,
    min_lift: MinLift = None,
    min_coverage: MinCoverage = None,
    planned_users: PlannedUsers = None,
    fixed_horizon: Annotated[
        bool, Option("--fixed-horizon", help="Narrower intervals, for one planned look only.")
    ] = False,
    daily: Daily = False,
    columns: Columns = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Give the same results for a table, and store nothing.

    It reads user, arm, impressions and clicks, and any of date, segment, fallbacks and empties.
    """
    from steerline.cli import experiments

    table = open_table(file, encoding, columns)
    run(
        experiments.analyze(
            find_gateway(address), table, context.params, fixed_horizon, daily, as_json
        )
    )


@experiments.command()
def export(
    name: Name,
    what: Annotated[Exported, Argument()] = Exported.SUMS,
    phase: Phase = None,
    output: Output = None,
    form: Form = None,
    force: Replace = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Write the sums behind the results, or every event, as CSV or JSON Lines."""
    from steerline.cli import experiments
    from steerline.cli.exporting import Target

    if phase is not None and what == Exported.EVENTS:
        raise typer.BadParameter("--phase has no effect on events, which each name their own")
    run(
        experiments.export(
            find_gateway(address), name, what, phase, Target(output, form, force), as_json
        )
    )
