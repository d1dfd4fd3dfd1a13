"""`steerline keys`."""

from steerline.access import Limits, RoleName
from steerline.cli.gateways import Gateway
from steerline.cli.printing import print_listed, print_record
from steerline.cli.terminal import print_json, print_note, print_text
from steerline.key_records import key_record
from steerline.v1.access_pb2 import ApiKey


async def create(
    gateway: Gateway, owner: str, role: RoleName, limits: Limits, as_json: bool
) -> None:
    async with gateway.connect("evaluator") as client:
        print_issued(await client.access.create_key(owner, role, **limits), as_json)


async def limit(gateway: Gateway, name: str, limits: Limits, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        print_record(key_record(await client.access.limit_key(name, **limits)), as_json)


def print_issued(key: ApiKey, as_json: bool) -> None:
    """Only the key goes to standard output, so that a script can keep it."""
    if as_json:
        print_json(key_record(key))
        return
    print_text(key.secret)
    print_note(
        f"This is the key {key.name} of {key.owner}, for STEERLINE_API_KEY. It cannot be shown "
        "again. Gateways on this database take calls only with a key."
    )


async def print_list(gateway: Gateway, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        found = [key_record(key) async for key in client.access.list_keys()]
    print_listed(found, "keys", "keys create", as_json)


async def revoke(gateway: Gateway, name: str, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        print_record(key_record(await client.access.revoke_key(name)), as_json)


async def print_identity(gateway: Gateway, as_json: bool) -> None:
    async with gateway.connect("evaluator") as client:
        print_record(key_record(await client.access.get_identity()), as_json)
