from itertools import count

import pytest

from steerline.v1.generation_pb2 import PRIORITY_BATCH
from steerline.v1.methods_pb2 import Beam, Contrastive, DiverseBeam, Greedy, Pplm, Sample
from tests.workers.harness import DEVICE, LONG, PROMPTS, Served, ask, start, tokens_of

PPLM = Pplm(words=["cat"], step_size=1, iterations=2)


def full(prompt, *methods, size=12, **fields):
    return ask(prompt, *methods, min_tokens=size, max_tokens=size, **fields)


def load(served):
    return served.info.load.running_requests, served.info.load.waiting_requests


def finishing_order(served, calls):
    order = []
    while served.engine.busy:
        served.step()
        order += [name for name, call in calls.items() if call.outcome and name not in order]
    assert all(call.reply for call in calls.values())
    return order


def test_live_requests_start_ahead_of_bulk_ones_and_each_kind_in_order(tiny_models):
    served = Served(start(tiny_models["gpt2"], max_rows=1))
    calls = {
        name: served.submit(full("a", priority=PRIORITY_BATCH if "bulk" in name else None))
        for name in ("running", "bulk 1", "live 1", "bulk 2", "live 2")
    }
    assert finishing_order(served, calls) == ["running", "live 1", "live 2", "bulk 1", "bulk 2"]


def test_bulk_work_leaves_room_for_a_live_request(tiny_models):
    served = Served(start(tiny_models["gpt2"], max_rows=8))
    for _ in range(10):
        served.submit(full("a", priority=PRIORITY_BATCH))
    running, waiting = load(served)
    served.submit(full("a"))
    assert running > 1
    assert load(served) == (running + 1, waiting)
    served.drain()


def test_small_requests_do_not_starve_a_large_one(tiny_models):
    served = Served(start(tiny_models["gpt2"], max_rows=4))
    sizes = {"first": 1, "large": 4, "small": 1}
    calls = {name: served.submit(full("a", n=n)) for name, n in sizes.items()}
    assert finishing_order(served, calls) == list(sizes)


@pytest.mark.parametrize("family", ["gpt2", "bart"])
def test_requests_wait_for_cache_and_then_get_the_same_text(tiny_models, family):
    served = Served(start(tiny_models[family], cache_size=150_000))
    calls = [served.submit(full(prompt, Beam(beams=3), size=16)) for prompt in PROMPTS * 2]
    assert min(load(served)) > 1
    while served.engine.busy:
        assert served.info.load.reserved_cache_tokens <= served.info.cache_tokens
        served.step()
    served.compare(calls, transformers=True)


def test_a_full_queue_is_resource_exhausted_for_that_priority_alone(tiny_models):
    served = Served(start(tiny_models["gpt2"], max_rows=1, max_waiting=2))
    *admitted, refused, live = served.together(
        [*(full("a", priority=PRIORITY_BATCH) for _ in range(4)), full("a")]
    )
    assert refused.outcome.code == "RESOURCE_EXHAUSTED"
    assert all(call.reply for call in (*admitted, live))


def test_cancel_frees_a_place_in_the_queue_and_admits_the_next(tiny_models):
    served = Served(start(tiny_models["gpt2"], max_rows=1))
    running, waiting, last = (served.submit(full("a")) for _ in range(3))
    served.cancel(waiting)
    assert load(served) == (1, 1)
    served.cancel(running)
    served.cancel(running)
    assert load(served) == (1, 0)
    assert served.step().loads[served.name] == served.info.load
    served.drain()
    assert last.reply


@pytest.mark.parametrize("family", ["llama", "bart"])
@pytest.mark.parametrize(
    "methods", [[Beam()], [Contrastive()], [Greedy(), PPLM]], ids=["beam", "contrastive", "pplm"]
)
def test_cancel_at_any_step_frees_the_slots_at_once_and_harms_no_one(tiny, family, methods):
    """The steps pass through encoding, reading, writing and steering. An heir takes the slots."""
    served = tiny[family]
    others = [full(prompt, *methods, size=4) for prompt in (PROMPTS[0], LONG[::-1])]
    alone = [served.run(request).outputs[0] for request in others]
    for steps in count():
        neighbour = served.submit(others[0])
        reserved = served.info.load.reserved_cache_tokens
        victim = served.submit(full(LONG, *methods, size=4), stream=True)
        for _ in range(steps):
            served.step()
        served.cancel(victim)
        assert served.info.load.reserved_cache_tokens == (0 if neighbour.outcome else reserved)
        heir = served.submit(others[1])
        served.drain()
        for call, output in zip((neighbour, heir), alone, strict=True):
            assert call.reply.outputs[0].token_ids == output.token_ids
            assert call.reply.outputs[0].log_prob == pytest.approx(output.log_prob, abs=1e-4)
        if victim.outcome:
            break
    assert steps >= 4


@pytest.mark.parametrize(
    ("search", "n", "most"),
    [(Sample(), 8, 8 * 12), (Beam(beams=8), 1, 8 * 12), (Contrastive(k=8), 1, 2 * 8 + 12)],
    ids=["samples", "beams", "candidates"],
)
def test_rows_share_one_copy_of_the_prompt(served, search, n, most):
    prompt = LONG * 2
    call = served.submit(full(prompt, search, n=n))
    reserved = served.info.load.reserved_cache_tokens
    served.cancel(call)
    served.drain()
    assert 0 < reserved - len(served.stock.encode(prompt)) <= most


def test_several_models_serve_at_once(tiny):
    driver = tiny["gpt2"]
    calls = driver.together(full(LONG, Beam(), model=each.name) for each in tiny.values())
    for call, served in zip(calls, tiny.values(), strict=True):
        assert call.reply.model == served.name
        served.compare([call], transformers=True)
    described = [(model.architecture, model.encoder_decoder) for model in driver.engine.models]
    assert described[:4] == [("gpt2", False), ("llama", False), ("bart", True), ("t5", True)]


def test_different_methods_share_each_forward_pass(tiny):
    served = tiny["llama"]

    def steps(*searches):
        for search in searches:
            served.submit(full("a", search))
        return served.drain()

    # A GPU cannot foresee diverse beams, which then join only every other pass.
    searches = [Greedy(), Sample(), Beam(), Contrastive(), *[DiverseBeam()] * (DEVICE == "cpu")]
    assert steps(*searches) == max(map(steps, searches)) <= 14


def test_a_stream_advances_while_a_long_prompt_is_read(tiny):
    served = tiny["zh"]
    stream = served.submit(full("a", Greedy(), served.script("今天天气很好" * 2)), stream=True)
    long = served.submit(full("the " * 200, size=1))
    while not long.outcome:
        served.step()
    assert len(stream.pieces[0]) >= 10
    served.drain()


def test_a_cheap_stream_advances_within_one_token_of_pplm(tiny):
    served = tiny["zh"]
    costly = served.submit(full("a a", Pplm(words=["cat"], iterations=20), size=3))
    cheap = served.submit(full("a", Sample(), size=200), stream=True)
    while not costly.outcome:
        served.step()
    assert len(cheap.pieces[0]) > 2 * len(tokens_of(costly.reply)[0])
    served.drain()
