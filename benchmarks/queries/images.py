"""Item2Item2Query on drawn images, as no set has real ones. The titles say nothing."""

import io
import itertools
import random
from pathlib import Path

from PIL import Image, ImageDraw

from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.training import train
from benchmarks.reporting import table
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.queries_pb2 import QUERY_ARM_ITEM2ITEM2QUERY, CatalogueItem
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers.files import shipped
from steerline_workers.config import EngineConfig
from steerline_workers.queries.building import trainer_for
from steerline_workers.queries.defaults import STARTER_TAGGER
from steerline_workers.training.plan import completed

_COLOURS = ("red", "blue", "green", "black")
_BOXES = {
    "table": [(0, 25, 100, 35), (5, 35, 13, 80), (87, 35, 95, 80)],
    "chair": [(25, 0, 33, 100), (25, 52, 75, 60), (67, 60, 75, 100)],
    "shelf": [(15, 0, 20, 100), (80, 0, 85, 100), *((15, y, 85, y + 5) for y in (0, 32, 64, 95))],
    "lamp": [(30, 0, 70, 30), (48, 30, 52, 94), (35, 94, 65, 100)],
    "bottle": [(44, 0, 56, 35), (33, 35, 67, 100)],
}


def report(home: Path) -> str:
    dice, kinds = random.Random(0), list(itertools.product(_COLOURS, _BOXES))
    items = [
        CatalogueItem(
            id=str(at), title="Item", image=_drawn(*kind, dice), clicks=[{"query": " ".join(kind)}]
        )
        for at, kind in enumerate(kinds * 3)
    ]
    files = {"tagger": shipped()[STARTER_TAGGER], "index": home / "images.safetensors"}
    card = ControllerCard(training=completed(Training(query_index={})))
    train(trainer_for(card, items, files, EngineConfig()), files["index"])
    new = [CatalogueItem(title="Item", image=_drawn(*kind, dice)) for kind in kinds * 2]
    found = Pipeline(home).suggest(QUERY_ARM_ITEM2ITEM2QUERY, files, new, unfiltered=True)
    pairs = [
        (each.queries[0].text.split(), kind) for each, kind in zip(found, kinds * 2, strict=True)
    ]
    shares = [sum(words[at] == kind[at] for words, kind in pairs) / len(pairs) for at in (1, 0)]
    return table(
        ["Indexed", "Asked", "Right product", "Right colour"],
        [[len(items), len(new), *(f"{s:.0%}" for s in shares)]],
    )


def _drawn(colour: str, product: str, dice: random.Random) -> bytes:
    image = Image.new("RGB", (300, 300), "white")
    scales, corner = [dice.uniform(1.6, 2.2) for _ in "xy"], [dice.uniform(10, 70) for _ in "xy"]
    for box in _BOXES[product]:
        edges = [corner[at % 2] + scales[at % 2] * edge for at, edge in enumerate(box)]
        ImageDraw.Draw(image).rounded_rectangle(edges, dice.randint(0, 6), colour)
    image = image.rotate(dice.uniform(-8, 8), Image.Resampling.BICUBIC, fillcolor="white")
    image.save(content := io.BytesIO(), "JPEG")
    return content.getvalue()
