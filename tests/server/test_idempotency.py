"""Idempotency keys on an embedded gateway, and their rows on both databases."""

from datetime import timedelta

import pytest

from steerline_server.store import generations
from steerline_server.store.database import Store
from steerline_server.store.generations import Attempt
from tests.server.evaluator import refused
from tests.server.gateway import wait_until_idle

REQUEST = {"n": 2, "min_tokens": 8, "max_tokens": 8}


def test_a_repeat_gets_the_first_result_whole_or_streamed(client, fresh):
    key = f"{fresh()}\0 键"
    first = client.generate("Hi", idempotency_key=key, **REQUEST)
    assert client.generate("Hi", idempotency_key=key, **REQUEST) == first
    (update,) = client.stream("Hi", idempotency_key=key, **REQUEST)
    assert update.result == first
    assert [piece.text for piece in update.pieces] == [output.text for output in first.outputs]
    assert client.generate("Hi", idempotency_key=fresh(), **REQUEST).request_id != first.request_id
    for change in ({"seed": first.seed}, {"methods": ["sample"]}, {"n": 1}):
        with refused("INVALID_ARGUMENT", "was used for another request"):
            client.generate("Hi", idempotency_key=key, **REQUEST | change)


def test_a_stream_that_was_dropped_is_written_again_alike(client, fresh):
    request = {"methods": ["pause:seconds=0.02"], "min_tokens": 30, "max_tokens": 30}
    updates = client.stream("Hi", idempotency_key=(key := fresh()), **request)
    begun = "".join(piece.text for _ in range(3) for piece in next(updates).pieces)
    updates.close()
    wait_until_idle(client)
    assert client.generate("Hi", idempotency_key=key, **request).outputs[0].text.startswith(begun)


def test_an_invalid_request_does_not_use_up_its_key(client, fresh):
    with refused("INVALID_ARGUMENT", "max_tokens"):
        client.generate("Hi", idempotency_key=(key := fresh()), max_tokens=8000)
    assert client.generate("Hi", idempotency_key=key, **REQUEST).generated_tokens == 16


@pytest.fixture
async def store(database, tmp_path):
    yield (store := Store(database, tmp_path))
    await store.close()


async def test_of_two_attempts_the_first_to_finish_wins(store, monkeypatch):
    slow, quick = (Attempt("shop", "key", b"digest", lease) for lease in "ab")
    monkeypatch.setattr(generations, "LEASE", timedelta(hours=1))
    assert await store.write(generations.claim, slow, 7) == 7
    assert await store.write(generations.claim, quick, 8) is None
    await store.write(generations.release, slow, forget=False)
    await store.write(generations.renew, slow)
    assert await store.write(generations.claim, quick, 8) == 7
    await store.write(generations.release, slow, forget=True)
    first = b"quick"
    assert await store.write(generations.finish, quick, first) == first
    assert await store.write(generations.finish, slow, b"slow") == first


async def test_old_results_are_forgotten(store, monkeypatch):
    attempts = [Attempt("", key, b"digest", "lease") for key in "ab"]
    for attempt in attempts:
        await store.write(generations.claim, attempt, 1)
        await store.write(generations.finish, attempt, b"result")
    await store.write(generations.forget_old)
    assert await store.write(generations.claim, attempts[0], 2) == b"result"
    with monkeypatch.context() as later:
        later.setattr(generations, "KEPT", timedelta(seconds=-1))
        assert await store.write(generations.claim, attempts[0]._replace(digest=b"other"), 2) == 2
        await store.write(generations.forget_old)
    assert await store.write(generations.claim, attempts[1], 3) == 3
