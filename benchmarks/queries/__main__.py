"""Prints one report. It first trains what that needs and `--home` lacks."""

from argparse import ArgumentParser
from pathlib import Path

from benchmarks import queries
from benchmarks.controllers.data import Data
from benchmarks.queries import arms, bases, bulk, control, images, tagging, tuning
from benchmarks.reporting import machine
from benchmarks.speed.launch import STORE


def main() -> None:
    reports = {
        "tagger": lambda: tagging.report(*given),
        "control": lambda: control.report(*given),
        "arms": lambda: arms.report(*given, options.items, options.model, unseen=False),
        "unseen": lambda: arms.report(*given, options.items, options.model, unseen=True),
        "tuning": lambda: tuning.report(*given[:2], options.items, options.model),
        "bases": lambda: bases.report(*given[:2], options.items),
        "bulk": lambda: bulk.report(*given, options.model),
        "images": lambda: images.report(options.home),
    }
    parser = ArgumentParser(prog="python -m benchmarks.queries", description=queries.__doc__)
    parser.add_argument("report", choices=reports)
    parser.add_argument("data", type=Path, help="a folder with home_depot and the other sets")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--items", type=int, default=400, help="how many of home_depot's titles")
    parser.add_argument("--model", help="another base for the shop's writer")
    parser.add_argument("--home", type=Path, default=STORE / "queries")
    options = parser.parse_args()
    given = Data(options.data), options.home, options.split
    print(f"{machine()}\n\n{reports[options.report]()}")


if __name__ == "__main__":
    main()
