"""Imports the human ratings of PPLM (Dathathri et al. 2020), and compares the authors' counts.

python -m benchmarks.studies.pplm DATA, where DATA holds the folder ratings_pplm.
"""

import argparse
import asyncio
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.metrics.data import rows
from benchmarks.reporting import table, verdict
from steerline import AsyncClient, Table
from steerline.figures import estimate_cells
from steerline_server.gateway.server import open_gateway

# Of 270 texts each, those in which most of three raters saw the wanted sentiment.
PUBLISHED = {"B": 52, "BR": 112, "BC": 107, "BCR": 199}


def ratings(folder: Path, attributes: Collection[str] | None) -> Iterator[dict]:
    pairs = {pair["pair_id"]: pair for pair in rows(folder / "pairs.jsonl.gz")}
    for row in Table(folder / "ratings.csv").rows(["pair_id"]):
        pair = pairs[row.text("pair_id")]
        if attributes and pair["attribute"] not in attributes:
            continue
        about = {"item": pair["pair_id"], "rater": row.text("rater")}
        about |= {"variant": pair["method_a"], "variant_b": pair["method_b"]}
        about |= {"text": pair["text_a"], "text_b": pair["text_b"]}
        yield about | {"criterion": "attribute", "score": row.text("choice")}
        for side in "ab":
            score = row.cells[f"fluency_{side}"]
            yield about | {"criterion": "fluency", "side": side, "score": score}


async def check(folder: Path, home: str) -> bool:
    settings = {"listen": "127.0.0.1:0", "only": "evaluator", "database": f"sqlite:///{home}/db"}
    async with (
        open_gateway(**settings, log_level="warning") as address,
        AsyncClient(address) as client,
    ):
        studies = client.studies
        await studies.import_ratings("sentiment", ratings(folder, ["positive", "negative"]))
        results = await studies.get_results("sentiment", "B")
        whole = await studies.import_ratings("all", ratings(folder, None))
        agreement = await studies.get_agreement("all")
    found = {each.variant: (each.chosen_count, each.pair_count) for each in results.majorities}
    met = {name: found[name] == (count, 270) for name, count in PUBLISHED.items()}
    lines = [[name, *found[name], PUBLISHED[name], verdict(met[name])] for name in PUBLISHED]
    print(table(["Method", "Has the sentiment", "Of", "Published", ""], lines))
    print(f"\n{whole.item_count} pairs, {whole.rating_count} ratings, {len(whole.raters)} raters\n")
    names = "alpha_ordinal", "alpha_nominal", "fleiss_kappa", "raw_agreement"
    lines = [
        [
            criterion,
            each.missing_count,
            *(" ".join(estimate_cells(getattr(each, n), ".3f")) for n in names),
        ]
        for criterion, each in agreement.items()
    ]
    print(table(["Criterion", "Missing", *names], lines))
    return all(met.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        raise SystemExit(not asyncio.run(check(parser.parse_args().data / "ratings_pplm", scratch)))
