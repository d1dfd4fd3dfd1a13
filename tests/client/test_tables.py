import csv
import gzip
import io
import json

import openpyxl
import pytest

from steerline import SteerlineError
from steerline.tables import Table

PROMPTS = ["007", "NA", "  indented ", "two\nlines", 'a "b", c;\td', "天气😀", "x\u2028y", "# 1"]


def delimited(delimiter=",", header=("id", "prompt"), **dialect):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **dialect).writerows([header, *enumerate(PROMPTS)])
    return text.getvalue().encode()


def json_lines():
    return "\r\n".join(json.dumps({"prompt": p}, ensure_ascii=False) for p in PROMPTS).encode()


def workbook(**sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


def named(*cases):
    return [pytest.param(*case, id=case[0]) for case in cases]


@pytest.fixture
def read(tmp_path):
    def read(name, data, **options):
        (tmp_path / name).write_bytes(data)
        return list(Table(tmp_path / name, **options).rows(["prompt"]))

    return read


@pytest.mark.parametrize(
    ("name", "data"),
    named(
        ("plain.csv", delimited()),
        ("plain.tsv", delimited("\t")),
        ("semicolons.CSV", b"sep=;\r\n" + delimited(";")),
        ("bom.csv", b"\xef\xbb\xbf" + delimited(quoting=csv.QUOTE_ALL)),
        ("header.csv", delimited(header=["", "Prompt "])),
        ("titled.csv", b"Prompts,\n\n# by me, today\n" + delimited() + b",\n\n  \n"),
        ("spaced.csv", delimited(quoting=csv.QUOTE_ALL).replace(b'","', b'", "')),
        ("packed.csv.gz", gzip.compress(delimited())),
        ("plain.jsonl", json_lines() + b"\n\n"),
        ("packed.jsonl.gz", gzip.compress(json_lines())),
        ("book.xlsx", workbook(data=[["Title"], [], [None, "Prompt"], *enumerate(PROMPTS)])),
    ),
)
def test_prompts_stay_exact_however_the_file_was_saved(read, name, data):
    assert [row.text("prompt") for row in read(name, data)] == PROMPTS


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    named(
        ("empty.csv", b"", "it is empty"),
        ("header.csv", b"prompt\n", "it has no rows"),
        ("other.csv", b"role,text\nprompt,hi\n", "named prompt, but found ['role', 'text']"),
        ("other.jsonl", b'{"text": "hi"}', "named prompt, but found ['text']"),
        ("twice.csv", b"prompt,Prompt\na,b\n", "the column prompt twice"),
        ("latin.csv", "prompt\nok\ncafé\n".encode("cp1252"), "line 3 is not UTF-8"),
        ("wide.csv", "prompt\nok\n".encode("utf-16-le"), "not UTF-8"),
        ("quote.csv", b'prompt\nok\n"open\nnext\n', "line 3: a cell opens with a quote"),
        ("array.jsonl", b'[{"prompt": "a"}]', "one object on each line"),
        ("pretty.jsonl", b'{\n"prompt": "a"\n}', "line 1: not one whole JSON object"),
        ("cut.csv.gz", gzip.compress(delimited())[:-12], "ended before"),
        ("two.xlsx", workbook(a=[["prompt"], ["x"]], b=[["prompt"], ["y"]]), "['a', 'b']"),
        ("text.xlsx", b"prompt\nok\n", "text.xlsx: "),
        ("notes.txt", b"prompt\nok\n", "must end in .csv"),
    ),
)
def test_a_bad_file_names_its_cause(read, name, data, cause):
    with pytest.raises(SteerlineError) as refusal:
        read(name, data)
    assert cause in refusal.value.message


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    named(
        ("comma.csv", b"prompt\nok\nWell, then\nok\n", "if a cell holds ','"),
        ("last-comma.csv", b"prompt\nok\nOnce upon a time,\nok\n", "if a cell holds ','"),
        ("short.csv", b"prompt,id\nok,1\nhalf\nok,2\n", "a line break"),
        ("empty.csv", b'prompt\nok\n""\nok\n', "prompt is empty"),
        ("joined.csv", b"prompt\nok\nprompt\nok\n", "repeats the header"),
        ("number.xlsx", workbook(data=[["prompt"], ["ok"], [7], ["ok"]]), "must be text"),
        ("formula.xlsx", workbook(data=[["prompt"], ["ok"], ["=1+1"], ["ok"]]), "no saved result"),
        ("error.xlsx", workbook(data=[["prompt"], ["ok"], ["#N/A"], ["ok"]]), "must be text"),
        *(
            (f"{cause}.jsonl", b'\n{"prompt":"ok"}\n%s\n{"prompt":"ok"}' % line, cause)
            for line, cause in [
                (b'{"prompt": 7}', "must be text"),
                (b'{"text": "a"}', "prompt is missing"),
                (b'{"prompt": "a', "not one whole JSON object"),
                (b'{"prompt": "a", "prompt": "b"}', "occurs twice"),
                (b'"a"', "expected a JSON object"),
            ]
        ),
    ),
)
def test_a_bad_row_fails_alone(read, name, data, cause):
    before, bad, after = read(name, data)
    assert before.text("prompt") == after.text("prompt") == "ok"
    assert bad.line == 3
    with pytest.raises(SteerlineError, match=cause):
        bad.text("prompt")


def test_a_cell_may_be_longer_than_the_csv_modules_limit(read):
    (row,) = read("long.csv", b"prompt\n" + b"x" * 200_000)
    assert len(row.text("prompt")) == 200_000


def test_stray_quotes_in_a_tsv_do_not_merge_rows_silently(read):
    merged, last = read("a.tsv", b'id\tprompt\n1\t"Hi, he said\n2\tA screen of 15"\n3\tok\n')
    assert last.text("prompt") == "ok"
    with pytest.raises(SteerlineError, match="takes in the rows below"):
        merged.text("prompt")


def test_a_formula_with_no_result_is_a_fault_only_where_it_is_read(read):
    rows = [["sum", "prompt"], ["=1+1", "ok"], [None, "= Title ="]]
    first, last = read("a.xlsx", workbook(notes=[[], [None, "=2"]], data=rows))
    assert first.text("prompt") == "ok"
    with pytest.raises(SteerlineError, match="got a formula with no saved result"):
        last.text("prompt")
