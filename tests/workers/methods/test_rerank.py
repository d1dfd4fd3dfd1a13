"""A reranker returns what its classifier likes best of what the search would have written."""

import pytest

from steerline.v1.methods_pb2 import Beam, Contrastive, Greedy, Prefix, Rerank, Sample
from steerline_evaluators.config import Kind, ScorerModel, ScoringConfig
from steerline_evaluators.scorers.pool import Scorers
from tests.workers.harness import LONG, ask, texts_of

SCORERS = Scorers(ScoringConfig())


def rerank(controller="head", **changes):
    return Rerank(**{"controller": controller, "label": "sky", "least_distinct": 0} | changes)


def probabilities(served, controller, texts):
    path = str(served.controllers[controller])
    classifier = SCORERS.classifier(ScorerModel(kind=Kind.CLASSIFIER, path=path, controller="it"))
    return [table[0, classifier.labels.index("sky")] for table in classifier.probabilities(texts)]


@pytest.mark.parametrize("search", [Sample(), Beam(beams=5)])
@pytest.mark.parametrize(("family", "controller"), [("gpt2", "prefixes"), ("t5", "head")])
def test_it_returns_the_best_of_the_candidates(tiny, family, controller, search):
    served = tiny[family]
    texts = texts_of(served.run(ask(LONG, search, n=5, seed=3, min_tokens=4)))
    ranked = sorted(zip(probabilities(served, controller, texts), texts, strict=True), reverse=True)
    request = ask(LONG, search, rerank(controller, candidates=5), n=2, seed=3, min_tokens=4)
    (call,) = served.together([request], stream=True)
    assert call.streamed == texts_of(call.reply) == [text for _, text in ranked[:2]]
    scores = [output.score for output in call.reply.outputs]
    assert scores == pytest.approx([score for score, _ in ranked[:2]], abs=1e-4)


@pytest.mark.parametrize("search", [Greedy(), Contrastive(k=2)])
@pytest.mark.parametrize("family", ["gpt2", "bart"])
def test_a_search_with_one_text_gets_more_by_its_first_token(tiny, family, search):
    served, settings = tiny[family], {"min_tokens": 6, "max_tokens": 6}
    replies = [
        served.run(ask(LONG, search, rerank(label=label, candidates=8), **settings))
        for label in ("sky", "law", "pets")
    ]
    assert len({reply.outputs[0].text for reply in replies}) > 1
    (plain,) = probabilities(served, "head", texts_of(served.run(ask(LONG, Greedy(), **settings))))
    assert search != Greedy() or replies[0].outputs[0].score >= plain - 1e-4


def test_repetitive_texts_rank_last(tiny):
    request = ask(
        LONG, Sample(top_k=20), rerank(least_distinct=1, candidates=32), n=32, min_tokens=12
    )
    outputs = tiny["gpt2"].run(request).outputs
    repeats = [len(set(output.token_ids)) < 12 for output in outputs]
    assert repeats == sorted(repeats) and len(set(repeats)) == 2


def test_as_a_constraint_it_returns_no_text_that_falls_short(tiny):
    served = tiny["gpt2"]
    scores = [each.score for each in served.run(ask("a", Sample(), rerank(), n=10)).outputs]
    floor = (scores[2] + scores[3]) / 2
    assert len(served.run(ask("a", Sample(), rerank(least_probability=floor), n=10)).outputs) == 3
    (call,) = served.together([ask("a", Sample(), rerank(least_probability=(1 + scores[0]) / 2))])
    assert call.outcome.code == "FAILED_PRECONDITION"


def test_a_cancel_frees_every_candidate(tiny):
    served = tiny["gpt2"]
    call = served.submit(ask(LONG, Greedy(), rerank(), Prefix(controller="others", label="sky")))
    served.step()
    assert served.info.load.running_requests == 10
    served.cancel(call)
    served.drain()
