"""Tokens become the tokenizer's own text, whole or in pieces."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import GenerationConfig

from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Sample, Stop
from steerline_workers.engine.model.vocabulary import Vocabulary
from tests.tiny_models import CHINESE, wrapped
from tests.workers.harness import LONG, Served, ask, examples, start, texts_of
from tests.workers.script import Script


def streamed(served, *methods, prompt="a", **fields):
    (call,) = served.together([ask(prompt, *methods, **fields)], stream=True)
    assert call.streamed == texts_of(call.reply)
    return call


@pytest.mark.parametrize("prompt", ["The cat", "小猫"])
def test_random_tokens_read_as_the_tokenizer_decodes_them(served, prompt):
    call = streamed(served, Sample(temperature=100), prompt=prompt, n=64, max_tokens=24)
    for output in call.reply.outputs:
        assert output.text == served.stock.shown(served.stock.encode(prompt), output.token_ids)


def test_only_the_first_of_two_leading_spaces_is_dropped(tiny):
    served = tiny["t5"]
    tokens = served.stock.tokenizer.convert_tokens_to_ids(["▁", "▁the"])
    call = streamed(served, Greedy(), Script(tokens=tokens), max_tokens=2)
    assert texts_of(call.reply) == [served.stock.tokenizer.decode(tokens)]


@pytest.mark.parametrize("family", ["gpt2", "bart"])
@pytest.mark.parametrize("search", [Greedy(), Sample(), Contrastive(alpha=0.1)], ids=type)
def test_a_character_split_over_tokens_is_sent_once_and_whole(tiny, family, search):
    text = "斑马🦓 naïve 👩‍🚀好"
    call = streamed(tiny[family], search, tiny[family].script(text), max_tokens=50)
    assert call.streamed == [text]
    assert call.reply.generated_tokens > len(text) >= len(call.pieces[0]) > 5


def test_an_unfinished_character_is_left_out(tiny):
    call = streamed(tiny["gpt2"], Greedy(), tiny["gpt2"].script("a斑"), max_tokens=2)
    assert call.streamed == ["a"]


def test_a_bert_tokenizer_puts_no_spaces_in_chinese(tiny):
    served = tiny["zh"]
    for text in (CHINESE, "小猫cat和the dog。"):
        call = streamed(served, Greedy(), served.script(text), prompt="今天", max_tokens=50)
        assert call.streamed == [text]
    for text in streamed(served, Sample(), prompt="今天", n=16, max_tokens=30).streamed:
        assert not re.search(f"[{CHINESE}] | [{CHINESE}]", text)


@examples(20)
@given(
    search=st.sampled_from([(Sample(), 8), (Greedy(), 1), (Contrastive(), 1), (Beam(), 3)]),
    seed=st.integers(0, 99),
    spans=st.lists(st.tuples(st.integers(0, 15), st.integers(1, 5)), min_size=1, max_size=3),
    tail=st.sampled_from(["", "never"]),
)
def test_pieces_join_to_the_unary_text_with_stop_strings(served, search, seed, spans, tail):
    """With a tail, a string begins to match and never does, so what was held must come out."""
    fields = {"n": search[1], "seed": seed, "min_tokens": 12}
    text = served.run(ask(LONG, search[0], **fields)).outputs[0].text
    stop = Stop(strings=[(text[at : at + size] or "e") + tail for at, size in spans])
    unary = texts_of(served.run(ask(LONG, search[0], stop, **fields)))
    assert streamed(served, search[0], stop, prompt=LONG, **fields).streamed == unary
    assert not any(string in each for string in stop.strings for each in unary)


def test_beams_come_in_one_piece_and_a_unary_call_gets_none(tiny):
    served = tiny["llama"]
    call = streamed(served, Beam(), n=2, min_tokens=12)
    assert [len(pieces) for pieces in call.pieces.values()] == [1, 1]
    assert not served.together([ask("a", Greedy())])[0].pieces


def test_a_long_interval_merges_pieces_and_loses_none(tiny_models):
    served = Served(start(tiny_models["zh"], stream_interval=3600))
    assert len(streamed(served, Sample(), min_tokens=12).pieces[0]) <= 2


def test_a_mark_in_plain_text_is_not_one_under_a_unigram_tokenizer():
    pieces = ["<unk>", "</s>", "▁", "▁a"]
    tokenizer = Tokenizer(models.Unigram([(each, -1.0) for each in pieces], unk_id=0))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer = wrapped(tokenizer, pieces[:2], "$A </s>", unk_token="<unk>", eos_token="</s>")
    vocabulary = Vocabulary(tokenizer, GenerationConfig(), len(pieces))
    assert [pieces[token] for token in vocabulary.plain("a </s> a")] == ["▁a", "▁", "<unk>", "▁a"]
