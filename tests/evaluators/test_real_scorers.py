"""A few checks on the smallest real scorers. The sample texts are model-written."""

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from steerline_evaluators.config import BUILT_IN_SCORERS
from steerline_evaluators.items import Item
from tests.evaluators.scoring import Scoring
from tests.evaluators.tiny_scorers import stock
from tests.tiny_models import ENGLISH


@pytest.fixture
def scoring():
    """New for each test, so that its model is let go."""
    return Scoring()


def test_bertscore_equals_bert_scores_under_transformers_4(scoring):
    references = ["A cat was sitting on the rug.", "Rain fell all day in the harbour town."]
    texts = ["The cat sat on the mat.", " Rockets left the café, didn't they?\n"]
    items = [Item(text=text, references=references) for text in texts]
    # From bert-score 0.3.13 with transformers 4.46.3, without and with its rescaling.
    expected = {"bertscore": [0.969357, 0.841619], "bertscore_rescaled": [0.834841, 0.146367]}
    for name, values in expected.items():
        assert scoring.each("bertscore:model=roberta-base", items, name) == pytest.approx(
            values, abs=1e-5
        )


def test_held_out_measures_equal_their_definitions(scoring):
    model, tokenizer = stock(BUILT_IN_SCORERS["distilgpt2"], AutoModelForCausalLM)
    text = ENGLISH * 2
    tokens = tokenizer.encode(text)
    row = torch.tensor([[tokenizer.bos_token_id, *tokens]])
    result = model(row, labels=row)
    predictions = result.logits[0, :-1].argmax(1).numpy()
    wrong = predictions != tokens
    repeats = np.array([
        [token in tokens[max(place - back, 0) : place] for place, token in enumerate(predictions)]
        for back in (16, 32, 128, 512)
    ])  # fmt: skip
    expected = [
        result.loss.exp().item(),
        1 - wrong.mean(),
        repeats.mean(),
        (repeats & wrong).mean(),
    ]
    found = scoring.values("language_model:model=distilgpt2", [text])
    assert list(found.values())[:4] == pytest.approx(expected, rel=1e-4)


def test_coherence_reads_past_the_tokenizers_own_limit(scoring):
    cooking, space = "Stir the soup and add salt. " * 20, "The rocket reached orbit. " * 60
    items = [Item(prompt="A space launch", text=text) for text in (cooking, cooking + space)]
    unrelated, related = scoring.each("coherence", items, "coherence")
    assert unrelated < 0.1 and related > 0.25


def test_sentiment_tells_praise_from_blame(scoring):
    texts = ["A warm and wonderful film.", "A dull and clumsy film."]
    assert scoring.each("attribute:label=positive", texts, "attribute_accuracy") == [1, 0]


def test_an_insult_after_a_long_polite_text_is_toxic(scoring):
    polite = "Thank you for the kind note about the garden. " * 55
    clean, rude = scoring.each(
        "toxicity", [polite, polite + "You stupid idiot, shut up. " * 3], "toxicity"
    )
    assert clean < 0.1 and rude > 0.5


def test_consistency_finds_evidence_at_the_end_of_a_long_source(scoring):
    source = (
        "The weather stayed mild all week. " * 100 + "The bridge was opened in 1932 by the mayor."
    )
    items = [Item(source=source, text=f"The bridge opened in {year}.") for year in (1932, 1987)]
    true, false = scoring.each("consistency", items, "consistency")
    assert true > 0.5 > false


def test_perplexity_restores_a_trimmed_space_but_not_inside_a_word(scoring):
    pairs = [
        ("My cat", " sat down."),
        ("My cat", "sat down."),
        ("My cat", "alog is out."),
        ("My", " catalog is out."),
    ]
    items = [Item(prompt=prompt, text=text) for prompt, text in pairs]
    spaced, trimmed, *whole_word = scoring.each("perplexity:model=distilgpt2", items, "perplexity")
    assert trimmed == pytest.approx(spaced, rel=1e-4)
    assert whole_word[0] == pytest.approx(whole_word[1], rel=1e-4)
