"""Catalogues, click logs and lookups, on both databases. No model runs here."""

import base64
import math
from functools import partial

import pytest

from steerline import Client, Table
from steerline.v1 import query_service_pb2 as api
from steerline.v1.queries_pb2 import CatalogueItem, QueryClicks
from steerline_server.store import items, suggestions
from steerline_server.store.database import Store
from tests.server.evaluator import refused

PNG = b"\x89PNG\r\n\x1a\n and so on"
ITEMS = [
    {"id": "007", "title": "<b>Red Steel</b> Mug, 12 oz", "category": "Kitchen", "image": PNG},
    {"id": 2, "title": "100% Oak Chair"},
    {"id": "茶", "title": "红色陶瓷水杯"},
]
CLICKS = [
    {"item_id": "007", "query": "red  mug", "clicks": 2, "conversions": 1},
    {"item_id": "007", "query": "red mug"},
    {"item_id": 2, "query": "stool", "clicks": 0},
    {"item_id": "gone", "query": "lamp"},
]


@pytest.fixture
def client(evaluator_server):
    with Client(evaluator_server.address) as client:
        yield client


@pytest.fixture
def shop(client, fresh):
    client.queries.import_items(name := fresh(), ITEMS)
    client.queries.import_clicks(name, CLICKS)
    return name


def counts(reply):
    return reply.added_count, reply.changed_count, reply.unchanged_count, reply.failed_count


def sizes(client, name):
    catalogue = client.queries.get(name)
    return catalogue.item_count, catalogue.head_count, catalogue.pair_count


def clicks_on(client, name, item_id):
    rows = client.queries.get_item(name, item_id).clicks
    return [(row.query, row.clicks, row.conversions) for row in rows]


def test_an_import_replaces_items_by_id_and_keeps_their_clicks(client, shop):
    queries = client.queries
    assert counts(queries.import_items(shop, ITEMS)) == (0, 0, 3, 0)
    assert queries.get_item(shop, "007").image == PNG
    again = [ITEMS[0] | {"image": PNG + b"!"}, ITEMS[1], {"id": "new", "title": "Bowl"}]
    assert counts(queries.import_items(shop, again)) == (1, 1, 1, 0)
    assert queries.get_item(shop, "007").image == PNG + b"!"
    assert clicks_on(client, shop, "007") == [("red mug", 3, 1)]
    listed = [(each.item.id, each.segment) for each in queries.list_items(shop)]
    assert listed == [("007", "head"), ("2", "tail"), ("茶", "tail"), ("new", "tail")]
    assert queries.delete_items(shop, ["007", "never"]) == 1
    assert sizes(client, shop) == (3, 0, 1)


async def test_a_warm_up_goes_through_every_item_once(database, tmp_path, monkeypatch):
    monkeypatch.setattr(suggestions, "_READ_AT_ONCE", 2)
    store, given = Store(database, tmp_path), [CatalogueItem(id=key, title=key) for key in "abc"]
    await store.write(items.put, "shop", given, None)
    assert [await store.read(suggestions.read_through, after) for after in (0, 2, 3)] == [2, 3, 0]
    await store.close()


def test_a_bad_row_fails_alone(client, fresh, tmp_path):
    (folder := tmp_path / "shop").mkdir()
    for file, content in (
        (folder / "a.png", PNG),
        (folder / "b.png", b"text"),
        (tmp_path / "c.png", PNG),
    ):
        file.write_bytes(content)
    faults = {
        "1,Another title,": "an earlier row has the id",
        ",No id,": "id is empty",
        "3,,": "title is empty",
        "4,  ,": "blank",
        "nul,a\0b,": "`NUL`",
        f"5,{'x' * 501},": "at most 500",
        "6,Mug,https://shop.example/a.png": "no URL is fetched",
        "7,Mug,../c.png": "must be a path inside",
        f"8,Mug,{tmp_path}/c.png": "must be a path inside",
        "9,Mug,b.png": "JPEG, PNG or WebP",
        "10,Mug,none.png": "No such file",
        "11,Mug,,": "this row has 4",
    }
    inline = f'12,Cup,"data:image/png;base64,{base64.b64encode(PNG).decode()}"'
    (file := folder / "items.csv").write_text(
        "\n".join(["id,title,image", "1,Mug,a.png", *faults, inline])
    )
    reply = client.queries.import_items(name := fresh(), Table(file))
    assert counts(reply) == (2, 0, 0, len(faults))
    for line, (failure, phrase) in enumerate(zip(reply.failures, faults.values(), strict=True), 3):
        assert (failure.line, phrase in failure.message) == (line, True), failure
    assert [client.queries.get_item(name, key).image for key in ("1", "12")] == [PNG, PNG]
    sent = [CatalogueItem(id="a\0", title="Mug"), CatalogueItem(title="Mug")]
    assert counts(client.queries.import_items(name, sent)) == (0, 0, 0, 2)
    with refused("INVALID_ARGUMENT", "no row could be read; line 1: title is empty"):
        client.queries.import_items(name, [{"id": "13", "title": ""}])


def test_clicks_are_never_doubled_or_dropped_unasked(client, shop):
    more, load = [{"item_id": "007", "query": "red mug"}], client.queries.import_clicks
    assert sizes(client, shop) == (3, 1, 2)
    assert load(shop, CLICKS, mode="add").repeated
    with refused("FAILED_PRECONDITION", "--add"):
        load(shop, more)
    for bad, phrase in (
        ([*more, QueryClicks(item_id="2", query="q", clicks=math.nan)], "line 2: clicks"),
        ([{"item_id": "gone", "query": "lamp"}], "none of the log's items"),
    ):
        with refused("INVALID_ARGUMENT", phrase):
            load(shop, bad, mode="replace")
    load(shop, more, mode="add", request_id=shop)
    assert load(shop, CLICKS, mode="add").unknown_count == 1
    load(shop, more, mode="add", request_id=shop)
    assert clicks_on(client, shop, "007") == [("red mug", 7, 2)]
    load(shop, [{"item_id": 2, "query": "chair"}], mode="replace")
    assert (clicks_on(client, shop, "007"), sizes(client, shop)) == ([], (3, 1, 1))


def test_items_are_searched_literally_and_paged(client, shop):
    def page(**fields):
        request = api.ListItemsRequest(catalogue=shop, **fields)
        reply = client.call("ListItems", request, api.ListItemsResponse)
        return [each.item.id for each in reply.items], reply.next_page_token

    assert [page(search=text)[0] for text in ("%", "steel", "茶", "_")] == [
        ["2"],
        ["007"],
        ["茶"],
        [],
    ]
    first, token = page(segment="tail", page_size=1)
    assert (first, page(segment="tail", page_token=token)) == (["2"], (["茶"], ""))


def test_a_miss_is_a_flagged_fallback_with_an_impression_to_report(client, shop):
    client.queries.create_variant(shop, catalogue=shop)
    arms = [{"name": name, "variant": shop} for name in "ab"]
    client.experiments.create(shop, {"arms": arms, "segments": ["head", "tail"]})
    mug, unknown = (
        client.queries.suggest(item_id=key, experiment=shop, user_id="ann") for key in ("007", "7")
    )
    assert [query.text for query in mug.queries] == ["red steel mug"]
    assert (mug.fallback, mug.fallback_reason) == (True, api.FALLBACK_REASON_PENDING)
    assert (list(unknown.queries), unknown.fallback_reason) == (
        [],
        api.FALLBACK_REASON_UNKNOWN_ITEM,
    )
    assert mug.assignment == client.experiments.assign(shop, "ann")
    assert client.experiments.analyze(shop).arms[0].sums.impressions == 0
    client.experiments.report(shop, [mug.impression, unknown.impression])
    stored = {
        e.id: (e.arm, e.segment, e.fallback, e.empty) for e in client.experiments.list_events(shop)
    }
    arm = mug.assignment.arm
    assert stored == {
        mug.request_id: (arm, "head", True, False),
        unknown.request_id: (arm, "", False, True),
    }


def test_a_repeat_with_a_key_gets_the_first_reply(client, shop):
    client.queries.create_variant(shop, catalogue=shop)
    asking = {"variant": shop, "idempotency_key": shop}
    assert client.queries.suggest(item_id="2", **asking) == client.queries.suggest(
        item_id="2", **asking
    )
    with refused("INVALID_ARGUMENT", "was used for another request"):
        client.queries.suggest(item_id="007", **asking)


def test_what_cannot_work_is_refused_by_name(client, shop):
    queries = client.queries
    client.evaluator.create_variant(writes := f"{shop}-text", methods=["greedy"])
    queries.create_variant(shop, catalogue=shop)
    for asking, phrase in (
        ({"item": ""}, "item.title"),
        ({"item": " "}, "blank"),
        ({"item": "x" * 501}, "at most 500"),
        ({"item": "Mug", "n": 6}, "n: "),
        ({"item": "Mug", "arm": "item2query"}, "needs a trained catalogue"),
        ({"item": "Mug", "variant": writes}, "suggests no queries"),
        ({"item": "Mug", "variant": shop, "arm": "extractive"}, "the variant fixes it"),
        ({"item_id": "2"}, "needs a catalogue"),
        ({"item_id": "2", "variant": shop, "types": "colour"}, "types: must be unset"),
        ({"item_id": "2", "experiment": shop}, "must be given together"),
    ):
        with refused("INVALID_ARGUMENT", phrase):
            queries.suggest(**asking)
    for call, phrase in (
        (lambda: queries.suggest(item_id="2", catalogue=shop), "steerline queries train"),
        (lambda: queries.suggest("Mug", arm="generated"), "--model"),
        (lambda: queries.precompute(shop, [shop]), "--model"),
        (lambda: queries.delete(shop), f"used by the variant {shop}"),
    ):
        with refused("FAILED_PRECONDITION", phrase):
            call()
    with refused("INVALID_ARGUMENT", "must be a query_writer"):
        queries.create_variant(f"{shop}-2", writer="sentiment")
    with refused("INVALID_ARGUMENT", "did you mean colour"):
        queries.create_variant(f"{shop}-2", types="Color, product")
    with refused("INVALID_ARGUMENT", "steps: has no effect"):
        queries.train(shop, index_only=True, steps=5)
    client.evaluator.delete_variant(shop)
    queries.delete(shop)
    with refused("NOT_FOUND", "unknown catalogue"):
        queries.suggest(item_id="2", catalogue=shop)


def test_lookups_go_on_after_postgresql_restarts(start_evaluator, postgres):
    with start_evaluator(postgres.create_database()) as served, Client(served.address) as client:
        client.queries.import_items("shop", ITEMS)
        client.queries.create_variant("shop", catalogue="shop")
        look_up = partial(client.queries.suggest, item_id="2", variant="shop")
        before = look_up().queries
        postgres.stop()
        postgres.start()
        assert all(look_up().queries == before for _ in range(8))
