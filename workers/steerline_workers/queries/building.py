"""From a catalogue and its clicks to a trainer of the index, the writer or the value model."""

import random
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.queries_pb2 import CatalogueItem
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.queries.shelved import Shelved
from steerline_evaluators.queries.words import tidied
from steerline_evaluators.scorers.queries import Tagger
from steerline_workers.config import EngineConfig
from steerline_workers.engine.model.loading import find_device
from steerline_workers.queries.indexing import Indexer
from steerline_workers.queries.pairs import value_examples, worth, writer_pair
from steerline_workers.queries.titles import Title, read_titles
from steerline_workers.training.loop import Trainer
from steerline_workers.training.plan import first_card, kind_of

_TITLES_AT_ONCE = 128
_HELD_OUT = 256
# How often a small log is gone through, each time with other codes and rivals.
_MOST_ROUNDS = 8


def trainer_for(
    card: ControllerCard,
    items: Sequence[CatalogueItem],
    files: Mapping[str, Path],
    config: EngineConfig,
) -> Indexer | Trainer:
    """`card` has the settings, and `files` the tagger's."""
    device = find_device(config.device)
    scoring = ScoringConfig(scorer_device=str(device))
    tagger = Shelved(scoring).tagger(files["tagger"])
    training = card.training
    if kind_of(training) == "query_index":
        return Indexer(card, items, tagger, scoring)
    wanted = training.steps * training.batch_size + _HELD_OUT
    examples = list(islice(_examples(training, items, tagger), wanted))
    if len(examples) < 2:
        raise invalid("no clicked query shares most of its words with its item's title")
    card.MergeFrom(first_card(training, examples))
    return Trainer(card, examples, device)


def _examples(
    training: Training, items: Sequence[CatalogueItem], tagger: Tagger
) -> Iterator[TrainingExample]:
    """Only as many titles are tagged as the training will read."""
    dice = random.Random(training.seed)
    clicked = [item for item in items if any(map(worth, item.clicks))]
    dice.shuffle(clicked)
    titles: list[Title] = []
    # Whole items are held out, or validation would see its answers.
    held_out = min(len(clicked) // 10, _HELD_OUT // 2)
    for turn in range(_MOST_ROUNDS):
        for at in range(held_out if turn else 0, len(clicked)):
            if at == len(titles):
                items = clicked[at : at + _TITLES_AT_ONCE]
                titles += read_titles(tagger, (item.title for item in items))
            for example in _examples_of(kind_of(training), clicked[at], titles[at], dice):
                example.validation = at < held_out and training.steps * training.batch_size > 1024
                yield example


def _examples_of(
    kind: str, item: CatalogueItem, title: Title, dice: random.Random
) -> Iterator[TrainingExample]:
    if kind == "query_value":
        yield from value_examples(tidied(item.title), title, item.clicks, dice)
        return
    rows = [(title.project(row.query), worth(row)) for row in item.clicks]
    if rows := [(parts, weight) for parts, weight in rows if parts and weight]:
        queries, weights = zip(*rows, strict=True)
        for query in dice.choices(queries, weights, k=min(len(rows), 2)):
            yield writer_pair(title, query, dice)
