"""The commands that compare methods, as an analyst types them."""

import csv
import gzip
import json
import os
import pty
import signal
import subprocess

import psutil
import pytest

from tests.server.gateway import STEERLINE, environment, error_line, steerline, wait_until

TEXTS = ["=1+1", " @cmd", "-5 degrees", "天气\x1b[2J", 'a;"b"\nc', "007"]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Runs commands, with no server and no model, on a store that holds the run `first`."""
    folder = tmp_path_factory.mktemp("analyst")
    settings = {"STEERLINE_HOME": str(folder), "STEERLINE_MODELS": "/no/such/model"}

    def command(*arguments):
        return steerline(*arguments, **settings)

    rows = "".join(f"{n};Frage ä{n};a b c d;=cat\n" for n in range(30))
    (folder / "my set.csv").write_text(f"Title\n\nID;Question;Reference;kind\n{rows}", "cp1252")
    outputs = [{"id": n, "system": "odd", "text": TEXTS[n % 6]} for n in range(29)]
    outputs += [{"id": n, "system": "good", "text": "a b c " + "d" * (n % 3)} for n in range(30)]
    (folder / "outputs.jsonl").write_text("\n".join(map(json.dumps, outputs)))
    mapping = "--column=prompt=question", "--encoding=cp1252"
    command("prompts", "import", folder / "my set.csv", *mapping)
    command(
        "outputs", "import", folder / "outputs.jsonl", "--prompts=my-set", "--column=variant=system"
    )
    command("variants", "create", "slow")
    variants = "--variant=odd", "--variant=good"
    made = command("runs", "create", "first", "--prompts=my-set", *variants, "--metric=rouge")
    assert made.returncode == 0, made.stderr
    return command


def test_the_table_has_values_counts_and_verdicts(compared):
    shown = compared("runs", "show", "first")
    odd, good = (line.split() for line in shown.stdout.splitlines()[4:6])
    assert (odd[:3], odd[-3:]) == (["rouge1", "↑", "odd"], ["29", "1", "baseline"])
    assert (good[0], good[4:6], good[-1]) == ("good", ["30", "0"], "better")
    assert "odd on prompt 29: no output was imported" in shown.stderr
    results = json.loads(compared("runs", "show", "first", "--json").stdout)["results"]
    assert (results[1]["verdict"], results[1]["pairs"]) == ("better", 29)
    assert (
        list(map(json.loads, compared("export", "results", "first").stdout.splitlines())) == results
    )


def test_outputs_cannot_drive_the_terminal(compared):
    assert "odd  | 天气\\u001b[2J\n" in compared("runs", "outputs", "first").stdout


def test_csv_keeps_formulas_as_text_and_json_lines_is_exact(compared, tmp_path):
    compared("export", "outputs", "first", "-o", tmp_path / "o.csv")
    with (tmp_path / "o.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[:12:2]
    assert [row["text"] for row in rows] == [f"'{text}" for text in TEXTS[:3]] + TEXTS[3:]
    assert (rows[0]["prompt"], rows[0]["prompt.kind"]) == ("Frage ä0", "'=cat")
    compared("export", "outputs", "first", "-o", tmp_path / "o.jsonl.gz")
    with gzip.open(tmp_path / "o.jsonl.gz") as file:
        assert [json.loads(line)["text"] for line in file][:12:2] == TEXTS


def test_exported_prompts_import_as_the_same_set(compared, tmp_path):
    compared("export", "prompts", "my-set", "-o", tmp_path / "my-set.jsonl")
    assert (
        json.loads(compared("prompts", "import", tmp_path / "my-set.jsonl", "--json").stdout)[
            "prompts"
        ]
        == 30
    )


def test_score_says_when_it_pools_variants(compared, tmp_path):
    compared("export", "outputs", "first", "-o", tmp_path / "o.jsonl")
    result = compared("score", tmp_path / "o.jsonl", "--metric=length", "--json")
    assert json.loads(result.stdout)["length"]["n"] == 59
    assert "pool the file's 2 variants" in result.stderr


def test_the_table_says_that_references_have_one_fewer_to_match(compared):
    assert "one fewer" not in compared("runs", "show", "first").stdout
    assert "one fewer" in compared("runs", "create", "--from=first", "--variant=references").stdout


def test_an_export_never_harms_a_file_that_is_there(compared, tmp_path):
    (file := tmp_path / "mine.csv").write_text("mine")
    assert "--force" in error_line(compared("export", "runs", "-o", file))
    assert "unknown run" in error_line(compared("export", "outputs", "x", "-o", file, "--force"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_score_prints_the_same_embedded_and_through_a_gateway(compared, gateway, tmp_path):
    rows = [{"text": f"a b c d {n}", "references": [f"a b c d {n % 3}"]} for n in range(9)]
    (tmp_path / "o.jsonl").write_text("\n".join(map(json.dumps, rows)))
    arguments = "score", tmp_path / "o.jsonl", "--metric=bleu", "--metric=rouge", "--metric=cost"
    scores = json.loads(compared(*arguments, "--json").stdout)
    assert scores["rouge1"]["value"] == pytest.approx((3 + 6 * 0.8) / 9)
    assert scores["bleu"]["low"] < scores["bleu"]["value"] < scores["bleu"]["high"]
    assert (scores["latency"]["value"], bool(scores["latency"]["reason"])) == (None, True)
    screen, terminal = pty.openpty()
    try:
        command = [STEERLINE, *arguments, "--json", f"--address={gateway.address}"]
        output = subprocess.check_output(command, stderr=terminal, env=environment(TERM="xterm"))
        assert b"Scoring" in os.read(screen, 1 << 16)
    finally:
        os.close(screen)
        os.close(terminal)
    assert json.loads(output) == scores


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        ("runs show frist", "did you mean first?"),
        ("runs create first --from first", "another run is named"),
        ("runs create --prompts my-set --variant slow --metric blue", "did you mean bleu?"),
        ("runs create --prompts my-set --variant odd --no-wait", "needs --address"),
        ("prompts delete my-set", "used by the run first"),
        ("score /no/such.csv", "No such file"),
        ("generate Hi --variant odd", "not generated here"),
        ("variants create v --method beams", "did you mean beam?"),
        ("jobs cancel 99", "no job '99'"),
    ],
)
def test_a_mistake_is_one_line_before_any_model_loads(compared, arguments, phrase):
    assert phrase in error_line(compared(*arguments.split()))


def test_an_interrupted_embedded_run_is_resumed_and_its_outputs_can_be_made_again(
    tiny_models, tmp_path
):
    settings = {"STEERLINE_HOME": str(tmp_path)}

    def command(*arguments):
        return json.loads(steerline(*arguments, "--json", **settings).stdout)

    (tmp_path / "p.csv").write_text("prompt\n" + "Hi\n" * 600)
    command("prompts", "import", tmp_path / "p.csv")
    recipe = "--min-tokens=16", "--max-tokens=16"
    command("variants", "create", "v", f"--model={tiny_models['gpt2']}", *recipe)
    create = [STEERLINE, "runs", "create", "r", "--prompts=p", "--variant=v", "--metric=length"]
    slowly = environment(STEERLINE_JOB_REQUESTS="1", **settings)
    with psutil.Popen(create, env=slowly, stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: any(job["steps"][0]["done"] for job in command("jobs", "list")))
            children = process.children()
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.wait(), b"steerline jobs resume 1" in process.stderr.read()) == (130, True)
    assert not any(child.is_running() for child in children)
    assert "no process works on job 1" in error_line(steerline("jobs", "wait", 1, **settings))
    assert command("jobs", "resume", 1)["results"][0]["n"] == 600
    output = command("runs", "outputs", "r", "--limit=1")
    assert (
        command("generate", "Hi", "--variant=v", "--seed", output["seed"])["text"] == output["text"]
    )


def test_measure_reports_on_a_model_by_its_folder(tiny_models, tmp_path):
    (tmp_path / "held.csv").write_text("text\nThe cat sat on the mat\nThe dog ran to the park\n")
    result = steerline("measure", tmp_path / "held.csv", "--model", tiny_models["gpt2"], "--json")
    scores = json.loads(result.stdout)
    assert scores["lm_perplexity"]["value"] > 1
    assert tiny_models["gpt2"] in scores["isotropy"]["signature"]
