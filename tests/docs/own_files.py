"""Made-up tables, under the names that the manual gives to the reader's own."""

import csv
import json
from pathlib import Path

from tests import tiny_queries
from tests.server.controllers import ROWS
from tests.tiny_models import CHINESE, ENGLISH

LINES = ENGLISH.strip().splitlines() * 4
TABLES = {
    "reviews.jsonl": [
        {"text": row["text"], "label": "positive" if 2 * at < len(ROWS) else "negative"}
        for at, row in enumerate(ROWS)
    ],
    "dialogues.jsonl": [{"turns": line.split(" the ")} for line in LINES],
    "chinese.jsonl": [{"turns": CHINESE.split("。")}] * 8,
    "texts.jsonl": [{"text": line} for line in LINES],
    "summaries.jsonl": [{"source": line, "text": line[:30]} for line in LINES],
    "translations.jsonl": [{"text": line, "references": [line[4:]]} for line in LINES],
    "spans.jsonl": [
        {"title": f"{brand} mug", "entities": [{"type": "brand", "text": brand}]}
        for brand in tiny_queries.BRANDS * 4
    ],
    "ratings.csv": [
        {"item": item, "rater": rater, "score": 1 + (item + (rater == "ann")) % 5}
        for item in range(8)
        for rater in ("ann", "bob")
    ],
    "users.csv": [
        {"user": user, "arm": "AB"[user % 2], "impressions": 5, "clicks": user % 3}
        for user in range(40)
    ],
}


def write(folder: Path) -> None:
    for name, rows in TABLES.items():
        with (folder / name).open("w", encoding="utf-8") as file:
            if name.endswith(".csv"):
                csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
            else:
                file.writelines(json.dumps(row) + "\n" for row in rows)
