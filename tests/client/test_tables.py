import csv
import gzip
import io
import json
import sys
import zipfile
from pathlib import Path

import openpyxl
import pytest

from steerline import SteerlineError
from steerline.cli.batches import Batch
from steerline.cli.options import open_table
from steerline.exports import CSV_ENCODING, write_csv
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


def rewritten(book, old, new):
    """A workbook with a change to its XML."""
    source, data = zipfile.ZipFile(io.BytesIO(book)), io.BytesIO()
    with zipfile.ZipFile(data, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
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
        ("array.json", json.dumps([{"Prompt": p} for p in PROMPTS], indent=2).encode()),
        ("marked.jsonl", json_lines().replace(b'{"', b'\xef\xbb\xbf{"')),
        ("excel.txt", delimited("\t")),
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
        ("wide.txt", "prompt\nok\n".encode("utf-16"), "line 1 is not UTF-8"),
        ("late.csv", b"prompt\n" + b"a text\n" * 5000 + b"caf\xe9\n", "line 5002 is not UTF-8"),
        ("quote.csv", b'prompt\nok\n"open\nnext\n', "line 3: a cell opens with a quote"),
        ("arrays.jsonl", b'["a"]\n["b"]', "one object on each line"),
        ("cut.json", b'[{"prompt": "a"},\n{"pro', "line 2: not one JSON array"),
        ("pretty.jsonl", b'{\n"prompt": "a"\n}', "line 1: not one whole JSON object"),
        ("cut.csv.gz", gzip.compress(delimited())[:-12], "ended before"),
        ("two.xlsx", workbook(a=[["prompt"], ["x"]], b=[["prompt"], ["y"]]), "['a', 'b']"),
        ("text.xlsx", b"prompt\nok\n", "text.xlsx: "),
        ("other.txt", b"id\tquestion\n1\tWhy?\n", "named prompt, but found ['id', 'question']"),
        ("book.numbers", b"PK", "must end in .csv"),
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
        ("tab.txt", b"ok\n\nid\tprompt\nok\n", "name it .tsv"),
        ("joined.csv", b"prompt\nok\nprompt\nok\n", "repeats the header"),
        ("number.xlsx", workbook(data=[["prompt"], ["ok"], [7], ["ok"]]), "must be text"),
        ("formula.xlsx", workbook(data=[["prompt"], ["ok"], ["=1+1"], ["ok"]]), "no saved result"),
        ("error.xlsx", workbook(data=[["prompt"], ["ok"], ["#N/A"], ["ok"]]), "got #N/A"),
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


def test_a_text_file_has_one_text_a_line(read):
    rows = read("a.txt", 'Well, "then"\r\n\r\n  007 \r\n天气'.encode())
    assert [(row.line, row.text("prompt")) for row in rows] == [
        (1, 'Well, "then"'),
        (3, "  007 "),
        (4, "天气"),
    ]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.csv.gz", gzip.compress(delimited())),
        ("a.xlsx", workbook(data=[["prompt"], *zip(PROMPTS)])),
    ],
    ids=["gzip", "xlsx"],
)
def test_an_upload_is_read_from_its_bytes(name, data):
    table = Table(name, content=data)
    assert (table.stem, [row.text("prompt") for row in table.rows(["prompt"])]) == ("a", PROMPTS)


def test_a_merged_cell_belongs_to_each_of_its_rows(read):
    rows = [
        [],
        [None, "Title"],
        [None, "topic", "prompt"],
        [None, "cats", "a"],
        [None, None, "b"],
        [None, None, "c"],
    ]
    merges = (
        b'</sheetData><mergeCells><mergeCell ref="B2:C2"/><mergeCell ref="B4:B5"/></mergeCells>'
    )
    found = read("a.xlsx", rewritten(workbook(data=rows), b"</sheetData>", merges))
    assert [(row.line, row.key("topic"), row.text("prompt")) for row in found] == [
        (4, "cats", "a"),
        (5, "cats", "b"),
        (6, None, "c"),
    ]


def with_stray_cell(column):
    cell = f'<row r="1000000"><c r="{column}1000000"><v>1</v></c></row></sheetData>'
    return rewritten(workbook(data=[["prompt"], ["ok"]]), b"</sheetData>", cell.encode())


PAST_A_LIMIT = {
    "line.csv": (lambda: b"prompt\n" + b"a" * 4_000_001, "line 2: a line may have 4,000,000"),
    "quote.csv": (lambda: b'prompt\n"' + (b"a" * 999 + b"\n") * 4001, "line 2: a row may have"),
    "wide.csv": (lambda: b"prompt" + b",c" * 16_384, "16,384 columns"),
    "wide.jsonl": (lambda: json.dumps(dict.fromkeys(range(16_385))).encode(), "16,384 columns"),
    "deep.jsonl": (lambda: b'{"prompt":' + b"[" * 100_000, "nested too deeply"),
    "blank.jsonl": (lambda: b"\n" * 1_100_000, "1,048,576 blank rows"),
    "dense.csv.gz": (lambda: gzip.compress(b"a" * (1 << 20)) * 33, "100 times its size"),
    "stray.xlsx": (lambda: with_stray_cell("CA"), "far outside the table"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(read, name):
    make, cause = PAST_A_LIMIT[name]
    with pytest.raises(SteerlineError, match=cause):
        read(name, make())


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    named(
        ("long.csv", b"prompt\na\nb\nc\nd\n", "it may have 3 rows"),
        ("cut.csv.gz", gzip.compress(b"prompt\n" + b"a" * 100_000 + b"\nb\n")[:-4], "ended before"),
    ),
)
def test_such_a_fault_is_found_before_the_first_row_is_given(name, data, cause):
    with pytest.raises(SteerlineError, match=cause):
        next(Table(name, content=data).rows(["prompt"], most=3))


def test_the_limit_counts_rows_and_not_lines():
    table = Table("a.csv", content=b'prompt\n"a\nb\nc"\n\nd\n')
    assert len(list(table.rows(["prompt"], most=2))) == 2


async def test_exported_text_is_no_formula_and_is_read_back_exactly():
    formulas = ["=1+1", "+1", "-x", "@a", "\ta", "\ra", " =1", "＝天气", "'=1", "''@a"]
    texts = [*formulas, *PROMPTS, "'tis", "a\0b"]

    async def records():
        for text in texts:
            yield {"prompt": text, "lift": -0.5}

    file = io.StringIO(newline="")
    await write_csv(records(), file)
    file.seek(0)
    _, *cells = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    assert cells == [["'" * (text in formulas) + text, -0.5] for text in texts]
    table = Table("a.csv", content=file.getvalue().encode(CSV_ENCODING))
    assert [row.text("prompt") for row in table.rows(["prompt"])] == texts


@pytest.mark.parametrize("data", [json_lines(), delimited("\t")], ids=["json", "tsv"])
def test_a_dash_is_standard_input_which_can_be_read_twice(monkeypatch, data):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    batch = Batch(open_table(Path("-"), None, None), ["prompt"])
    assert (batch.size, [row.text("prompt") for row in batch]) == (len(PROMPTS), PROMPTS)
