"""The tagger's span F1 in English and Chinese, and the fallback for Chinese titles."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.controllers.data import Data
from benchmarks.queries import labelled
from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.training import train, trainer_on
from benchmarks.reporting import table
from steerline.v1.queries_pb2 import QUERY_ARM_EXTRACTIVE, CatalogueItem
from steerline.v1.training_pb2 import Training, TrainingExample
from steerline_evaluators.config import BUILT_IN_SCORERS
from steerline_evaluators.controllers.files import shipped
from steerline_evaluators.queries.shelved import Shelved
from steerline_workers.queries.defaults import STARTER_TAGGER


def report(data: Data, home: Path, split: str) -> str:
    starter, chinese = shipped()[STARTER_TAGGER], home / "chinese-tagger.safetensors"
    if not chinese.exists():
        base = BUILT_IN_SCORERS["minilm-multilingual"].path
        training = Training(tagger={}, model=base, steps=300, learning_rate=3e-3)
        train(trainer_on(training, labelled.chinese_titles(data, "train")), chinese)
    pipeline, titles = Pipeline(home), labelled.chinese_titles(data, split)
    sets = [
        ("queryner", starter, labelled.queries(data, split)),
        ("zh_product_ner", chinese, titles),
    ]
    scores = [[name, len(own), *_span_scores(pipeline, file, own)] for name, file, own in sets]
    named = [
        [label, _product_share(pipeline, file, titles)]
        for label, file in (("The fallback", starter), ("Extractive, with that tagger", chinese))
    ]
    return "\n\n".join(
        [
            table(["Set", "Texts", "Precision", "Recall", "Span F1"], scores),
            table(["Chinese titles' first query", "Names a labelled product"], named),
        ]
    )


def _span_scores(pipeline: Pipeline, file: Path, examples: Sequence[TrainingExample]) -> list[str]:
    tagged = Shelved(pipeline.config).tagger(file).tag([each.text for each in examples])
    found = {(at, *entity[:3]) for at, own in enumerate(tagged) for entity in own}
    true = {(at, s.type, s.start, s.end) for at, each in enumerate(examples) for s in each.entities}
    sizes = len(found), len(true), (len(found) + len(true)) / 2
    return [f"{len(found & true) / size:.3f}" for size in sizes]


def _product_share(pipeline: Pipeline, tagger: Path, examples: Sequence[TrainingExample]) -> str:
    products = {
        each.text: own
        for each in examples
        if (own := [each.text[s.start : s.end] for s in each.entities if s.type == "product"])
    }
    items = [CatalogueItem(title=title) for title in products]
    found = pipeline.suggest(QUERY_ARM_EXTRACTIVE, {"tagger": tagger}, items)
    texts = (each.queries[0].text.replace(" ", "") if each.queries else "" for each in found)
    pairs = zip(texts, products.values(), strict=True)
    return f"{sum(any(name in text for name in own) for text, own in pairs) / len(items):.1%}"
