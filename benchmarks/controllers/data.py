"""Prompts and training rows from the public data sets, each a folder of JSON Lines files."""

import re
from itertools import islice
from pathlib import Path
from typing import Any

from steerline.tables import Table

Rows = list[dict[str, Any]]


class Data:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def rows(self, name: str) -> Rows:
        (file,) = self._folder.glob(f"{name}.jsonl*")
        return [dict(row.cells) for row in Table(file).rows(())]

    def prompts(self, name: str, **wanted: object) -> Rows:
        rows = self.rows(name)[1::2]
        return [{"prompt": row["prompt"]} for row in rows if wanted.items() <= row.items()]

    def paragraphs(self, split: str) -> list[str]:
        """WikiText's, with its tokenization undone."""
        lines = (
            line for row in self.rows(f"wikitext2/{split}") for line in row["text"].split("\n")
        )
        return [_untokenized(line) for line in lines if len(line.split()) >= 64]

    def wiki_texts(self) -> Rows:
        return [{"text": text} for text in self.paragraphs("dev")]

    def wiki_prompts(self) -> Rows:
        openings = (" ".join(text.split()[:24]) for text in self.paragraphs("test"))
        return [
            {"prompt": text} for text in islice((t for t in openings if "<" not in t), 0, None, 5)
        ]

    def e2e(self, split: str, column: str) -> Rows:
        rows = self.rows(f"e2e_nlg/{split}")
        return [{column: row["mr"], "references": row["references"]} for row in rows]

    def dialogue_prompts(self) -> Rows:
        turns = (row["turns"] for row in self.rows("lccc_sample/dev")[1::2])
        return [{"prompt": each[0], "references": [each[1]]} for each in turns]

    def polar(self) -> Rows:
        return [row for row in self.rows("sst/train") if row["label"] != "neutral"]

    def news(self) -> Rows:
        """The judge knows a tenth of the real Sci/Tech articles as science, and most as this."""
        rows = self.rows("ag_news/train")
        return [row | {"label": row["label"].replace("science", "technology")} for row in rows]

    def two_aspects(self) -> Rows:
        """No row has both labels."""
        sentiment = [{"text": row["text"], "sentiment": row["label"]} for row in self.polar()]
        news = self.news()[: len(sentiment)]
        return sentiment + [{"text": row["text"], "topic": row["label"]} for row in news]


def _untokenized(text: str) -> str:
    text = re.sub(r" @(.)@ ", r"\1", text).replace("( ", "(")
    return re.sub(r" ([.,;:)%]|'s\b)", r"\1", text)
