"""Asking for metrics, their cache keys, and metrics from plug-ins."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from steerline.errors import SteerlineError
from steerline_evaluators.catalogue import Catalogue
from steerline_evaluators.config import ScorerModel, ScoringConfig
from steerline_evaluators.items import Item
from steerline_evaluators.measuring import cache_keys
from tests.evaluators.scoring import Scoring, plain

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/question_rate.py"
CATALOGUE = Catalogue(ScoringConfig())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("blue", "unknown metric 'blue' (did you mean bleu?)"),
        ("rougeL", "rougeL is a score of the metric rouge"),
        ("bleu:order=2", "bleu: unknown parameter 'order' (did you mean max_order?)"),
        ("bleu:max_order=0", "bleu: max_order should be greater than or equal to 1; got '0'"),
        ("bleu:tokenizer=ja", "bleu: tokenizer should be 'auto', '13a' or 'zh'; got 'ja'"),
        ("bleu:2", "write name:key=value"),
        ("bleu:max_order=2,max_order=3", "each key once"),
        ("topic", "topic: labels is required"),
        ("topic:labels=space", "topic: labels should be 2 to 64 different topics"),
        ("topic:labels=space,law,label=sport", "topic: unknown label 'sport'"),
        ("perplexity:model=/tmp", "unknown language model scorer '/tmp'"),
        ("perplexity:model=someone/model", "unknown language model scorer 'someone/model'"),
        ("perplexity:model=toxic-bert", "the language model scorers are: gpt2"),
    ],
)
def test_a_wrong_request_gets_one_clear_line(spec, message):
    with pytest.raises(SteerlineError) as raised:
        CATALOGUE.parse(spec)
    assert message in raised.value.message and "\n" not in raised.value.message
    assert raised.value.code.name == "INVALID_ARGUMENT"


def test_a_metric_is_made_again_from_its_name_and_parameters():
    metric = CATALOGUE.parse("Topic: labels=space, outer law, with-prompt=true")
    assert (metric.labels, metric.with_prompt) == (("space", "outer law"), True)
    again = CATALOGUE.create(metric.name, json.loads(json.dumps(metric.params)))
    assert again.signature == metric.signature


def test_an_operator_adds_scorers_and_picks_the_default():
    mine = ScorerModel(kind="language_model", path="/models/mine", revision="2")
    catalogue = Catalogue(ScoringConfig(scorers={"mine": mine}, default_scorers={"mauve": "mine"}))
    assert "|model:/models/mine|" in catalogue.parse("mauve").signature
    assert "|revision:2|" in catalogue.parse("mauve").signature
    [model, *_] = next(info for info in catalogue.describe() if info.name == "mauve").parameters
    assert model.default == "mine" and {"mine", "gpt2"} <= set(model.choices)
    with pytest.raises(SteerlineError, match="unknown token encoder scorer 'mine'"):
        Catalogue(ScoringConfig(scorers={"mine": mine}, default_scorers={"bertscore": "mine"}))


def test_a_cache_key_changes_with_what_the_metric_reads_and_with_nothing_else():
    item = Item(text="a", references=["b", "c"])
    others = [replace(item, text="x"), replace(item, references=["b c"])]
    same, also_same, *changed = cache_keys(
        plain.parse("bleu"), [item, replace(item, latency=1), *others]
    )
    changed += cache_keys(plain.parse("bleu:max_order=2"), [item])
    assert same == also_same and len({same, *changed}) == 4


def test_model_free_metrics_work_without_torch_and_store_the_same_in_any_process():
    script = """if True:
        import sys
        from tests.evaluators.scoring import Item, plain
        item = Item(text="a b c d", references=["a b"], required_words=["a"], latency=1)
        for spec in "bleu chrf rouge distinct repetition self_bleu length coverage cost".split():
            print(plain.records(spec, [item]), plain.summaries(spec, [item] * 4))
        print(plain.summaries("perplexity", ["今天天气很好"]))
        assert not {"torch", "transformers"} & sys.modules.keys()
    """
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) for _ in "12"
    )
    assert first == second


def test_a_metrics_row_in_the_manual_has_all_its_scores_parameters_and_scorers():
    manual = (ROOT / "docs/metrics.md").read_text("utf-8")
    described = [info for info in CATALOGUE.describe() if f"\n| `{info.name}` |" in manual]
    assert described
    for info in described:
        models = [name for each in info.parameters if each.name == "model" for name in each.choices]
        names = [*(each.name for each in (*info.scores, *info.parameters)), *models]
        assert [name for name in names if f"`{name}`" not in manual] == []
    assert EXAMPLE.read_text("utf-8") in (ROOT / "docs/extending.md").read_text("utf-8")


def test_a_plug_in_is_a_metric_like_any_other():
    scoring = Scoring(metric_plugins=[str(EXAMPLE)])
    found = scoring.summaries("questions", ["Why?", "好吗？", "No.", "Yes!"])["question_rate"]
    assert found.low < found.value == 0.5 < found.high
    assert scoring.values("questions:marks=!", ["Why?", "Yes!", "No."]) == {"question_rate": 1 / 3}


def edited(tmp_path, old, new):
    path = tmp_path / "edited.py"
    path.write_text(EXAMPLE.read_text("utf-8").replace(old, new), "utf-8")
    return Scoring(metric_plugins=[str(path)])


def test_editing_a_plug_in_changes_its_signature(tmp_path):
    before, after = (edited(tmp_path, "any(", new).parse("questions") for new in ("any(", "all("))
    assert before.signature != after.signature


@pytest.mark.parametrize(
    ("new", "value", "reason"),
    [
        ("[1 / len(item.text) + any(", 1, "1 left out: questions raised ZeroDivisionError"),
        ("[float('nan') + any(", None, "not a finite number"),
        ("[1, any(", None, "questions gave 2 values for 1 scores"),
    ],
)
def test_a_plug_ins_fault_on_a_text_becomes_a_reason(tmp_path, new, value, reason):
    found = edited(tmp_path, "[any(", new).summaries("questions", ["a", ""])["question_rate"]
    assert found.value == value and reason in found.reason


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"questions"', '"bleu"', "another metric is named bleu"),
        ('"question_rate"', '"rouge1"', "another metric has a score named rouge1"),
        ('name = "questions"', "", "it defines no Metric with a name"),
        (
            "    marks:",
            '    needs = ("title",)\n    marks:',
            "'title', which is no field of an Item",
        ),
        ("class Q", "clas Q", "SyntaxError"),
    ],
)
def test_a_faulty_plug_in_is_refused_with_its_fault(tmp_path, old, new, message):
    with pytest.raises(SteerlineError, match=f"cannot load the plug-in .*{message}"):
        edited(tmp_path, old, new)


def test_quotes_around_a_text_are_not_part_of_it():
    spec = 'topic:labels=["a","b"],label="a",template="About {}, mostly."'
    metric = Catalogue(ScoringConfig()).parse(spec)
    assert (metric.labels, metric.label, metric.template) == (("a", "b"), "a", "About {}, mostly.")


def test_a_folders_signature_follows_its_weights(tmp_path):
    def signature(last):
        tensors = {"body": np.ones(10_000), "head": np.full(2, last)}
        save_file(tensors, tmp_path / "model.safetensors")
        config = ScoringConfig(scorers={"own": {"kind": "classifier", "path": str(tmp_path)}})
        return Catalogue(config).parse("toxicity:model=own").signature

    assert signature(1.0) == signature(1.0) != signature(2.0)
