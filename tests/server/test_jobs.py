"""Jobs under cancellation, failure, `kill -9` and a second process."""

from contextlib import contextmanager

import pytest

from steerline import Client, SteerlineError
from steerline.v1.jobs_pb2 import JOB_STATE_CANCELLED, JOB_STATE_WAITING
from tests.server.evaluator import outputs_of, progress, refused
from tests.server.gateway import ENDLESS, running, serving, wait_until, wait_until_idle

PROMPTS = [f"Row {number}" for number in range(96)]


@contextmanager
def connected(server):
    with server as served, Client(served.address) as client:
        yield served, client.evaluator


def start_slow_run(evaluator, name):
    evaluator.create_prompt_set(name, PROMPTS)
    evaluator.create_variant(name, methods=["pause:seconds=0.01"], min_tokens=2, max_tokens=2)
    return evaluator.create_run(name, [name], ["length"], name=name)


def start_gated_run(evaluator, name, folder):
    """Returns once the first chunk is saved, and the second is held in the scoring process."""
    (folder / "closed").touch()
    evaluator.create_prompt_set(name, ["p"] * 1500)
    texts = [f"gate{number}" if number > 1000 else f"text{number}" for number in range(1, 1501)]
    evaluator.import_outputs(name, [{"prompt": "p", "text": text} for text in texts], variant=name)
    run = evaluator.create_run(name, [name], [f"letters:folder={folder}"], name=name)
    wait_until(lambda: progress(evaluator.get_job(run.job.name))[1][0] == 1000)
    wait_until((folder / "arrived").exists)
    return run, sum(map(len, texts)) / len(texts)


def test_after_kill_9_generation_goes_on_with_nothing_lost_or_doubled(start_evaluator, database):
    with connected(start_evaluator(database)) as (served, evaluator):
        job = start_slow_run(evaluator, "a").job.name
        wait_until(lambda: progress(evaluator.get_job(job))[0][0])
        saved = [output for row in evaluator.list_run_rows("a") for output in row.outputs]
        served.process.kill()
    assert 0 < len(saved) < len(PROMPTS)
    with connected(start_evaluator(database)) as (_, evaluator):
        run = evaluator.wait_for_run("a")
        assert progress(run.job) == [(96, 96, 0), (96, 96, 0), (1, 1, 0)]
        # An output that was made again would have another latency.
        rows = evaluator.list_run_rows("a")
        latencies = {output.seed: output.latency for row in rows for output in row.outputs}
        assert all(latencies[output.seed] == output.latency for output in saved)
        evaluator.create_variant("b", min_tokens=2, max_tokens=2)
        evaluator.wait_for_run(evaluator.create_run("a", ["b"], ["length"], name="b").name)
        killed, calm = outputs_of(evaluator, "a"), outputs_of(evaluator, "b")
        assert [output[2:] for output in killed] == [output[2:] for output in calm]


def test_after_kill_9_only_unsaved_chunks_are_measured_again(start_evaluator, database, tmp_path):
    with connected(start_evaluator(database)) as (served, evaluator):
        _, mean = start_gated_run(evaluator, "a", tmp_path)
        served.child("scoring").kill()
        served.process.kill()
    (tmp_path / "closed").unlink()
    with connected(start_evaluator(database)) as (_, evaluator):
        run = evaluator.wait_for_run("a")
    assert (run.results[0].value, run.results[0].output_count) == (pytest.approx(mean), 1500)
    assert progress(run.job)[1] == (1500, 1500, 0)
    assert (tmp_path / "calls").stat().st_size < 2500


def test_a_process_that_lost_its_job_saves_nothing_more(start_evaluator, postgres, tmp_path):
    # On SQLite a frozen process may hold the one write lock, and then nothing changes hands.
    database = postgres.create_database()
    with connected(start_evaluator(database)) as (frozen, first):
        job = start_gated_run(first, "a", tmp_path)[0].job.name
        frozen.process.suspend()
        try:
            (tmp_path / "closed").unlink()
            with connected(start_evaluator(database)) as (_, second):
                done = second.wait_for_run("a")
        finally:
            frozen.process.resume()
        first.wait_for_run(first.create_run(base_run="a", metrics=["length"]).name)
        assert first.get_run("a") == done
        assert progress(first.get_job(job))[1] == (1500, 1500, 0)


def test_a_killed_scoring_process_is_replaced(evaluator_server, evaluator, fresh, tmp_path):
    run, mean = start_gated_run(evaluator, fresh(), tmp_path)
    scorer = evaluator_server.child("scoring")
    assert scorer.nice() > evaluator_server.process.nice() or scorer.nice() == 19
    scorer.kill()
    (tmp_path / "closed").unlink()
    assert evaluator.wait_for_run(run.name).results[0].value == pytest.approx(mean)


def test_a_failed_job_says_why_and_can_be_resumed(evaluator, fresh, tmp_path):
    (tmp_path / "broken").touch()
    prompts = evaluator.create_prompt_set(fresh(), [{"prompt": "p", "references": "four"}]).name
    run = evaluator.create_run(prompts, ["references"], [f"letters:folder={tmp_path}"])
    with refused("ABORTED", "the metric letters failed: ValueError: out of ink"):
        evaluator.wait_for_run(run.name)
    (tmp_path / "broken").unlink()
    assert not evaluator.resume_job(run.job.name).error
    assert evaluator.wait_for_run(run.name).results[0].value == 4


def test_a_cancelled_job_keeps_its_outputs_and_can_be_resumed(evaluator, fresh):
    run = start_slow_run(evaluator, fresh())
    wait_until(lambda: progress(evaluator.get_job(run.job.name))[0][0])
    cancelled = evaluator.cancel_job(run.job.name)
    with refused("CANCELLED", "was cancelled"):
        evaluator.wait_for_run(run.name)
    with refused("FAILED_PRECONDITION", "has outputs to write"):
        evaluator.create_run(base_run=run.name)
    assert len(outputs_of(evaluator, run.name)) == progress(cancelled)[0][0] < len(PROMPTS)
    evaluator.resume_job(run.job.name)
    done = evaluator.wait_for_run(run.name).job
    assert progress(done)[0] == (96, 96, 0)
    assert evaluator.cancel_job(done.name) == done


def test_jobs_leave_room_for_live_requests_and_another_process_can_cancel_them(
    start_evaluator, database, client
):
    with connected(start_evaluator(database, "--job-requests=3")) as (_, evaluator):
        evaluator.create_prompt_set("a", PROMPTS)
        evaluator.create_variant("a", **ENDLESS)
        jobs = [evaluator.create_run("a", ["a"]).job.name for _ in range(2)]
        wait_until(lambda: running(client) >= 3)
        assert client.generate("Hi", max_tokens=1).generated_tokens == 1
        assert (running(client), client.list_models()[0].load.waiting_requests) == (3, 0)
        with connected(serving("--only=evaluator", STEERLINE_DATABASE=database)) as (_, other):
            assert {other.cancel_job(job).state for job in jobs} == {JOB_STATE_CANCELLED}
            wait_until_idle(client)
            with refused("FAILED_PRECONDITION", "--generator"):
                other.resume_job(jobs[0])


def test_a_server_that_stops_hands_its_jobs_back_at_once(start_evaluator, database, client):
    with connected(start_evaluator(database, "--job-lease-seconds=3600")) as (_, evaluator):
        evaluator.create_prompt_set("a", ["Hi"])
        evaluator.create_variant("a", **ENDLESS)
        job = evaluator.create_run("a", ["a"]).job.name
        wait_until(lambda: running(client))
    wait_until_idle(client)
    with connected(serving("--only=evaluator", STEERLINE_DATABASE=database)) as (_, other):
        assert other.get_job(job).state == JOB_STATE_WAITING


def test_a_job_outlives_a_crash_of_postgresql(start_evaluator, postgres, tmp_path):
    with connected(start_evaluator(postgres.create_database())) as (_, evaluator):
        run, mean = start_gated_run(evaluator, "a", tmp_path)
        postgres.stop()
        try:
            (tmp_path / "closed").unlink()
            with pytest.raises(SteerlineError, match="cannot use the database") as raised:
                evaluator.get_run("a")
        finally:
            postgres.start()
        assert (raised.value.code.name, "secret" in raised.value.message) == ("UNAVAILABLE", False)
        run = evaluator.wait_for_run("a")
        assert (run.results[0].value, progress(run.job)[1][0]) == (pytest.approx(mean), 1500)


def test_beside_live_traffic_a_job_keeps_to_a_quarter_of_its_requests(client, fresh):
    evaluator, name = client.evaluator, fresh()
    evaluator.create_prompt_set(name, PROMPTS)
    evaluator.create_variant(name, **ENDLESS)
    client.generate("Hi", max_tokens=1)
    job = evaluator.create_run(name, [name]).job.name
    try:
        wait_until(lambda: running(client) >= 4)
        client.generate("Hi", max_tokens=1)
        assert running(client) == 4
    finally:
        evaluator.cancel_job(job)
    wait_until_idle(client)
