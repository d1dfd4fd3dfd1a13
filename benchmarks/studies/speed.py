"""Times agreement, a study's reports and a rater's next item, on simulated ratings.

python -m benchmarks.studies.speed [--database URL], where URL is an empty PostgreSQL database.
"""

import argparse
import csv
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from benchmarks.reporting import machine, table
from benchmarks.serving import Server, start_server
from steerline import Client, Credentials
from steerline_evaluators.stats.agreement import agreement
from steerline_evaluators.stats.ratings import Ratings

RATINGS, RATERS, PROMPTS, VARIANTS = 100_000, 20, 25_000, 4


def simulated(points: int, items_in_a_prompt: int, count: int = RATINGS, seed: int = 0) -> Ratings:
    """Three raters an item, who see one quality through noise."""
    rng, order = np.random.default_rng(seed), np.arange(count)
    items = order // 3
    seen = rng.normal(size=count)[items] + rng.normal(0, 0.8, count)
    scores = np.clip(np.round((seen / 5 + 0.5) * (points - 1)), 0, points - 1) + 1
    return Ratings(items, order % RATERS, scores, items // items_in_a_prompt)


def timed(name: str, work: Callable[[], object], server: Server | None = None, repeats: int = 3):
    """The median of wall time, and of the processor time of every process that takes part."""

    def clocks() -> np.ndarray:
        spent = [
            resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        ]
        spent += [server.gateway.cpu_times()] if server else []
        return np.array([time.perf_counter(), sum(each[0] + each[1] for each in spent)])

    trials = []
    for _ in range(repeats):
        start = clocks()
        work()
        trials.append(clocks() - start)
    return [name, *(f"{seconds:.2f} s" for seconds in np.median(trials, axis=0))]


def agreement_rows(folder: Path) -> Iterator[list[str]]:
    for points, shared in (5, 1), (5, VARIANTS), (101, 1):
        ratings = simulated(points, shared)
        name = f"Agreement, {points} points, {shared} item(s) a prompt"
        yield timed(name, lambda ratings=ratings: agreement(ratings))
    ratings, file = simulated(5, 1), folder / "ratings.csv"
    with file.open("w", newline="") as lines:
        cells = zip(ratings.items, ratings.raters, ratings.scores.astype(int), strict=True)
        csv.writer(lines).writerows([("item", "rater", "score"), *cells])
    command = [Path(sys.executable).with_name("steerline"), "agreement", file, "--json"]
    yield timed("`steerline agreement`", lambda: subprocess.check_output(command))


def fill(admin: Client) -> None:
    evaluator, names = admin.evaluator, [f"v{number}" for number in range(VARIANTS)]
    evaluator.create_prompt_set("prompts", (f"Prompt {number}" for number in range(PROMPTS)))
    outputs = (
        {"id": number + 1, "variant": name, "text": "word " * (20 + number % 40)}
        for name in names
        for number in range(PROMPTS)
    )
    evaluator.import_outputs("prompts", outputs)
    evaluator.create_run("prompts", names, ["length", "repetition"], name="run")
    evaluator.wait_for_run("run")


def study_rows(admin: Client, server: Server) -> Iterator[list[str]]:
    studies, ratings = admin.studies, simulated(5, 1)
    rows = [
        {"item": item + 1, "rater": f"r{rater}", "criterion": "fluency", "score": score}
        for item, rater, score in zip(
            ratings.items.tolist(), ratings.raters.tolist(), ratings.scores.tolist(), strict=True
        )
    ]
    for name, work, repeats in [
        ("CreateStudy", lambda: studies.create("s", "run", "fluency", simulated=True), 1),
        ("ImportRatings", lambda: studies.import_ratings("s", rows, simulated=True), 1),
        ("GetStudy", lambda: studies.get("s"), 3),
        ("GetStudyAgreement", lambda: studies.get_agreement("s"), 3),
        ("GetStudyResults", lambda: studies.get_results("s"), 3),
    ]:
        yield timed(f"`{name}`", work, server, repeats)


def queue_rows(admin: Client, server: Server) -> Iterator[list[str]]:
    keys = [admin.studies.invite_rater("s", f"r{number}").secret for number in range(RATERS)]

    def work(key: str, items: int, pause: float) -> list[tuple[float, float]]:
        times, rng = [], np.random.default_rng(keys.index(key))
        with Client(server.address, Credentials(key)) as client:
            for _ in range(items):
                start = time.perf_counter()
                (item,) = client.rating.lease_items("s").assignments
                leased = time.perf_counter() - start
                time.sleep(rng.uniform(0, 2 * pause))
                start = time.perf_counter()
                client.rating.submit_rating("s", item, {"fluency": 3})
                times.append((leased, time.perf_counter() - start))
        return times[1:]

    for raters, items, pause in (1, 300, 0), (RATERS, 15, 1), (RATERS, 30, 0):
        spent = -sum(server.gateway.cpu_times()[:2])
        with ThreadPoolExecutor(raters) as pool:
            found = pool.map(work, keys[:raters], [items] * raters, [pause] * raters)
            times = np.vstack(list(found)) * 1000
        spent += sum(server.gateway.cpu_times()[:2])
        cells = ("{:.1f}, {:.1f}".format(*np.percentile(each, [50, 95])) for each in times.T)
        yield [f"{raters}, {pause} s an item", *cells, f"{spent / raters / items * 1000:.1f}"]


def main(database: str | None, folder: Path) -> None:
    print(f"{machine()}; load {psutil.getloadavg()[0]:.1f}\n")
    options = "--only=evaluator", f"--database={database or f'sqlite:///{folder}/db'}"
    with start_server(*options) as server:
        with Client(server.address) as first:
            key = first.access.create_key("benchmark", "admin").secret
        with Client(server.address, Credentials(key)) as admin:
            fill(admin)
            rows = [*agreement_rows(folder), *study_rows(admin, server)]
            print(table([f"{RATINGS:,} ratings", "Wall", "Processor"], rows), end="\n\n")
            header = "Raters", "Next item, ms: median, p95", "Submit", "Server's processor for both"
            print(table(header, queue_rows(admin, server)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().database, Path(scratch))
