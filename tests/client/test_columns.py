"""Cells as lists and numbers, mapped names, and other encodings."""

from pathlib import Path

import numpy as np
import pytest

from steerline import SteerlineError, Table
from steerline.columns import read_imported, read_prompts, read_scored


@pytest.fixture
def table(tmp_path):
    def table(text, name="a.csv", saved_as="utf-8", **options):
        (tmp_path / name).write_bytes(text.encode(saved_as))
        return Table(tmp_path / name, **options)

    return table


@pytest.mark.parametrize(
    ("encoding", "text"), [("gb18030", "天气"), ("cp1252", "café"), ("utf-16", "天气🙂")]
)
def test_another_encoding_is_read_when_named_and_never_guessed(table, encoding, text):
    file = f"prompt\r\n{text}\r\n"
    (prompt,) = read_prompts(table(file, saved_as=encoding, encoding=encoding))
    assert prompt.text == text
    with pytest.raises(SteerlineError, match=r"line \d is not UTF-8 text.*--encoding"):
        list(read_prompts(table(file, saved_as=encoding)))


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ('text,references\na,"[""x, y"", ""NA""]"', ["x, y", "NA"]),
        ("text;references\na;['x', \"it's\"]", ["x", "it's"]),
        ('text,references\na,"[1] x, y"', ["[1] x, y"]),
        ("text,references\na,[]", []),
        ("text,Reference 10,reference 2,reference\na,z,,007", ["007", "z"]),
    ],
)
def test_references_are_a_list_one_text_or_several_columns(table, file, expected):
    (example,) = read_scored(table(file))
    assert example.prompt.references == expected


@pytest.mark.parametrize(
    ("file", "seconds"),
    [
        ("text;latency\na;1,234", 1.234),
        ("text;latency\na;0.250", 0.25),
        ("text,latency\na,1.234", 1.234),
        ('text,latency\na," 1,5 "', 1.5),
        ("text,compute_seconds\na,2e-3", 0.002),
    ],
)
def test_a_number_has_a_decimal_point_or_comma(table, file, seconds):
    (example,) = read_scored(table(file))
    assert example.latency == seconds


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ('text,latency\na,"1,234"', {}, "line 2: latency could be a fraction or thousands"),
        ("text;generated_tokens\na;1,000", {}, "could be a fraction or thousands"),
        ("id,text,latency\n1,a,2\nTotal,,2", {}, "line 3: this row is a total"),
        ("text,latency\na,nan", {}, "line 2: latency must be a number"),
        ("text,generated_tokens\na,1.5", {}, "must be a whole number"),
        ("text;references\na;['x' 'y']", {}, "line 2: references opens a list"),
        ("text,references,References\na,b,c", {}, "the column references twice"),
        ("text\na", {"names": {"references": "gold"}}, "a column named gold, but"),
        ("text\na", {"names": {"txt": "text"}}, "did you mean text"),
        ("text\na", {"encoding": "klingon"}, "no text encoding is named"),
        ("text\n" + "a" * (1 << 24), {}, "line 2 must be under"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_unclear_cell_names_its_line_and_cause(table, file, options, cause):
    with pytest.raises(SteerlineError, match=cause):
        list(read_scored(table(file, **options)))


def test_columns_can_be_mapped_and_the_rest_are_kept(table):
    file = 'Article,prompt,Topic,Required Words\nnull,old,007,"New York, cat"'
    (prompt,) = read_prompts(table(file, names={"prompt": "article", "source": "ARTICLE"}))
    assert (prompt.text, prompt.source, prompt.attributes) == ("null", "null", {"topic": "007"})
    assert prompt.required_words == ["New York", "cat"]


def test_every_text_that_generate_wrote_for_a_prompt_is_an_output():
    outputs = [{"text": "a", "tokens": 1}, {"text": "b c", "tokens": 2}]
    row = {"prompt": "p", "text": "a", "outputs": outputs, "generated_tokens": 3}
    found = [(each.prompt.text, each.text, each.generated_tokens) for each in read_scored([row])]
    assert found == [("p", "a", 1), ("p", "b c", 2)]
    assert [each.text for each in read_scored([row | {"text": "edited"}])] == ["edited"]


def test_one_system_can_be_imported_under_a_new_name_and_several_cannot():
    rows = [{"id": 1, "text": "x", "variant": name} for name in ("a", "a", "b")]
    assert [each.variant for each in read_imported(rows[:2], "new")] == ["new", "new"]
    with pytest.raises(SteerlineError, match="line 3: the variant column has both a and b"):
        list(read_imported(rows, "new"))


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_dictionaries_are_read_as_a_tables_rows_are(kind):
    row = {"Text": "a", "References": kind(["x", "y"]), "Generated Tokens": np.int64(3)}
    (found,) = read_scored([row])
    assert (found.text, found.prompt.references, found.generated_tokens) == ("a", ["x", "y"], 3)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (["a", None], "line 2: must be a text or a dictionary"),
        ([{"text": "a", "Text": "b"}], "line 1: the key 'text' occurs twice"),
        (Path("a.csv"), r"Table\(path\) for a file"),
    ],
)
def test_what_is_not_a_row_is_named(rows, cause):
    with pytest.raises(SteerlineError, match=cause):
        list(read_scored(rows))
