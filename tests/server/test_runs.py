import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from steerline.records import verdict
from tests.server.evaluator import outputs_of, progress, refused

WORDS = ["red", "green", "blue", "cat", "dog", "moon", "star", "rain"]


@pytest.fixture
def sampler(evaluator, fresh):
    return evaluator.create_variant(fresh(), max_tokens=6).name


@pytest.fixture
def prompts(evaluator, fresh):
    return evaluator.create_prompt_set(fresh(), ["The cat", "The cat", "A dog"]).name


def finished(evaluator, *arguments, **options):
    return evaluator.wait_for_run(evaluator.create_run(*arguments, **options).name)


def test_each_output_records_what_makes_it_again(evaluator, client, prompts, sampler, fresh):
    greedy = evaluator.create_variant(fresh(), methods=["greedy"], max_tokens=4).name
    run = finished(evaluator, prompts, [sampler, greedy], samples=2, seed=5)
    recipes = {variant.name: variant for variant in run.variants}
    seeds = {sampler: [], greedy: []}
    for row in evaluator.list_run_rows(run.name):
        for output in row.outputs:
            variant = recipes[output.variant]
            again = client.generate(
                row.prompt.text,
                model=variant.generation.model,
                methods=variant.method_specs,
                max_tokens=variant.generation.max_tokens,
                seed=output.seed,
            )
            assert again.outputs[0].text == output.text
            assert output.origin.keys() >= {"steerline", "precision", "device"}
            assert output.scores["latency"] == output.latency > 0
            seeds[output.variant].append(output.seed)
    assert seeds[sampler] == seeds[greedy]
    assert len(set(seeds[sampler])) == 6
    assert {"distinct1", "length", "latency"} <= {result.name for result in run.results}


def test_a_parameter_takes_each_prompts_own_value(evaluator, client, fresh):
    rows = [{"prompt": "A", "Wanted": "moon"}, {"prompt": "A", "Wanted": ["dog", "cat"]}, "A"]
    prompts = evaluator.create_prompt_set(fresh(), rows).name
    methods = ["require:words={row.Wanted}"]
    variant = evaluator.create_variant(fresh(), methods=methods, max_tokens=8).name
    run = finished(evaluator, prompts, [variant])
    one, two, none = (row.outputs[0] for row in evaluator.list_run_rows(run.name))
    assert "moon" in one.text and "dog" in two.text and "cat" in two.text
    assert none.error == "{row.Wanted}: this prompt has no value in the column wanted"
    client.evaluator.create_variant(variant, methods=methods)
    with refused("INVALID_ARGUMENT", "so it needs a run"):
        client.generate("A", variant=variant)


def test_the_table_tells_a_real_difference_from_noise_and_agrees_with_score(evaluator, fresh):
    draw = random.Random(0)
    references = [" ".join(draw.choices(WORDS, k=8)) for _ in range(40)]
    rows = [{"prompt": f"p{i}", "references": text} for i, text in enumerate(references)]
    prompts = evaluator.create_prompt_set(fresh(), rows).name
    base, twin, good = fresh(), fresh(), fresh()
    outputs = {
        base: [row | {"text": " ".join(draw.choices(WORDS, k=8))} for row in rows],
        twin: [row | {"text": " ".join(draw.choices(WORDS, k=8))} for row in rows],
        good: [row | {"text": f"{row['references']} rain"} for row in rows],
    }
    for name, examples in outputs.items():
        evaluator.import_outputs(prompts, draw.sample(examples, 40), variant=name)
    run = finished(evaluator, prompts, [twin, base, good], ["chrf", "length"], baseline=base)
    assert [(result.name, verdict(result)) for result in run.results] == [
        *(("chrf", found) for found in ("within noise", None, "better")),
        *(("length", found) for found in ("within noise", None, "higher")),
    ]
    values = {result.variant: result.value for result in run.results[:3]}
    for result in run.results[:3]:
        alone = evaluator.score(outputs[result.variant], ["chrf"])["chrf"]
        assert (alone.value, alone.low, alone.high) == (result.value, result.low, result.high)
        assert result.difference.value == pytest.approx(result.value - values[base])
    pair = finished(evaluator, prompts, [base, good], ["chrf"])
    assert pair.results[1].difference.low > run.results[2].difference.low


def test_references_are_judged_against_the_other_references(evaluator, fresh):
    rows = [["a b", "a c"], ["d e", "d f"], ["alone"], []]
    prompts = [{"prompt": "p", "references": references} for references in rows]
    run = finished(
        evaluator, evaluator.create_prompt_set(fresh(), prompts).name, "references", "rouge"
    )
    rouge1 = run.results[0]
    counts = rouge1.output_count, rouge1.undefined_count, rouge1.failed_count
    assert (rouge1.value, counts) == (0.5, (2, 1, 1))
    assert (
        "needs `references`"
        in list(evaluator.list_run_rows(run.name))[2].outputs[0].undefined["rouge"]
    )


def test_a_bad_prompt_fails_alone_and_is_counted(evaluator, sampler, fresh):
    prompts = evaluator.create_prompt_set(fresh(), ["Hi", "word " * 1000, "Yes"]).name
    run = finished(evaluator, prompts, [sampler], ["length"])
    assert progress(run.job) == [(3, 3, 1), (3, 3, 1), (1, 1, 0)]
    assert (run.results[0].output_count, run.results[0].failed_count) == (2, 1)
    (row,) = evaluator.list_run_rows(run.name, failed_only=True)
    assert (row.prompt.id, "must be at most" in row.outputs[0].error) == ("2", True)


def test_a_run_built_on_another_keeps_its_outputs_and_outlives_it(
    evaluator, prompts, sampler, fresh
):
    first = finished(evaluator, prompts, [sampler], ["length"], samples=2, seed=9)
    before = outputs_of(evaluator, first.name)
    other = evaluator.create_variant(fresh(), max_tokens=6).name
    metrics = ["bleu", "bleu:max_order=2", "bleu:max_order=4"]
    second = finished(evaluator, None, [other], metrics, base_run=first.name, baseline=other)
    evaluator.delete_run(first.name)
    assert progress(second.job)[0] == (6, 6, 0)
    after = outputs_of(evaluator, second.name)
    assert [output for output in after if output[1] == sampler] == before
    assert [output[2:] for output in after if output[1] == other] == [each[2:] for each in before]
    assert {result.name for result in second.results} == {"bleu", "bleu:max_order=2"}


def test_a_retried_request_makes_one_run(evaluator, prompts, sampler, fresh):
    key = fresh()
    with ThreadPoolExecutor(4) as pool:
        calls = [
            pool.submit(evaluator.create_run, prompts, [sampler], request_id=key) for _ in range(4)
        ]
    (name,) = {call.result().name for call in calls}
    evaluator.create_run(prompts, [sampler], validate_only=True)
    assert [run.name for run in evaluator.list_runs() if run.prompt_set == prompts] == [name]


@pytest.mark.parametrize(
    ("options", "code", "phrase"),
    [
        ({"variants": []}, "INVALID_ARGUMENT", "variants: must have 1 to 64"),
        ({"variants": ["nobody"]}, "NOT_FOUND", "unknown variant 'nobody'"),
        ({"variants": ["references"]}, "INVALID_ARGUMENT", "has no references"),
        ({"variants": ["references"], "samples": 2}, "INVALID_ARGUMENT", "no effect"),
        ({"baseline": "nobody"}, "INVALID_ARGUMENT", "baseline: unknown variant"),
        ({"metrics": ["blue"]}, "INVALID_ARGUMENT", "did you mean bleu?"),
        ({"metrics": ["perplexity:model=/etc"]}, "INVALID_ARGUMENT", "unknown language model"),
        ({"samples": 0}, "INVALID_ARGUMENT", "samples: must be"),
        ({"prompt_set": "none"}, "NOT_FOUND", "unknown prompt set"),
    ],
)
def test_a_bad_run_is_refused_and_not_stored(
    evaluator, prompts, sampler, fresh, options, code, phrase
):
    name = fresh()
    with refused(code, phrase):
        evaluator.create_run(**{"prompt_set": prompts, "variants": [sampler]} | options, name=name)
    with refused("NOT_FOUND", name):
        evaluator.get_run(name)


def test_a_run_of_many_pages_lists_every_output_once(evaluator, fresh):
    prompts, system = evaluator.create_prompt_set(fresh(), ["p"] * 2300).name, fresh()
    outputs = [{"id": number, "text": "a " * (number % 5)} for number in range(1, 2301, 2)]
    evaluator.import_outputs(prompts, outputs, variant=system)
    run = finished(evaluator, prompts, [system], ["length"])
    rows = list(evaluator.list_run_rows(run.name))
    assert [row.outputs[0].scores["length"] for row in rows[::2]] == [o["id"] % 5 for o in outputs]
    assert list(evaluator.list_run_rows(run.name, failed_only=True)) == rows[1::2]
