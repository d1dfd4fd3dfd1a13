"""Times each feature through each interface, on an input and on one ten times as large.

    python -m benchmarks.features [FEATURE ...] [--through INTERFACE ...] [--cpu]

Every input is made up afresh. Each feature has a new gateway and store, which have answered it once
before the clock starts; an embedded command starts its own. The cluster is that of `make cluster`,
called from Python.
"""

import csv
import os
import statistics
import subprocess
import uuid
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import product
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil

from benchmarks.cluster.stacks import start_whole_cluster
from benchmarks.features import measuring
from benchmarks.features.caller import through_client
from benchmarks.features.features import FEATURES, MODEL, Feature
from benchmarks.features.measuring import Cost
from benchmarks.features.trial import Trial
from benchmarks.features.views import wait_for
from benchmarks.reporting import machine, progress, table
from benchmarks.serving import start_command, start_server
from steerline import Client, Credentials
from steerline_dashboard.web import signing_in
from tests.dashboard.site import chromium

INTERFACES = "grpc", "python", "command", "embedded", "dashboard", "cluster"
START, STARTS = "start", 9
_GROWTH = 10

Found = Iterator[tuple[str, Cost]]
"""With its interface. The smaller size comes first."""


class Site(NamedTuple):
    client: Client
    process: psutil.Process
    variables: dict[str, str]
    """Those with which another process calls it."""


@contextmanager
def signed_in(address: str, process: psutil.Process) -> Iterator[Site]:
    with Client(address) as keyless:
        key = keyless.access.create_key("benchmark", "admin").secret
    with Client(address, Credentials(key)) as client:
        yield Site(client, process, {"STEERLINE_ADDRESS": address, "STEERLINE_API_KEY": key})


@contextmanager
def one_gateway(home: Path, model: str) -> Iterator[Site]:
    options = f"--home={home}", f"--model={model or MODEL}", *["--only=evaluator"] * (not model)
    with start_server(*options, stderr=subprocess.DEVNULL) as server, signed_in(*server) as site:
        yield site


def prepare(feature: Feature, size: int, client: Client, folder: Path) -> Trial:
    file = folder / f"{uuid.uuid4().hex}.csv"
    if feature.table:
        rows = feature.table(Random(), size)
        with file.open("w", newline="", encoding="utf-8") as lines:
            writer = csv.DictWriter(lines, first := next(rows))
            writer.writeheader()
            writer.writerow(first)
            writer.writerows(rows)
    stored = feature.stored(client, size) if feature.stored else ""
    return Trial(size, str(file), stored, file.stem)


def costs_at(site: Site, name: str, interfaces: Sequence[str], home: Path) -> Found:
    feature = FEATURES[name]
    trial_of = partial(prepare, feature, client=site.client, folder=home)
    through_client(feature, site.client, trial_of(feature.size))
    with _browsing(site) if "dashboard" in interfaces else nullcontext() as browsing:
        for size, interface in product((feature.size, feature.size * _GROWTH), interfaces):
            trial = trial_of(size)
            line = feature.command.format(**trial._asdict())
            if interface == "dashboard":
                page, dashboard = browsing
                page.goto("about:blank")
                visit = partial(feature.dashboard, page, trial)
                cost = measuring.measure(visit, dashboard, site.process)
            elif interface == "command":
                cost = measuring.of_command(line, site.process, **site.variables)
            elif interface == "embedded":
                with _suspended(site.process):
                    cost = measuring.of_command(line, None, STEERLINE_HOME=str(home))
            else:
                cost = measuring.of_caller(name, interface, trial, site.process, **site.variables)
            progress(f"{name}, {interface}, {size}: {cost}")
            yield interface, cost


@contextmanager
def _suspended(gateway: psutil.Process) -> Iterator[None]:
    """Or it would take the job of a command that shares its store."""
    gateway.suspend()
    try:
        yield
    finally:
        gateway.resume()


@contextmanager
def _browsing(site: Site):
    options = "--listen=127.0.0.1:0", f"--address={site.client.address}"
    with start_command("dashboard", *options) as (url, process), chromium() as browser:
        page = browser.new_page(base_url=url, viewport={"width": 1280, "height": 900})
        page.goto(signing_in.link(site.variables["STEERLINE_API_KEY"], "/runs"))
        wait_for(page, ".sl-heading")
        yield page, process


def starts(folder: Path) -> str:
    with one_gateway(folder, "") as site:
        ways = {
            "`steerline --help`": ("--help", {}),
            "`steerline jobs list`, with an address": ("jobs list --json", site.variables),
            "The same, embedded": ("jobs list --json", {"STEERLINE_HOME": str(folder)}),
        }
        rows = []
        for label, (line, variables) in ways.items():
            costs = [measuring.of_command(line, None, **variables) for _ in range(STARTS)]
            cost = Cost(*map(statistics.median, zip(*costs, strict=True)))
            rows.append([label, *(f"{s:.2f}" for s in cost[:2]), f"{cost.client_mb:.0f}"])
    return table([f"Median of {STARTS}", "Seconds", "CPU seconds", "MB"], rows)


def report(found: dict[str, dict[str, list[Cost]]], interfaces: Sequence[str], cpu: bool) -> str:
    def seconds(cost: Cost) -> str:
        value = cost.cpu_seconds if cpu else cost.seconds
        return f"{value:.{3 if value < 0.095 else 2 if value < 0.995 else 1}f}"

    def pair(costs: Sequence[Cost], figure) -> str:
        return " → ".join(map(figure, costs))

    times, memory = [], []
    ends = [(each, "client_mb") for each in interfaces if each not in ("grpc", "cluster")]
    ends += [(each, "server_mb") for each in interfaces if each in ("python", "cluster")]
    for name, costs in found.items():
        size = f"{FEATURES[name].size:,} {FEATURES[name].unit}"
        times.append([name, size, *(pair(costs[each], seconds) for each in interfaces)])
        memory.append([name])
        for each, end in ends:
            memory[-1].append(pair(costs[each], lambda c, e=end: f"{getattr(c, e):.0f}"))
    titles = (each + "'s server" * (end == "server_mb") for each, end in ends)
    return "\n\n".join(
        [
            table(["CPU seconds" if cpu else "Seconds", "The smaller input", *interfaces], times),
            table(["Peak MB", *titles], memory),
        ]
    )


def main(names: Sequence[str], interfaces: Sequence[str], cpu: bool) -> None:
    load, found = os.getloadavg()[0], {}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        if START in names:
            print(starts(scratch / START), end="\n\n")
        names = [name for name in names if name != START]
        if "cluster" in interfaces:
            models = dict.fromkeys([MODEL, *(FEATURES[name].model or MODEL for name in names)])
            started = stack.enter_context(start_whole_cluster(*(f"--model={m}" for m in models)))
            cluster = stack.enter_context(signed_in(*started))
        for name in names:
            (home := scratch / name).mkdir()
            absent = "cluster", *["dashboard"] * (not FEATURES[name].dashboard)
            costs = []
            if local := [each for each in interfaces if each not in absent]:
                with one_gateway(home, FEATURES[name].model) as site:
                    costs += costs_at(site, name, local, home)
            if "cluster" in interfaces:
                costs += costs_at(cluster, name, ["cluster"], home)
            found[name] = {each: [c for way, c in costs if way == each] for each in interfaces}
    print(f"{report(found, interfaces, cpu)}\n\n{machine()}; load average {load:.1f} at the start")


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    known = [START, *FEATURES]
    parser.add_argument("names", nargs="*", metavar="FEATURE", help=", ".join(known))
    parser.add_argument("--through", nargs="+", choices=INTERFACES, default=INTERFACES)
    parser.add_argument("--cpu", action="store_true", help="report CPU time, for a busy machine")
    options = parser.parse_args()
    for stranger in set(options.names).difference(known):
        parser.error(f"there is no feature {stranger}; choose from {', '.join(known)}")
    main(options.names or known, options.through, options.cpu)
