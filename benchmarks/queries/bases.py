"""Bases for the writer, each trained as the starter is, on the dev splits."""

import time
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

from benchmarks.controllers.data import Data
from benchmarks.queries import control, labelled, starter
from benchmarks.queries.arms import Judge, firsts
from benchmarks.queries.pipeline import Pipeline
from benchmarks.queries.shop import Shop
from benchmarks.queries.training import train
from benchmarks.reporting import table
from steerline.v1.queries_pb2 import QUERY_ARM_GENERATED
from steerline_evaluators.controllers.files import read_card, shipped
from steerline_evaluators.queries.words import joined, query_words, tidied
from steerline_workers.queries.defaults import STARTER_TAGGER, STARTER_WRITER

_OTHER, _ITS_LEARNING_RATE = "google-t5/t5-small", 3e-3


def report(data: Data, home: Path, count: int) -> str:
    if not (other := home / f"starter-{Path(_OTHER).name}.safetensors").exists():
        train(starter.writer_trainer(data, model=_OTHER, learning_rate=_ITS_LEARNING_RATE), other)
    shop, pipeline = Shop(data, home), Pipeline(home)
    files = {"tagger": shipped()[STARTER_TAGGER], "index": shop.trained("query_index")}
    cases, asked = shop.cases("dev", count), list(control.cases(data, "dev"))
    judge, items = Judge(pipeline, files["index"], cases), [item for item, _ in cases]
    english = [each.row["title"] for each in asked] + [item.title for item in items]
    chinese = [each.text for each in labelled.chinese_titles(data, "dev")]
    rows = []
    for writer in (shipped()[STARTER_WRITER], other):
        coded = control.suggested(pipeline, asked, QUERY_ARM_GENERATED, writer)
        start = time.process_time()
        found = pipeline.suggest(QUERY_ARM_GENERATED, files | {"writer": writer}, items)
        speed, base = len(items) / (time.process_time() - start), read_card(writer).base.name
        exact = np.mean(control.distances(coded, asked) == 0)
        spelled = [_spelled(base, titles) for titles in (english, chinese)]
        rows.append(
            [base, f"{exact:.1%}", judge.figures(firsts(found))[-1], f"{speed:.1f}", *spelled]
        )
    header = [f"Types met ({len(asked)})", f"chrF ({len(items)})", "Items a CPU second"]
    return table(["Base", *header, "Spells English titles", "Chinese"], rows)


def _spelled(base: str, titles: list[str]) -> str:
    """The share of titles all of whose words it can write."""
    tokenizer = AutoTokenizer.from_pretrained(base)
    lines = tokenizer([joined(query_words(tidied(title))) for title in titles]).input_ids
    return f"{np.mean([tokenizer.unk_token_id not in line for line in lines]):.1%}"
