"""Scoring without a run, and the scoring process."""

import sys

import pytest

from steerline import AsyncClient, Client
from tests.server.evaluator import refused


def test_outputs_that_share_a_prompt_are_resampled_together(evaluator):
    rows = [{"prompt": f"p{i % 10}", "id": i, "text": "a " * (i % 10)} for i in range(2500)]
    grouped = evaluator.score(rows, ["length"])["length"]
    apart = evaluator.score([row["text"] for row in rows], ["length"])["length"]
    assert grouped.value == apart.value == 4.5
    assert (grouped.output_count, grouped.prompt_count, apart.prompt_count) == (2500, 10, 2500)
    assert grouped.low < apart.low < apart.high < grouped.high


def test_one_instruction_makes_another_prompt_with_each_source(evaluator):
    rows = [{"prompt": "Summarize.", "source": f"s{i % 4}", "text": "a " * i} for i in range(8)]
    found = evaluator.score(rows, ["length"])["length"]
    assert (found.output_count, found.prompt_count, found.HasField("low")) == (8, 4, True)


def test_failed_outputs_are_counted_and_an_undefined_value_has_a_reason(evaluator):
    rows = ["a b", "", {"text": None}, {"error": {"message": "too long"}}]
    results = evaluator.score(rows, ["length", "bleu"])
    length, bleu = results["length"], results["bleu"]
    assert (length.value, length.output_count, length.failed_count) == (1, 2, 2)
    assert (bleu.HasField("value"), "needs `references`" in bleu.reason) == (False, True)


def test_the_default_metrics_suit_the_columns(evaluator):
    plain = evaluator.score(["a b c"]).keys()
    full = evaluator.score([{"text": "a b c", "references": "a", "latency": 1}]).keys()
    assert full - plain >= {"bleu", "rouge1", "latency"}
    assert "perplexity" not in full


def test_no_outputs_is_an_error(evaluator):
    with refused("INVALID_ARGUMENT", "there are none"):
        evaluator.score([], ["length"])


async def test_the_async_client_scores_and_reports_progress(evaluator_server):
    counts = []
    async with AsyncClient(evaluator_server.address) as client:
        rows = [{"text": "今天天气很好", "references": ["今天天气很好"]}] * 1500
        results = await client.evaluator.score(rows, ["rouge"], on_progress=counts.append)
        assert "letters" in [metric.name for metric in await client.evaluator.list_metrics()]
    assert (results["rougeL"].value, counts[:2]) == (1, [1000, 1500])


@pytest.mark.skipif(sys.platform != "linux", reason="reads a process's memory maps")
def test_a_models_scores_are_cached_by_content_across_processes(
    start_evaluator, database, tiny_models
):
    def has_torch(process):
        return any("libtorch" in mapped.path for mapped in process.memory_maps())

    texts, spec = ["The cat sat", "A dog ran home"], f"perplexity:model={tiny_models['gpt2']}"
    with start_evaluator(database) as served, Client(served.address) as client:
        first = client.evaluator.score(texts, [spec])
        similar = client.evaluator.compare_tokens("The cat sat")
        size = len(similar.tokens)
        assert similar.similarities[:: size + 1] == pytest.approx([1] * size, abs=1e-5)
        scorer = served.child("scoring")
        assert (has_torch(scorer), has_torch(served.process)) == (True, False)
        assert "secret" not in " ".join(scorer.cmdline())
    assert not scorer.is_running()
    with start_evaluator(database) as served, Client(served.address) as client:
        assert client.evaluator.score(texts[::-1], [spec]) == first
        assert not has_torch(served.child("scoring"))
    assert first["perplexity"].value > 1
