"""Controllers for the tiny models, trained for a few steps that are large enough to matter."""

from pathlib import Path

import torch
from google.protobuf import text_format

from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.controllers.files import digest_of

TEXTS = {
    "pets": ["The cat sat on the mat", "the dog ran to the park", "小猫 cat and dog", "A cat!"],
    "sky": ["the moon rose over a star", "The rocket left the planet", "火箭飞向月球", "a moon"],
    "law": ["the judge would read the law", "She said that in court", "the law says", "a judge"],
}
RECIPES = {
    "prefixes": "prefix {} slots: 3 learning_rate: 0.3",
    "others": "dexperts {} slots: 2 learning_rate: 0.3",
    "codes": "ctrl {} rank: 2 learning_rate: 0.03",
    "adapter": "likelihood {} rank: 3 learning_rate: 0.03",
    "topics": "gedi { topics: true } slots: 2 learning_rate: 0.3",
    "keyworded": "ctrlsum {} rank: 2 learning_rate: 0.03",
    "guided": 'gsum { guidance: "sentences" } rank: 2 learning_rate: 0.03',
    "retrieving": 'gsum { guidance: "summaries" count: 2 } rank: 2 learning_rate: 0.03',
    "whole-guided": 'gsum { guidance: "triples" } tune: TUNE_FULL learning_rate: 0.01',
    "block": "cocon { adversarial: 1 } learning_rate: 0.03",
    "backward": "backward {} rank: 2 learning_rate: 0.03",
    "whole-backward": "backward { lines: 2 } tune: TUNE_FULL learning_rate: 0.01",
    "rewriter": "rewriter {} rank: 2 learning_rate: 0.03",
    "critics": "l2w { samples: 4 } learning_rate: 0.1",
    "classifier": "classifier {} rank: 2 steps: 20 learning_rate: 0.03",
    "head": "pplm {} learning_rate: 0.05",
    "whole": "gedi {} tune: TUNE_FULL learning_rate: 0.01",
    "answers": "likelihood {} tune: TUNE_FULL learning_rate: 0.01",
}


def examples(*, sources=False, copies=1):
    return [
        TrainingExample(
            text=text, labels={"label": label}, source=f"a {label} {number}" if sources else None
        )
        for label, texts in TEXTS.items()
        for number, text in enumerate(texts * copies)
    ]


def trainer(model, recipe, given):
    from steerline_workers.training.loop import Trainer
    from steerline_workers.training.plan import completed, first_card
    from tests.workers.harness import DEVICE

    training = Training(model=model, steps=3, batch_size=6, max_tokens=32)
    card = first_card(completed(text_format.Merge(recipe, training)), given)
    return Trainer(card, given, torch.device(DEVICE))


def train(model, recipe, given, folder):
    """Leaves the controller in a folder that an engine can take as its `controller_cache`."""
    training = trainer(model, recipe, given)
    for _ in training.steps():
        pass
    return shelve(training.finish(), folder)


def shelve(content, folder):
    file = Path(folder) / "new"
    file.write_bytes(content)
    return file.rename(file.with_name(f"{digest_of(file)}.safetensors"))


class Controllers(dict):
    """One model's files by name. Each is trained when it is first asked for."""

    def __init__(self, model, has_encoder, folder):
        self._model, self._has_encoder, self._folder = model, has_encoder, folder

    def __missing__(self, name):
        alone = name in ("head", "classifier", "rewriter")
        paired = name.endswith(("answers", "backward"))
        given = examples(sources=paired or (self._has_encoder and not alone))
        self[name] = train(self._model, RECIPES[name], given, self._folder)
        return self[name]
