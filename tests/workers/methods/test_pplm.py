import pytest

from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Pplm, RepetitionPenalty, Sample
from steerline_workers.methods.pplm import TOPICS
from tests.oracles.controls import find
from tests.workers.harness import LONG, PROMPTS, ask, texts_of, tokens_of

WORDS = ["the", "moon", "zebra", "月球"]
SEARCHES = {
    "greedy": Greedy(),
    "sample": Sample(top_k=10),
    "beam": Beam(beams=2),
    "contrastive": Contrastive(k=3),
}


def strong(**changes):
    return Pplm(**{"words": WORDS, "step_size": 1, "gamma": 1} | changes)


def written(served, *methods, **fields):
    calls = served.together(ask(prompt, *methods, max_tokens=6, **fields) for prompt in PROMPTS)
    return [tokens_of(call.reply) for call in calls]


@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_changes_the_text_as_the_oracle_does_on_every_cache_layout(served, search):
    replies = served.check(ask(prompt, search, strong(), max_tokens=6) for prompt in PROMPTS)
    assert list(map(tokens_of, replies)) != written(served, search)


def test_each_parameter_acts_as_in_the_oracle_with_unlike_ones_in_one_batch(served):
    """A beam's score is made of the steered probabilities, so it shows even a small error."""
    variants = [
        Pplm(words=WORDS),
        strong(),
        strong(window=2),
        strong(kl_scale=2),
        strong(fusion=0.5),
        strong(gamma=0.3),
        strong(iterations=1),
        strong(bags=[Pplm.Bag(words=["dog"]), Pplm.Bag(words=["cat", "catz", "火箭"])]),
    ]
    requests = [ask(LONG, Beam(beams=2), each, min_tokens=6, max_tokens=6) for each in variants]
    scores = [reply.outputs[0].score for reply in served.check(requests)]
    assert len(set(scores)) == len(variants)


def test_a_window_covers_the_latest_positions(tiny):
    served = tiny["gpt2"]
    past = len(served.stock.encode(LONG)) - 1
    windows = (1, past - 1, past, past + 1)
    requests = [ask(LONG, Beam(), strong(window=size), max_tokens=1) for size in windows]
    one, most, whole, wider = (reply.outputs[0].score for reply in served.check(requests))
    assert one != most != whole == pytest.approx(wider, abs=1e-5)


def test_shipped_topics_and_later_controls_equal_the_oracle(tiny):
    pplm = Pplm(topic=["space", "legal_zh"], step_size=1)
    tiny["llama"].check(
        ask(LONG, search, RepetitionPenalty(), pplm, max_tokens=6) for search in SEARCHES.values()
    )


@pytest.mark.parametrize(("family", "word"), [("gpt2", "zed"), ("zh", "月球"), ("llama", "月球")])
def test_a_word_of_several_tokens_is_written_whole(tiny, family, word):
    served = tiny[family]
    assert len(served.stock.spell(word)) > 1
    pplm = strong(words=[word], iterations=8, step_size=2, fusion=1)
    plain, steered = (
        texts_of(served.run(ask(LONG, Sample(top_k=3), *methods, n=8))) for methods in ([], [pplm])
    )
    assert not any(find(word, text) for text in plain)
    assert any(find(word, text) for text in steered)


def test_with_no_search_it_samples_from_the_top_ten(tiny):
    assert written(tiny["gpt2"], strong()) == written(tiny["gpt2"], strong(), Sample(top_k=10))


def test_more_rows_than_one_batch_of_gradients_holds(tiny):
    many, few = (tiny["llama"].run(ask(LONG, strong(), n=n, max_tokens=4)) for n in (64, 40))
    assert tokens_of(many)[:40] == tokens_of(few)


def test_the_shipped_topics_are_the_choices_in_the_proto():
    (rules,) = (
        value
        for option, value in Pplm.DESCRIPTOR.fields_by_name["topic"].GetOptions().ListFields()
        if option.full_name == "buf.validate.field"
    )
    assert sorted(getattr(rules.repeated.items.string, "in")) == sorted(TOPICS)
    assert all(len(set(words)) == len(words) >= 20 for words in TOPICS.values())
