"""Trains the tagger and the writer that ship."""

import random
from argparse import ArgumentParser
from pathlib import Path

from benchmarks.controllers.data import Data
from benchmarks.queries import labelled
from benchmarks.queries.made_up import Titles
from benchmarks.queries.training import train, trainer_on
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.controllers import files
from steerline_evaluators.queries.entities import pattern_of
from steerline_workers.queries.pairs import writer_pair
from steerline_workers.training.loop import Trainer

SHIPPED = Path(files.__file__).with_name("shipped")
_WRITER_STEPS = 200
_TERMS = (
    "oa_mine: Apache-2.0. ae110k: Apache-2.0 as published in ExtractGPT. "
    "queryner: queries from ESCI, Apache-2.0; labels MIT."
)


def tagger_examples(data: Data) -> list[TrainingExample]:
    queries = labelled.queries(data, "train")
    amazon = [labelled.title(row, others="feature") for row in labelled.amazon_rows(data, "train")]
    express = [labelled.title(row, others="") for row in data.rows("ae110k/train")[::3]]
    titles = Titles(queries + amazon + express)
    held_out = labelled.queries(data, "dev")
    for each in held_out:
        each.validation = True
    return [*queries * 4, *amazon * 6, *express, *titles.around(queries), *held_out]


def writer_examples(data: Data, count: int) -> list[TrainingExample]:
    """Labelled titles' attributes in real queries' orders, and real queries for made-up titles."""
    dice, queries = random.Random(0), labelled.queries(data, "train")
    orders = [pattern_of(span.type for span in query.entities) for query in queries]
    rows = [(row, "feature") for row in labelled.amazon_rows(data, "train")]
    rows += [(row, "") for row in data.rows("ae110k/train")[::3]]
    real = [labelled.title(row, others=others) for row, others in rows]
    titles, pairs = Titles(queries + real), []
    for title in map(labelled.as_title, real):
        fitting = [o for o in dice.sample(orders, 100) if len(o) > 1 and title.arranged(o)]
        # No query has a flavour, and few have some other types.
        rare = tuple(dice.sample(title.types, min(len(title.types), dice.choice([2, 3]))))
        pairs += [(title, title.arranged(order)) for order in (*fitting[:1], rare)]
    for query in dice.sample(queries, len(queries) // 2):
        for title in map(labelled.as_title, titles.around([query])):
            pairs.append((title, title.project(query.text)))
    examples = [writer_pair(title, query, dice) for title, query in pairs if query]
    return dice.sample(examples, min(count, len(examples)))


def writer_trainer(data: Data, **settings) -> Trainer:
    training = Training(query_writer={"fresh": True}, steps=_WRITER_STEPS, **settings)
    return trainer_on(training, writer_examples(data, _WRITER_STEPS * 16 + 256))


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.queries.starter", description=__doc__)
    parser.add_argument("part", choices=["tagger", "writer"])
    parser.add_argument("data", type=Path, help="a folder with queryner, oa_mine and ae110k")
    parser.add_argument("--folder", type=Path, default=SHIPPED)
    options = parser.parse_args()
    data = Data(options.data)
    if options.part == "tagger":
        training = Training(tagger={}, rank=32, steps=1450, learning_rate=1.5e-3)
        trainer = trainer_on(training, tagger_examples(data))
    else:
        trainer = writer_trainer(data)
    card = trainer.card
    card.data.name, card.data.terms = "queryner, oa_mine, ae110k", _TERMS
    card.command = f"{parser.prog} {options.part} DATA"
    train(trainer, options.folder / f"query-{options.part}.safetensors")


if __name__ == "__main__":
    main()
