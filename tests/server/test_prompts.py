"""Prompt sets, and the outputs that are imported for them."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from steerline import AsyncClient, Client
from steerline.records import output_records
from steerline.v1.prompts_pb2 import CreatePromptSetRequest, Prompt, PromptSet
from tests.server.evaluator import outputs_of, refused

TEXT = st.text(
    st.sampled_from("\0\uffff01'\"\\%=\n 天🙂") | st.characters(codec="utf-8"), min_size=1
)


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(TEXT, min_size=1, max_size=8, unique=True))
def test_any_text_comes_back_exactly(evaluator, texts):
    prompts = [
        Prompt(id=text, text=text, references=[f"a{text}"], source=text, attributes={text: text})
        for text in texts
    ]
    name = evaluator.create_prompt_set(uuid.uuid4().hex, prompts).name
    assert list(evaluator.list_prompts(name)) == prompts


def test_a_set_larger_than_a_message_keeps_its_order(evaluator, fresh):
    texts = [f"{number} {'word ' * 200}" for number in range(2500)]
    stored = evaluator.create_prompt_set(fresh(), texts)
    assert stored.prompt_count == 2500
    assert [(p.id, p.text) for p in evaluator.list_prompts(stored.name)] == [
        (str(number), text) for number, text in enumerate(texts, 1)
    ]


def test_the_same_set_from_many_callers_is_stored_once(evaluator, fresh):
    name = fresh()
    with ThreadPoolExecutor(6) as pool:
        replies = list(pool.map(lambda _: evaluator.create_prompt_set(name, ["a", "b"]), range(6)))
    assert replies == [evaluator.get_prompt_set(name)] * 6
    with refused("ALREADY_EXISTS", name):
        evaluator.create_prompt_set(name, ["a", "c"])
    assert [prompt.text for prompt in evaluator.list_prompts(name)] == ["a", "b"]


@pytest.mark.parametrize(
    ("last", "phrase"),
    [
        ({"prompt": ""}, "line 1201: prompt is empty"),
        ({"prompt": "a", "id": 7}, "line 1201: the id '7' is also that of line 7"),
        ({"prompt": "a" * 300_000}, "line 1201: text: must be at most 262144 bytes"),
        ({"prompt": "a", "source": "a" * 1_000_000}, "line 1201: a row may have"),
        ({"prompt": "\ud800"}, "line 1201: text: cannot be"),
    ],
)
def test_a_bad_last_row_stores_nothing(evaluator, fresh, last, phrase):
    name = fresh()
    with refused("INVALID_ARGUMENT", phrase):
        evaluator.create_prompt_set(name, ["fine"] * 1200 + [last])
    with refused("NOT_FOUND", name):
        evaluator.get_prompt_set(name)


def test_an_upload_that_is_cut_short_stores_nothing(evaluator_server, fresh):
    first = CreatePromptSetRequest(name=fresh(), prompts=[Prompt(text="a")])
    with Client(evaluator_server.address) as client:
        with refused("ABORTED", "finished"):
            client.call("CreatePromptSet", iter([first]), PromptSet)
        with refused("NOT_FOUND", first.name):
            client.evaluator.get_prompt_set(first.name)


async def test_a_refusal_in_mid_upload_keeps_its_reason(evaluator_server):
    async with AsyncClient(evaluator_server.address) as client:
        for _ in range(20):
            with refused("INVALID_ARGUMENT", "name: must be"):
                await client.evaluator.create_prompt_set("a b", ["a" * 100_000] * 1000)
            with refused("INVALID_ARGUMENT", "unknown metric"):
                await client.evaluator.score(["a" * 100_000] * 1000, ["blue"])


def test_outputs_find_their_prompts_by_id_or_text_and_missing_ones_fail(evaluator, fresh):
    prompts, system = evaluator.create_prompt_set(fresh(), ["a", "b", "c", "b", "d"]).name, fresh()
    outputs = [
        {"id": 3, "text": "for c"},
        {"id": "theirs", "prompt": "a ", "text": "for a"},
        {"prompt": "b", "text": "for b"},
        {"prompt": "b", "text": ""},
        {"prompt": "a", "text": "again"},
    ]
    (report,) = evaluator.import_outputs(prompts, outputs, variant=system)
    assert (report.output_count, report.missing_count, report.samples) == (5, 1, 2)
    run = evaluator.wait_for_run(evaluator.create_run(prompts, [system], ["length"]).name)
    texts = [(output[0], output[-1]) for output in outputs_of(evaluator, run.name)]
    assert texts[:5] == [("1", "for a"), ("1", "again"), ("2", "for b"), ("3", "for c"), ("4", "")]
    assert (run.results[0].output_count, run.results[0].failed_count) == (5, 1)


def test_an_import_is_whole_or_absent_and_never_replaces_another(evaluator, fresh):
    prompts, system, other = evaluator.create_prompt_set(fresh(), ["a", "b"]).name, fresh(), fresh()
    good = [{"id": 1, "text": "x", "variant": system}]
    with refused("INVALID_ARGUMENT", "line 2: the set"):
        evaluator.import_outputs(
            prompts, [*good, {"id": 1, "prompt": "z", "text": "", "variant": other}]
        )
    assert evaluator.import_outputs(prompts, good) == evaluator.import_outputs(prompts, good)
    with refused("ALREADY_EXISTS", "has other outputs"):
        evaluator.import_outputs(prompts, [good[0] | {"variant": other}, good[0] | {"text": "y"}])
    with refused("NOT_FOUND", other):
        evaluator.get_variant(other)
    with refused("INVALID_ARGUMENT", "makes its own outputs"):
        evaluator.import_outputs(
            prompts, [good[0] | {"variant": evaluator.create_variant(other).name}]
        )


def test_nothing_that_is_used_can_be_deleted(evaluator, fresh):
    prompts, system = evaluator.create_prompt_set(fresh(), ["a"]).name, fresh()
    evaluator.import_outputs(prompts, [{"id": 1, "text": "x"}], variant=system)
    run = evaluator.create_run(prompts, [system], ["length"])
    with refused("FAILED_PRECONDITION", f"used by the run {run.name}"):
        evaluator.delete_prompt_set(prompts, force=True)
    evaluator.delete_run(run.name)
    with refused("NOT_FOUND", "no job"):
        evaluator.get_job(run.job.name)
    with refused("FAILED_PRECONDITION", "has imported outputs"):
        evaluator.delete_variant(system)
    evaluator.delete_variant(system, force=True)
    evaluator.delete_prompt_set(prompts)
    assert prompts not in [each.name for each in evaluator.list_prompt_sets()]


@pytest.mark.parametrize("column", ["source", "target_label", "required_words"])
def test_outputs_are_not_dealt_out_among_prompts_that_ask_for_other_things(
    evaluator, fresh, column
):
    prompts = [{"prompt": "Go on", column: wanted} for wanted in ("good", "bad")]
    name, system = evaluator.create_prompt_set(fresh(), prompts).name, fresh()
    outputs = [{"prompt": "Go on", "text": text} for text in ("good", "good", "bad", "bad")]
    with refused("INVALID_ARGUMENT", "line 1: 2 prompts of"):
        evaluator.import_outputs(name, outputs, variant=system)
    with_ids = [output | {"id": 1 + index // 2} for index, output in enumerate(outputs)]
    evaluator.import_outputs(name, with_ids, variant=system)
    run = evaluator.create_run(name, [system], ["length"])
    found = [(output[0], output[-1]) for output in outputs_of(evaluator, run.name)]
    assert found == [("1", "good"), ("1", "good"), ("2", "bad"), ("2", "bad")]


def test_prompts_that_differ_in_spaces_alone_get_their_own_outputs(evaluator, fresh):
    name, system = evaluator.create_prompt_set(fresh(), ["a", "a ", " "]).name, fresh()
    with refused("INVALID_ARGUMENT", "no prompt with the id '9'"):
        evaluator.import_outputs(name, [{"id": 9, "text": "x"}], variant=system)
    outputs = [{"prompt": prompt, "text": f"for {prompt}"} for prompt in (" ", "a ", "a")]
    evaluator.import_outputs(name, outputs, variant=system)
    run = evaluator.create_run(name, [system], ["length"])
    assert [each[-1] for each in outputs_of(evaluator, run.name)] == ["for a", "for a ", "for  "]


def test_a_runs_export_imports_again_with_its_references(evaluator, fresh):
    prompts = [{"prompt": "a", "references": ["x y", "x"]}, {"prompt": "b"}]
    one, two = (evaluator.create_prompt_set(fresh(), prompts).name for _ in range(2))
    variants = [fresh(), "references"]
    evaluator.import_outputs(one, [{"id": 1, "text": "=x"}], variant=variants[0])
    run = evaluator.wait_for_run(evaluator.create_run(one, variants, ["chrf"]).name)
    rows = [each for row in evaluator.list_run_rows(run.name) for each in output_records(run, row)]
    with refused("INVALID_ARGUMENT", "line 2: the variant references is built in"):
        evaluator.import_outputs(two, [row | {"text": "other"} for row in rows])
    assert [each.variant for each in evaluator.import_outputs(two, rows)] == variants[:1]
    again = evaluator.wait_for_run(evaluator.create_run(two, variants, ["chrf"]).name)
    assert again.results == run.results
