"""Keys, roles and TLS. Every gateway here listens on loopback or a unix socket."""

from importlib import import_module
from pathlib import Path

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.empty_pb2 import Empty
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from steerline import AsyncClient, Client, Credentials, SteerlineError, v1
from steerline.calls import request_type
from steerline.v1.agreement_pb2 import RatingRow
from steerline.v1.roles_pb2 import required_role
from steerline_server.gateway.access import Guard, Reach
from steerline_server.gateway.server import open_gateway
from steerline_server.settings import load_settings
from steerline_server.store.database import Store
from tests.server.evaluator import refused
from tests.server.gateway import error_line, self_signed, serving, steerline, wait_until
from tests.server.studies import first_key

RPCS = [
    rpc
    for stub in Path(v1.__path__[0]).glob("*_pb2.py")
    for service in import_module(f"steerline.v1.{stub.stem}").DESCRIPTOR.services_by_name.values()
    for rpc in service.methods
]
# Written out, so that opening a call to more roles takes a change here too.
CALLER = {"Generate", "StreamGenerate", "ListMethods", "ListModels", "AssignArm", "ReportEvents"}
CALLER |= {"SuggestQueries"}
RATER = {"ListQueues", "GetQueue", "LeaseItems", "GetAssignment", "SubmitRating"}
ADMIN = {"CreateKey", "ListKeys", "RevokeKey", "UpdateKeyLimits"}


@pytest.fixture(scope="module")
def locked(tiny_models, tmp_path_factory):
    """A whole gateway, its database and its first key."""
    database = f"sqlite:///{tmp_path_factory.mktemp('locked')}/store.db"
    key = first_key(database)
    with serving(f"--model={tiny_models['gpt2']}", STEERLINE_DATABASE=database) as served:
        yield served.address, database, key


@pytest.fixture
def admin(locked):
    with Client(locked[0], Credentials(locked[2])) as client:
        yield client


def status(address, key, rpc) -> str:
    """How an empty request ends."""
    request = request_type(rpc.name)()
    sent = iter([request]) if rpc.client_streaming else request
    with Client(address, Credentials(key)) as client:
        try:
            if rpc.server_streaming:
                list(client.replies(rpc.name, sent, Empty))
            else:
                client.call(rpc.name, sent, Empty)
        except SteerlineError as error:
            assert not key or key not in error.message
            return error.code.name
    return "OK"


def is_refused(client) -> bool:
    try:
        client.access.get_identity()
    except SteerlineError as error:
        return error.code == grpc.StatusCode.UNAUTHENTICATED
    return False


def test_every_rpc_declares_a_role():
    assert len(RPCS) > 40
    assert [rpc.name for rpc in RPCS if not rpc.GetOptions().Extensions[required_role]] == []


async def test_an_rpc_with_no_role_is_refused_even_where_no_key_is_needed(tmp_path):
    file = descriptor_pb2.FileDescriptorProto(name="new.proto", message_type=[{"name": "M"}])
    file.service.add(name="New").method.add(name="Forgotten", input_type="M", output_type="M")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    with refused("PERMISSION_DENIED", "declares no role"):
        await Guard(Store(None, tmp_path), Reach.OWNER).admit(
            pool.FindMethodByName("New.Forgotten"), ""
        )


@pytest.mark.parametrize("role", ["caller", "analyst", "rater", "admin"])
def test_each_role_reaches_its_own_calls_and_no_others(locked, admin, role):
    key, everything = admin.access.create_key("someone", role).secret, {rpc.name for rpc in RPCS}
    expected = {"caller": CALLER, "rater": RATER, "admin": everything - RATER}
    expected["analyst"] = everything - RATER - ADMIN
    denied = {rpc.name for rpc in RPCS if status(locked[0], key, rpc) == "PERMISSION_DENIED"}
    assert everything - denied == expected[role] | {"GetIdentity"}


def test_without_a_valid_key_only_health_answers(locked):
    address, _, key = locked
    for wrong in (None, key[:-1]):
        assert {status(address, wrong, rpc) for rpc in RPCS} == {"UNAUTHENTICATED"}
    with grpc.insecure_channel(address) as channel:
        assert HealthStub(channel).Check(HealthCheckRequest()).status == HealthCheckResponse.SERVING


def test_a_key_is_stored_and_listed_without_its_secret(locked, admin):
    secret = admin.access.create_key("shop", "caller").secret
    files = Path(locked[1].removeprefix("sqlite:///")).parent.iterdir()
    kept = [*(file.read_bytes() for file in files), repr(Credentials(secret)).encode()]
    kept += [key.SerializeToString() for key in admin.access.list_keys()]
    assert not any(secret[-64:].encode() in each for each in kept)
    with refused("NOT_FOUND", "no key has that name; `"):
        admin.access.revoke_key(secret[-64:])
    with refused("INVALID_ARGUMENT", "got 'stl_…'"):
        admin.access.create_key(secret, "caller")


def test_revoking_holds_at_once_here_and_soon_from_another_process(locked, admin):
    here, apart = (admin.access.create_key("shop", "caller") for _ in range(2))
    with Client(locked[0], Credentials(here.secret)) as client:
        assert client.generate("Hi", max_tokens=2).outputs
        admin.access.revoke_key(here.secret)
        assert is_refused(client)
    with Client(locked[0], Credentials(apart.secret)) as client:
        assert client.access.get_identity().name == apart.name
        steerline("keys", "revoke", apart.name, STEERLINE_DATABASE=locked[1])
        wait_until(lambda: is_refused(client))


def test_revoking_ends_an_upload_that_has_begun(locked, admin):
    key = admin.access.create_key("leaver", "analyst")

    def rows():
        for number in range(3000):
            if number == 1500:
                admin.access.revoke_key(key.name)
            yield RatingRow(item=str(number), rater="a", score="1")

    with (
        Client(locked[0], Credentials(key.secret)) as client,
        refused("UNAUTHENTICATED", "revoked"),
    ):
        client.studies.import_ratings("cut", rows())
    assert list(admin.studies.list()) == []


def test_the_first_key_locks_the_gateway_and_revoking_the_last_does_not_open_it(database):
    with serving("--only=evaluator", STEERLINE_DATABASE=database) as served:
        with Client(served.address) as anyone:
            with refused("FAILED_PRECONDITION", "--role admin"):
                anyone.access.create_key("ann", "rater")
            key = anyone.access.create_key("root", "admin")
            assert is_refused(anyone)
        with Client(served.address, Credentials(key.secret)) as root:
            root.access.revoke_key(key.name)
            assert is_refused(root)
    with serving("--only=evaluator", STEERLINE_DATABASE=database) as served:
        with Client(served.address) as anyone:
            assert is_refused(anyone)
        with Client(served.address, Credentials(first_key(database))) as rescued:
            assert len(list(rescued.access.list_keys())) == 2


async def test_an_evaluator_apart_needs_a_key_for_its_generator(
    locked, admin, tmp_path, monkeypatch
):
    async def create_variant():
        settings = {"only": "evaluator", "generator": locked[0], "home": tmp_path}
        async with open_gateway(listen="127.0.0.1:0", **settings) as at, AsyncClient(at) as client:
            return await client.evaluator.create_variant("plain")

    monkeypatch.delenv("STEERLINE_DATABASE", raising=False)
    monkeypatch.delenv("STEERLINE_API_KEY", raising=False)
    with refused("FAILED_PRECONDITION", "the generator refuses the evaluator"):
        await create_variant()
    monkeypatch.setenv("STEERLINE_API_KEY", admin.access.create_key("jobs", "caller").secret)
    assert (await create_variant()).generation.model == admin.list_models()[0].name


def test_a_gateway_that_other_machines_reach_does_not_start_without_keys(tmp_path):
    options = "--only=evaluator", "--listen=127.0.0.1:0", "--behind-tls-proxy", f"--home={tmp_path}"
    assert "needs API keys" in error_line(steerline("serve", *options))
    assert load_settings(listen="0.0.0.0:1", tls_certificate="a", tls_key="b").is_public


def test_a_key_goes_unencrypted_to_another_machine_only_if_that_is_asked_for():
    with refused("FAILED_PRECONDITION", "would go unencrypted"):
        Credentials("key").metadata("host.invalid:1")
    sent = (("authorization", "Bearer key"),)
    assert Credentials("key", allow_plaintext=True).metadata("host.invalid:1") == sent
    assert Credentials("key\n").metadata("grpcs://host.invalid:1") == sent


async def test_tls_serves_those_who_trust_its_certificate(locked, tmp_path):
    certificate, private = self_signed(tmp_path)
    settings = {"listen": "127.0.0.1:0", "only": "evaluator", "database": locked[1]}
    settings["tls_certificate"] = certificate
    async with open_gateway(**settings, tls_key=private) as address:
        async with AsyncClient(address, Credentials(locked[2], certificate)) as client:
            assert (await client.access.get_identity()).owner == "root"
            assert (await client.evaluator.create_prompt_set("over-tls", ["a"])).prompt_count == 1
        for target, phrase in [(address, "cannot trust"), (address[8:], "put grpcs://")]:
            async with AsyncClient(target, Credentials(locked[2])) as client:
                with refused("UNAVAILABLE", phrase):
                    await client.access.get_identity()
    for key, phrase in [
        (certificate, "its own private key"),
        (private.read_text(), "must name files"),
        (None, "both or neither"),
    ]:
        with refused("INVALID_ARGUMENT", phrase):
            async with open_gateway(**settings, tls_key=key):
                pass


def test_a_gateway_with_no_broker_holds_a_key_to_its_limits(locked, admin):
    key = admin.access.create_key("busy", "admin", calls_per_minute=1)
    with Client(locked[0], Credentials(key.secret)) as client:
        client.generate("Hi", max_tokens=1)
        with refused("RESOURCE_EXHAUSTED", "limited to 1 a minute"):
            client.generate("Hi", max_tokens=1)
        with refused("INVALID_ARGUMENT", "limits.concurrent_calls"):
            client.access.limit_key(key.name, concurrent_calls=-1)
        client.access.limit_key(key.name, calls_per_minute=0)
        client.generate("Hi", max_tokens=1)


def test_a_prompt_is_reused_only_for_its_owner(locked, admin):
    counts = []
    for owner in ("ann", "bo", "ann"):
        key = admin.access.create_key(owner, "caller").secret
        with Client(locked[0], Credentials(key)) as client:
            counts.append(client.generate("The cat sat. " * 8, max_tokens=1).reused_prompt_tokens)
    assert counts[:2] == [0, 0] and counts[2] >= 16
