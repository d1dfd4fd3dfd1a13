import pytest

from steerline import Client
from steerline.v1.prompts_pb2 import PromptSlice
from steerline.v1.runs_pb2 import ListRunRowsRequest, ListRunRowsResponse
from tests.server.evaluator import refused

ODD = 'a"b\\.\0'
PROMPTS = [
    {"id": "even", "prompt": "Été", "topic": "news", ODD: "x", "target_label": "up"},
    {"id": "wide", "prompt": "a middling one", "topic": "newsy", ODD: ODD, "target_label": "down"},
    {"id": "lone", "prompt": "the longest of all four prompts", "topic": "news"},
    {"id": "some", "prompt": "a 50% [sale]", "topic": "ads"},
]
# Their lengths in words make the gaps. `short` has two samples of `some`, whose mean is 2.
TEXTS = {
    "short": [("even", "one"), ("wide", "one"), ("some", "one"), ("some", "one two 猫")],
    "long": [("even", "ÜBER"), ("wide", "a b c d e"), ("lone", "a b"), ("some", "a b c d")],
    "odd": [("even", "a b c d e f g h"), ("wide", "one"), ("some", "one two")],
}


@pytest.fixture(scope="module")
def run(evaluator_server):
    with Client(evaluator_server.address) as client:
        evaluator = client.evaluator
        evaluator.create_prompt_set("sliced", PROMPTS)
        for variant, texts in TEXTS.items():
            rows = [{"prompt_id": key, "text": text} for key, text in texts]
            evaluator.import_outputs("sliced", rows, variant=variant)
        created = evaluator.create_run("sliced", list(TEXTS), ["distinct", "length"])
        return evaluator.wait_for_run(created.name).name


def ids(evaluator, run, **choice):
    return [row.prompt.id for row in evaluator.list_run_rows(run, **choice)]


def test_the_largest_gap_between_the_chosen_variants_comes_first(evaluator, run):
    def gaps(*variants):
        rows = evaluator.list_run_rows(run, order_by_gap="length", variants=variants)
        return [(row.prompt.id, row.gap if row.HasField("gap") else None) for row in rows]

    assert gaps() == [("even", 7), ("wide", 4), ("some", 2), ("lone", None)]
    assert gaps("short", "long") == [("wide", 4), ("some", 2), ("even", 0), ("lone", None)]


@pytest.mark.parametrize(
    ("search", "found"),
    [
        ("éTÉ", ["even"]),
        ("über", ["even"]),
        ("猫", ["some"]),
        ("0% [s", ["some"]),
        ("C D E", ["even", "wide"]),
        *((nothing, []) for nothing in (".", "_", "\\", "\0", "'")),
    ],
)
def test_a_search_is_literal_and_in_any_case(evaluator, run, search, found):
    assert ids(evaluator, run, search=search) == found


def test_only_the_chosen_variants_are_searched_and_listed(evaluator, run):
    (row,) = evaluator.list_run_rows(run, search="c d e", variants=["odd"])
    assert (row.prompt.id, [output.variant for output in row.outputs]) == ("even", ["odd"])


def test_each_slice_keeps_the_prompts_that_it_counted(evaluator, run):
    found = {}
    for part in evaluator.list_prompt_slices("sliced"):
        name = (part.attribute, part.value) if part.attribute else part.max_length
        found[name] = ids(evaluator, run, slices=[part])
        assert len(found[name]) == part.prompt_count
    assert found == {
        (ODD, ODD): ["wide"],
        (ODD, "x"): ["even"],
        ("target_label", "down"): ["wide"],
        ("target_label", "up"): ["even"],
        ("topic", "ads"): ["some"],
        ("topic", "news"): ["even", "lone"],
        ("topic", "newsy"): ["wide"],
        12: ["even", "some"],
        14: ["wide"],
        31: ["lone"],
    }
    both = [PromptSlice(attribute="topic", value="news"), PromptSlice(max_length=9)]
    assert ids(evaluator, run, slices=both) == ["even"]


@pytest.mark.parametrize("order", [{}, {"order_by_gap": "length"}])
def test_pages_join_to_the_whole_and_the_first_has_the_count(evaluator_server, run, order):
    request = ListRunRowsRequest(run=run, search="a b", variants=["long"], page_size=2, **order)
    with Client(evaluator_server.address) as client:
        first = client.call("ListRunRows", request, ListRunRowsResponse)
        request.page_token = first.next_page_token
        last = client.call("ListRunRows", request, ListRunRowsResponse)
    assert [row.prompt.id for row in (*first.rows, *last.rows)] == ["wide", "lone", "some"]
    assert (first.total_size, last.next_page_token) == (3, "")


def test_an_unknown_score_or_variant_is_named(evaluator, run):
    with refused("INVALID_ARGUMENT", "did you mean length"):
        ids(evaluator, run, order_by_gap="lenght")
    with refused("INVALID_ARGUMENT", "variants: unknown variant 'lung'"):
        ids(evaluator, run, variants=["lung"])
