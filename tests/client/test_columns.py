"""Cells as lists and numbers, mapped names, and other encodings."""

from pathlib import Path

import numpy as np
import pytest

from steerline import SteerlineError, Table
from steerline.columns import read_imported, read_prompts, read_scored
from steerline.experiment_columns import read_counts, read_events
from steerline.query_columns import read_clicks
from steerline.training_columns import read_examples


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
        ('text,latency\na,"1,234.5"', 1234.5),
        ("text;latency\na;1.234,5", 1234.5),
        ("text;latency\na;1\xa0234", 1234),
        ('text,latency\na,"1,234,567"', 1234567),
        ("text,latency\na,１２", 12),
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
        ("text,source,latency\na,b,2\n合计,,2", {}, "line 3: this row is a total"),
        ('text,latency\na,"1,23,4"', {}, "latency must be a number"),
        ("text,latency\na,nan", {}, "line 2: latency must be a number"),
        ("text,generated_tokens\na,1.5", {}, "must be a whole number"),
        ("text;references\na;['x' 'y']", {}, "line 2: references opens a list"),
        ("text,references,References\na,b,c", {}, "the column references twice"),
        ("text\na", {"names": {"references": "gold"}}, "a column named gold, but"),
        ("text\na", {"names": {"txt": "text"}}, "did you mean text"),
        ("text\na", {"encoding": "klingon"}, "no text encoding is named"),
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


@pytest.mark.parametrize(
    ("saved", "item_id"),
    [
        ("007", "007"),
        (" NA ", "NA"),
        ("12.0", "12"),
        ("1.10", "1.10"),
        ("12e34", "12e34"),
        ("9" * 19, "9" * 19),
    ],
)
def test_an_id_is_the_same_whatever_saved_it(table, saved, item_id):
    (found,) = read_clicks(table(f"item_id,query\n{saved},red"))
    assert found.item_id == item_id


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("item_id,query\n1.23457E+15,red", "a.csv", "line 2: item_id is a long number"),
        ("item_id;query\n1,23457E+15;red", "a.csv", "line 2: item_id is a long number"),
        ('{"item_id": 1.234567890123457e18, "query": "red"}', "a.jsonl", "is a long number"),
        ("item_id,query\nmug\0,red", "a.csv", "item_id must not contain NUL"),
        ("item_id,query\n#N/A,red", "a.csv", "the spreadsheet's error #N/A"),
        ("item_id\tquery\tclicks\n1\tred\t1.500", "a.tsv", "write 1500 or 1.5000"),
    ],
)
def test_a_spreadsheets_damage_is_refused(table, file, name, cause):
    with pytest.raises(SteerlineError, match=cause):
        list(read_clicks(table(file, name)))


def test_counts_and_times_are_read_as_excel_and_postgresql_save_them(table):
    (counts,) = read_counts(table('user,arm,impressions,clicks\n1,1.0,"1,500",2.0'))
    assert (counts.arm, counts.impressions, counts.clicks) == ("1.0", 1500, 2)
    rows = "1,2025/1/31 9:30,u,A,f\n2,2025-01-31 17:30:00+08,u,A,t"
    events = read_events(table(f"event_id,time,user,arm,clicked\n{rows}"))
    assert [event.time.ToJsonString() for event in events] == ["2025-01-31T09:30:00Z"] * 3


def test_a_data_frames_nan_is_an_empty_cell(table):
    for rows in table('{"text": "a", "label": NaN}', "a.jsonl"), [{"text": "a", "label": np.nan}]:
        assert [dict(each.labels) for each in read_examples(rows, None, (), ())] == [{}]


def test_training_data_needs_any_one_column_of_texts(table):
    (pair,) = read_examples(table("Pairs\nsource;reference\na;b"), None, (), ())
    assert (pair.source, pair.text) == ("a", "b")
    lines = read_examples(table("One, two.\n三。\n", "a.txt"), None, (), ())
    assert [each.text for each in lines] == ["One, two.", "三。"]
    with pytest.raises(SteerlineError, match="it has no rows"):
        list(read_examples(table("source,references\n"), None, (), ()))
