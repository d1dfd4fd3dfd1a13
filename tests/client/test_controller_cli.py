import json

import peft
import pytest

from steerline import Table
from steerline.training_columns import read_examples
from steerline_workers.engine.model.loading import load_stock
from tests.server.controllers import ROWS
from tests.server.evaluator import refused
from tests.server.gateway import error_line, steerline


def read(rows, labels=(), aspects=()):
    return [(e.source, e.text, dict(e.labels)) for e in read_examples(rows, None, labels, aspects)]


@pytest.mark.parametrize(
    ("row", "examples"),
    [
        ("a", [("", "a", {})]),
        ({"text": "a", "label": 0}, [("", "a", {"label": "0"})]),
        ({"text": "a", "label": False, "prompt": "p"}, [("p", "a", {"label": "false"})]),
        ({"source": "s", "references": ["a", "b"]}, [("s", "a", {}), ("s", "b", {})]),
        ({"turns": ["a", "b", "c"]}, [("a", "b", {}), ("a\nb", "c", {})]),
    ],
)
def test_the_shapes_of_a_row(row, examples):
    assert read([row]) == examples


@pytest.mark.parametrize("column", ["text", "references"])
def test_a_spreadsheets_table_is_read(tmp_path, column):
    (file := tmp_path / "rows.csv").write_text(f"{column};label\na, b;up\n")
    assert read(Table(file)) == [("", "a, b", {"label": "up"})]
    file.write_text("sentence;label\na;up\n")
    with refused("INVALID_ARGUMENT", "text"):
        read(Table(file))
    assert read(Table(file, names={column: "sentence"})) == [("", "a", {"label": "up"})]


def test_labels_are_chosen_and_aspects_may_be_partial():
    rows = [{"text": "a", "Mood": "up", "topic": "sky"}, {"text": "b", "mood": "flat"}]
    assert read(rows, ["up", "sky"], ["Mood", "topic"]) == [
        ("", "a", {"mood": "up", "topic": "sky"})
    ]
    with refused("INVALID_ARGUMENT", "column moods"):
        read(rows, aspects=["moods"])
    for blank in ("", " \t"):
        with refused("INVALID_ARGUMENT", "line 2: text is empty"):
            read(["a", {"text": blank}])


@pytest.mark.parametrize("chosen", [(), ["UP"]])
def test_a_label_in_another_case_is_the_same_label(chosen):
    rows = [{"text": "a", "label": "Up"}, {"text": "b", "label": "up"}]
    assert read(rows, chosen) == [("", text, {"label": "Up"}) for text in "ab"]


def test_from_a_file_to_steered_text_with_no_server(tiny_models, tmp_path):
    def run(*arguments):
        result = steerline(*arguments, "--json", STEERLINE_HOME=str(tmp_path))
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    (data := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    options = "--name", "g", "--model", tiny_models["gpt2"], "--steps", 2
    made = run("train", "gedi", "--data", data, *options, "--label", "sky", "--label", "law")
    assert (made["controller"], made["labels"]) == ("g@1", ["law", "sky"])
    assert made["card"]["training"]["gedi"] == {"generative": 0.5}
    assert made["card"]["command"] == (
        "steerline train gedi --data rows.jsonl --name g --model gpt2 --steps 2 "
        "--label sky --label law"
    )
    config = peft.LoraConfig(task_type="CAUSAL_LM", r=2, fan_in_fan_out=True)
    peft.get_peft_model(load_stock(tiny_models["gpt2"]), config).save_pretrained(tmp_path / "lora")
    unnamed = steerline("controllers", "import", tmp_path / "lora", STEERLINE_HOME=str(tmp_path))
    assert "must be served" in error_line(unnamed)
    run("controllers", "import", tmp_path / "lora", "--model", tiny_models["gpt2"])

    specs = "tuned:controller=lora", "gedi:controller=g,label=sky", "gedi:controller=g@1,label=law"
    reply = run("generate", "The cat", "--max-tokens", 4, *(f"--method={spec}" for spec in specs))
    assert (reply["model"], reply["controllers"]) == (tiny_models["gpt2"], ["lora@1", "g@1"])
