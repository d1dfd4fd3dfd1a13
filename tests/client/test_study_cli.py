"""The commands of keys and studies, as an analyst and a simulated rater type them."""

import csv
import json
import subprocess

import pytest

from steerline import Client, Table
from tests.evaluators.test_agreement import K1
from tests.server.evaluator import refused
from tests.server.gateway import STEERLINE, environment, error_line, serving, steerline

HEADER = "item,rater,criterion,score\n"


def test_agreement_needs_no_server_no_store_and_no_torch(tmp_path):
    rows = [
        f"{item};r{rater};fit;{score.strip('.')}\n{item};r{rater};same;3,0\n"
        for rater, scores in enumerate(K1.split())
        for item, score in enumerate(scores)
    ]
    (file := tmp_path / "k1.csv").write_text("Unit;Rater;Criterion;Score\n" + "".join(rows))
    variables = {"STEERLINE_HOME": f"{tmp_path}/home", "PYTHONPROFILEIMPORTTIME": "1"}
    result = steerline("agreement", file, "--column=item=unit", "--json", **variables)
    fit, same = json.loads(result.stdout).values()
    assert (
        fit["alpha_ordinal"]["low"] < fit["alpha_ordinal"]["value"] <= fit["alpha_ordinal"]["high"]
    )
    alphas = [fit[f"alpha_{level}"]["value"] for level in ("nominal", "ordinal", "interval")]
    assert alphas == pytest.approx([0.743421, 0.815388, 0.849107], abs=1e-6)
    assert (fit["missing"], fit["fleiss_excluded"]) == (7, 4)
    assert (same["fleiss_kappa"]["value"], same["histogram"]) == (None, {"3": 48})
    assert "all equal" in same["fleiss_kappa"]["reason"]
    imported = {line.split()[-1] for line in result.stderr.splitlines()}
    assert ("numpy" in imported, "torch" in imported) == (True, False)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("items", "remark"), [(2, "too few items"), (15, "reliable")])
def test_raters_are_called_reliable_only_on_enough_items(tmp_path, items, remark):
    rows = (f"{item},{rater},fit,{item % 5}\n" for item in range(items) for rater in "ab")
    (file := tmp_path / "r.csv").write_text(HEADER + "".join(rows))
    assert remark in steerline("agreement", file).stdout


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    home = f"--home={tmp_path_factory.mktemp('studies')}"
    with serving("--only=evaluator", home) as served, Client(served.address) as client:
        yield client.studies


@pytest.mark.parametrize(
    ("rows", "histogram"),
    [
        ("1,a,c,4\n1,b,c, 4.0\n1,c,c,４\n1,d,c,N/A\n1,e,c,None\n1,a,c,4\n", {"4": 3}),
        ("1,a,c,Yes\n1,b,c,yes \n1,c,c,none\n1,d,c,skip\n1,e,c,\n", {"none": 1, "yes": 2}),
        ("1,a,c,5 - Excellent\n1,b,c,4\n1,c,c,1（很差）\n1,d,c,5\n", {"1": 1, "4": 1, "5": 2}),
        ("1,a,c,1: yes\n1,b,c,1: no\n", {"1: no": 1, "1: yes": 1}),
        ("1,a,c,10\n1,b,c,9\n1,c,c,-0.5\n", {"-0.5": 1, "9": 1, "10": 1}),
    ],
)
def test_a_score_has_one_spelling_and_a_skip_is_no_value(studies, tmp_path, rows, histogram):
    (tmp_path / "r.csv").write_text(HEADER + rows, "utf-8")
    found = studies.measure_agreement(Table(tmp_path / "r.csv"))["c"]
    assert [(bar.score, bar.count) for bar in found.histogram] == list(histogram.items())


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ("1,ann,fit,5", "line 3: 'ann' gave the item '1' another fit on line 2"),
        ("2,ann,fit,good", "line 3: fit is 'good', but a number on line 2"),
        ("2,Ann,fit,4", "line 3: the rater 'Ann' is spelled 'ann' on line 2"),
        ("2,,fit,4", "line 3: rater is empty"),
        ("2,ann,,4", "line 3: the criterion is empty"),
        ("2,ann,fit", "line 3: the header has 4"),
    ],
)
def test_a_doubtful_row_is_refused_by_its_line(studies, tmp_path, row, phrase):
    (tmp_path / "r.csv").write_text(f"{HEADER}1,ann,fit,4\n{row}\n")
    with refused("INVALID_ARGUMENT", phrase):
        studies.measure_agreement(Table(tmp_path / "r.csv"))


@pytest.mark.parametrize(
    ("cells", "phrase"),
    [
        ([{"score": "A"}, {"score": "tie"}], "line 2: better of a pair must be one of a, b, both"),
        ([{"score": 1}, {"score": 2}], "line 1: better of a pair must be"),
        ([{"score": 4, "side": "a"}], "line 1: side needs a preference"),
    ],
)
def test_a_score_of_a_pair_is_not_credited_to_its_first_variant(studies, cells, phrase):
    pair = {"rater": "ann", "criterion": "better", "variant": "x", "variant_b": "y"}
    with refused("INVALID_ARGUMENT", phrase):
        studies.import_ratings("pairs", [pair | {"item": n} | c for n, c in enumerate(cells)])


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"rater": "bo", "variant": "beam"}, "the item '1' has another variant"),
        ({"item": 2, "variant": "Top"}, "the variant 'Top' is spelled 'top'"),
        ({"rater": "Ann"}, "the rater 'Ann' is spelled 'ann'"),
    ],
)
def test_a_row_must_fit_earlier_rows_and_earlier_imports(studies, change, phrase):
    row = {"item": 1, "rater": "ann", "score": 4, "variant": "top"}
    with refused("INVALID_ARGUMENT", phrase):
        studies.measure_agreement([row, row | change])
    name = studies.import_ratings("earlier", [row]).name
    with refused("INVALID_ARGUMENT", phrase):
        studies.import_ratings(name, [row | change])
    assert studies.import_ratings(name, [row]).rating_count == 1


def test_a_replaced_rating_in_an_exported_history_does_not_count(studies, tmp_path):
    rows = "1,ann,5,True\n1,ann,2,False\n1,bo,4,True\n1,bo,,False\n"
    (tmp_path / "r.csv").write_text(f"item,rater,score,replaced\n{rows}")
    found = studies.measure_agreement(Table(tmp_path / "r.csv"))["score"]
    assert ([bar.score for bar in found.histogram], found.missing_count) == (["2"], 1)


def test_two_scores_with_no_criterion_point_to_its_column(studies):
    rows = [{"item": 1, "rater": "ann", "dimension": f"d{n}", "score": n} for n in (3, 4)]
    with refused("INVALID_ARGUMENT", "or add a criterion column"):
        studies.measure_agreement(rows)


def test_a_study_goes_from_a_run_through_a_terminal_to_results_and_a_safe_export(tmp_path):
    def command(*arguments):
        return steerline(*arguments, STEERLINE_HOME=str(tmp_path))

    outputs = [{"id": 1, "variant": name, "text": "=1+1\x1b[2J"} for name in ("ours", "theirs")]
    with (
        serving("--only=evaluator", f"--home={tmp_path}") as served,
        Client(served.address) as client,
    ):
        client.evaluator.create_prompt_set("set", ["Sum"])
        client.evaluator.import_outputs("set", outputs)
        client.evaluator.create_run("set", ["ours", "theirs"], "length", name="first")
        client.evaluator.wait_for_run("first")
    command("studies", "create", "trial", "--run=first", "--criterion=fluency", "--simulated")
    key = command("studies", "invite", "trial", "ann").stdout
    assert "a rater's own key" in error_line(command("rate", "trial"))
    screen = subprocess.run(
        [STEERLINE, "rate", "trial", "--language=zh"],
        input="9\n４\n/skip junk\n/back\n/back\n2\n\n",
        env=environment(STEERLINE_HOME=str(tmp_path), STEERLINE_API_KEY=key, PYTHONUTF8="1"),
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    ).stdout
    for phrase in ("simulated", "不成句", "=1+1\\u001b[2J", "You said: fluency = 4", "Finished"):
        assert phrase in screen
    assert ("ours" in screen, "theirs" in screen) == (False, False)
    assert "2.000" in command("studies", "results", "trial").stdout
    command("studies", "export", "trial", "--history", "-o", file := tmp_path / "ratings.csv")
    rows = list(csv.DictReader(file.read_text("utf-8-sig").splitlines()))
    assert sorted((row["score"], row["replaced"], row["flag"]) for row in rows) == [
        ("", "False", "junk"),
        ("2", "False", ""),
        ("4", "True", ""),
    ]
    assert {row["text"][:2] for row in rows} == {"'="}
    assert "give --simulated" in error_line(command("studies", "import", "real", file))
