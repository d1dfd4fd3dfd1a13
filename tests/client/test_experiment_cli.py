import csv
import json
from datetime import datetime

import pytest

from steerline import SteerlineError, Table
from steerline.experiment_columns import read_events
from tests.server.gateway import error_line, steerline

HEADER = "user,arm,impressions,clicks"
LOG = """event_id,time,type,user,arm,impression_id,segment
1,2025-03-01T10:00:00Z,click,,,2,
2,2025-03-01T09:59:00Z,impression,ann,old,,tail
3,2025-03-02 23:30:00-05:00,impression,=bob,new,,
"""


def as_json(*arguments, **variables):
    result = steerline(*arguments, "--json", **variables)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture
def write(tmp_path):
    def write(*lines):
        (path := tmp_path / "table.csv").write_text("\n".join(lines), encoding="utf-8")
        return path

    return write


def test_analyze_needs_no_server_no_store_and_no_torch(write, tmp_path):
    rows = [f"{arm}{n},{arm},10,{n % 3 + (arm == 'B')}" for arm in "BA" for n in range(200)]
    arguments = "experiments", "analyze", write(HEADER, *rows), "--control", "A", "--json"
    result = steerline(*arguments, STEERLINE_HOME=f"{tmp_path}/home", PYTHONPROFILEIMPORTTIME="1")
    found = json.loads(result.stdout)
    assert (found["verdict"], found["srm_p"], found["days"]) == ("ship", 1, None)
    control, arm = found["arms"]["A"], found["arms"]["B"]
    assert (control["ctr"], control["lift"], arm["ctr"]) == (0.0995, None, 0.1995)
    assert 0 < arm["low"] < arm["lift"] == pytest.approx(200 / 199)
    assert arm["lift"] < arm["high"]
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert ("grpc" in imported, "torch" in imported) == (True, False)
    assert not (tmp_path / "home").exists()


def test_analyze_takes_weights_and_dates_and_prints_names_as_text(write, gateway):
    rows = [
        f"{n},{'B' if n % 10 else 'A'},9,{n % 7},2025-03-0{n % 3 + 1},\x1b[2J" for n in range(900)
    ]
    analyze = "experiments", "analyze", write(f"{HEADER},date,segment", *rows), "--control=A"
    there = {"STEERLINE_ADDRESS": gateway.address}
    text = steerline(*analyze, **there).stdout
    assert "Verdict: invalid. Sample-ratio mismatch" in text
    assert "Equal weights were assumed" in text
    text = steerline(*analyze, "--weight=A=10", "--weight=B=90", "--daily", **there).stdout
    assert "Verdict: too_early" in text
    assert ("2025-03-03" in text, "\\u001b[2J" in text, "\x1b" in text) == (True, True, False)
    assert "5% or as 0.05" in error_line(steerline(*analyze, "--min-lift=5", **there))


@pytest.mark.parametrize(
    ("rows", "phrase"),
    [
        (["1,A,3,1", "2,B,-3,0"], "line 3: impressions: must be from 0"),
        (["1,A,3,1", "2,B,3,"], "line 3: clicks is empty"),
        (["1,A,3,1", "2,B,3,0.5"], "line 3: clicks must be a whole number"),
        (["1,A,3,4", "2,B,3,0"], "line 2: clicks: the user '1' has 4 for 3"),
        (["1,A,3,1", ",B,3,0"], "line 3: user is empty"),
        (["1,A,3,1", "2,A,3,0"], "two or more"),
        (["1,A,3,1", "2,a,3,0"], "look like one name"),
        (["1,B,3,1", "2,C,3,0"], "control: unknown arm 'A'"),
        ([f"{n},{n},1,0" for n in range(33)], "line 34: arm: a table may have 32"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(client, write, rows, phrase):
    with pytest.raises(SteerlineError) as raised:
        client.experiments.analyze_counts(Table(write(HEADER, *rows)), {"control": "A"})
    assert phrase in raised.value.message


def test_only_the_columns_that_a_table_lacks_are_asked_for(client, write):
    table = Table(write("user_id,variant,impressions,clicks", "1,A,3,0"))
    with pytest.raises(SteerlineError, match="needs columns named user, arm, but found"):
        client.experiments.analyze_counts(table, {"control": "A"})


def test_a_stray_date_does_not_pass_for_a_week_in_silence(client, write):
    table = Table(write(f"{HEADER},date", "1,A,3,0,2025-03-01", "2,B,3,1,2025-03-11"))
    (warning,) = client.experiments.analyze_counts(table, {"control": "A"}).health.warnings
    assert warning.startswith("Only 2 of the 11 days have rows.")


def test_a_tables_orphan_clicks_and_mixed_users_are_set_aside(client, write):
    table = Table(write(HEADER, "1,A,3,0", "1,A,0,1", "2,B,0,2", "3,A,5,5", "3,B,1,0"))
    analysis = client.experiments.analyze_counts(table, {"control": "A"})
    assert (analysis.health.orphan_clicks, analysis.health.mixed_users) == (2, 1)
    assert [(arm.sums.impressions, arm.sums.clicks) for arm in analysis.arms] == [(3, 1), (0, 0)]


@pytest.mark.parametrize(
    "time",
    [
        *("2025-03-01T09:30:00Z", "2025/3/1 09:30", "2025-03-01 17:30:00+08:00", "1740821400"),
        *(1740821400000, datetime(2025, 3, 1, 9, 30)),
    ],
)
def test_a_log_may_spell_its_times_in_many_ways(time):
    row = {"event_id": 7, "time": time, "user": "u", "arm": "a", "clicked": "TRUE"}
    impression, click = read_events([row])
    assert (impression.time.seconds, impression.id, click.impression_id) == (1740821400, "7", "7")


def test_a_date_that_could_be_two_days_needs_its_format():
    rows = [{"event_id": "1", "time": "01/03/2025", "type": "click", "impression_id": "2"}]
    with pytest.raises(
        SteerlineError, match=r"line 1: time must have the year first.*--date-format"
    ):
        list(read_events(rows))
    (click,) = read_events(rows, "%d/%m/%Y")
    assert click.time.ToDatetime() == datetime(2025, 3, 1)


def test_an_experiment_from_launch_to_export(gateway, client, write, tmp_path):
    def run(*arguments):
        return as_json("experiments", *arguments, STEERLINE_ADDRESS=gateway.address)

    assert run("plan", "--ctr=3%", "--min-lift=5%", "--users-per-day=50000")["days"] == 17
    client.evaluator.create_variant("cli-arm", max_tokens=1)
    arms = "--external=old", "--arm=new=cli-arm", "--control=old", "--segment=tail"
    made = run("create", "cli", *arms, "--weight=old=1", "--weight=new=1e9", "--simulated")
    reply = as_json(
        "generate", "Hi", "--experiment=cli", "--user=u", f"--address={gateway.address}"
    )
    assert (reply["variant"], reply["assignment"]) == ("cli-arm", run("assign", "cli", "u"))

    bad = write(LOG + "4,2025-03-03,impression,cy,newer,,")
    failed = steerline("experiments", "import", "cli", bad, f"--address={gateway.address}")
    assert "line 5: arm: unknown arm 'newer'" in error_line(failed)
    assert run("import", "cli", write(LOG)) == {"stored": 3, "duplicates": 0}
    results = run("results", "cli")
    assert (results["simulated"], results["segments"]["tail"]["old"]["ctr"]) == (True, 1)
    assert [day["date"] for day in results["series"]] == ["2025-03-01", "2025-03-03"]

    run("export", "cli", "events", "-o", tmp_path / "events.jsonl")
    assert run("import", "cli", tmp_path / "events.jsonl") == {"stored": 0, "duplicates": 3}
    run("export", "cli", "-o", tmp_path / "sums.csv")
    sums = list(csv.DictReader((tmp_path / "sums.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["arm"], row["clicks"]) for row in sums[:2]] == [("new", "0"), ("old", "1")]

    assert [arm["on"] for arm in run("off", "cli", "new")["arms"]] == [False, True]
    changed = run("change", "cli", "--min-lift=2%")
    assert (changed["phase"], changed["min_lift"], changed["salt"]) == (2, 0.02, made["salt"])
    assert [arm["weight"] for arm in changed["arms"]] == [1e9, 1]
    old = write(LOG + "4,2025-03-03,impression,cy,new,,")
    noted = steerline("experiments", "import", "cli", old, f"--address={gateway.address}").stderr
    assert "1 impression(s) count in an earlier phase" in noted
    assert run("end", "cli", "--keep=new")["kept_arm"] == "new"
    assert run("delete", "cli", "--force") == {"deleted": "cli"}
