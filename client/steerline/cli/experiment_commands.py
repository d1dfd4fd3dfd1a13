"""The arguments of `steerline experiments`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import (
    Address,
    Columns,
    Encoding,
    File,
    Json,
    Name,
    find_gateway,
    open_table,
    run,
)
from steerline.cli.stored_commands import Form, Output, Replace

if TYPE_CHECKING:
    from steerline.cli.experiments import Commands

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
    if (ctr is None) == (like is None):
        raise typer.BadParameter("give either --ctr or --like")
    if arms and weights:
        raise typer.BadParameter("give either --arms or --weight")
    fractions = {"ctr": ctr, "min_lift": min_lift, "power": power}
    weights = weights or [1] * (arms or 2)
    run(_commands(address, as_json).plan(fractions, like, weights, users_per_day))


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
    run(_commands(address, as_json).create(name, context.params, description, simulated))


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
    run(_commands(address, as_json).change(name, context.params))


@experiments.command("list")
def list_experiments(as_json: Json = False, address: Address = None) -> None:
    """List the experiments, the newest first."""
    run(_commands(address, as_json).print_list())


@experiments.command()
def show(name: Name, as_json: Json = False, address: Address = None) -> None:
    """Show the design that is in force."""
    run(_commands(address, as_json).manage("get", name))


@experiments.command()
def off(name: Name, arm: Name, as_json: Json = False, address: Address = None) -> None:
    """Switch an arm off at once. Its users get the control's text."""
    run(_commands(address, as_json).manage("switch_arm", name, arm, on=False))


@experiments.command()
def on(name: Name, arm: Name, as_json: Json = False, address: Address = None) -> None:
    """Switch an arm on again."""
    run(_commands(address, as_json).manage("switch_arm", name, arm, on=True))


@experiments.command()
def end(
    name: Name,
    keep: Annotated[str | None, Option(help="The arm to keep. By default, the control.")] = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Stop counting, and give every user one arm."""
    run(_commands(address, as_json).manage("end", name, keep=keep))


@experiments.command()
def delete(
    name: Name,
    force: Annotated[bool, Option("--force", help="Delete its events too.")] = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Delete an experiment."""
    run(_commands(address, as_json).delete(name, force))


@experiments.command()
def assign(name: Name, user: Name, as_json: Json = False, address: Address = None) -> None:
    """Show a user's arm."""
    run(_commands(address, as_json).assign(name, user))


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
    table = open_table(file, encoding, columns)
    run(_commands(address, as_json).import_events(name, table, date_format))


@experiments.command()
def results(
    name: Name,
    phase: Phase = None,
    daily: Daily = False,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Show an experiment's health, verdict and lifts. It is safe to look every day."""
    run(_commands(address, as_json).results(name, phase, daily))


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
    table = open_table(file, encoding, columns)
    run(_commands(address, as_json).analyze(table, context.params, fixed_horizon, daily))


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
    from steerline.cli.exporting import Target

    if phase is not None and what == Exported.EVENTS:
        raise typer.BadParameter("--phase has no effect on events, which each name their own")
    run(_commands(address, as_json).export(name, what, phase, Target(output, form, force)))


def _commands(address: str | None, as_json: bool) -> "Commands":
    from steerline.cli.experiments import Commands

    return Commands(find_gateway(address), as_json)
