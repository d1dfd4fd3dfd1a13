from collections import Counter

import pytest

from steerline.v1.methods_pb2 import Beam, Only, Sample
from tests.workers.harness import ask, texts_of

WORDS = ["cat", "catalog", "cats", "moon", "moon", "4.2"]


@pytest.mark.parametrize("family", ["gpt2", "bart", "t5"])
@pytest.mark.parametrize("search", [Beam(beams=8), Sample(temperature=2)])
def test_texts_are_whole_given_words_each_used_at_most_once(tiny, family, search):
    request = ask("The dog", search, Only(words=WORDS), max_tokens=40, n=8, seed=1)
    texts = texts_of(tiny[family].run(request))
    assert all(text.split() and Counter(text.split()) <= Counter(WORDS) for text in texts), texts
    assert len(set(texts)) > 1


@pytest.mark.parametrize("family", ["gpt2", "bart"])
def test_no_word_is_begun_that_cannot_be_finished(tiny, family):
    words = ["cat", "xylophonically"]
    request = ask("The dog", Sample(temperature=2), Only(words=words), max_tokens=6, n=8, seed=1)
    assert set(texts_of(tiny[family].run(request))) == {" cat"}
