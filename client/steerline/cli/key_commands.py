"""The arguments of `steerline keys`."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from steerline.cli.options import Address, Json, find_gateway, run

if TYPE_CHECKING:
    from steerline.access import Limits

app = typer.Typer()
keys = typer.Typer(help="API keys. Commands send the one in STEERLINE_API_KEY.")
app.add_typer(keys, name="keys")

KeyName = Annotated[str, Argument(help="The key's name, from `steerline keys list`.")]
PerMinute = Annotated[int | None, Option(help="The most calls in a minute; 0 for no limit.")]
AtOnce = Annotated[int | None, Option(help="The most calls at once; 0 for no limit.")]


class Role(StrEnum):
    CALLER = "caller"
    ANALYST = "analyst"
    RATER = "rater"
    ADMIN = "admin"


@keys.command("create")
def create_key(
    owner: Annotated[str, Argument(help="The person or system that will hold it.")],
    role: Annotated[Role, Option(show_default=False)],
    calls_per_minute: PerMinute = None,
    concurrent_calls: AtOnce = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Issue a key, and print it this once. From the first on, gateways ask for keys."""
    from steerline.cli import keys

    limits: Limits = {"calls_per_minute": calls_per_minute, "concurrent_calls": concurrent_calls}
    run(keys.create(find_gateway(address), owner, role.value, limits, as_json))


@keys.command("limit")
def limit_key(
    name: KeyName,
    calls_per_minute: PerMinute = None,
    concurrent_calls: AtOnce = None,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Change a key's limits. One that is not given stays as it is."""
    from steerline.cli import keys

    if calls_per_minute is None and concurrent_calls is None:
        raise typer.BadParameter("give --calls-per-minute or --concurrent-calls")
    limits: Limits = {"calls_per_minute": calls_per_minute, "concurrent_calls": concurrent_calls}
    run(keys.limit(find_gateway(address), name, limits, as_json))


@keys.command("list")
def list_keys(as_json: Json = False, address: Address = None) -> None:
    """List the keys, the newest first."""
    from steerline.cli import keys

    run(keys.print_list(find_gateway(address), as_json))


@keys.command("revoke")
def revoke_key(
    name: KeyName,
    as_json: Json = False,
    address: Address = None,
) -> None:
    """Revoke a key. Every gateway refuses it within a second."""
    from steerline.cli import keys

    run(keys.revoke(find_gateway(address), name, as_json))


@keys.command()
def whoami(as_json: Json = False, address: Address = None) -> None:
    """Show whose key is in STEERLINE_API_KEY, and its role."""
    from steerline.cli import keys

    run(keys.print_identity(find_gateway(address), as_json))
