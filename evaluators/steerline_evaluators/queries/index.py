"""A snapshot of a catalogue: its search index, its clicked queries and its shoppers' patterns.

The controller's file holds a folder's files as tensors of bytes. They are unpacked beside it and
mapped into memory, so a large catalogue costs little to open.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import tantivy
from safetensors import safe_open
from tantivy import Occur, Query

from steerline.errors import invalid
from steerline_evaluators.controllers.files import read_card
from steerline_evaluators.queries.terms import ANALYZER, terms_of

FIRST_PAGE = 20
PATTERNS, IMAGES, IMAGE_CATEGORIES = "patterns.json", "images.faiss", "image-categories.json"

Scored = tuple[str, float]


class Results(NamedTuple):
    found: int
    has_item: bool
    """Whether the item is on the first page."""


class Clicked(NamedTuple):
    id: str
    queries: list[Scored]
    """By TF-IDF, the best first."""


def search_index(folder: Path) -> tantivy.Index:
    """`clicked` is the title again, for items with clicks, whose `number` is their image's."""
    schema = tantivy.SchemaBuilder()
    schema.add_text_field("id", stored=True, tokenizer_name="raw", index_option="basic")
    schema.add_text_field("title", stored=True, tokenizer_name="terms", index_option="freq")
    schema.add_text_field("clicked", tokenizer_name="terms", index_option="freq")
    schema.add_integer_field("number", indexed=True)
    schema.add_bytes_field("queries", stored=True)
    index = tantivy.Index(schema.build(), str(folder))
    index.register_tokenizer("terms", ANALYZER)
    return index


class CatalogueIndex:
    def __init__(self, file: Path) -> None:
        self.card = read_card(file)
        self.folder = _unpacked(file)
        index = search_index(self.folder)
        index.config_reader("manual")
        self._schema, self._searcher = index.schema, index.searcher()
        self.patterns: dict[str, dict[str, float]] = json.loads(
            (self.folder / PATTERNS).read_bytes()
        )
        """By category, and under "" for the whole shop: the share of each code."""

    def search(self, query: str, title: str) -> Results:
        """Every term is required, and results are ranked by BM25.

        The item is known by its title. If the snapshot lacks it, it counts, and ranks last.
        """
        if not (terms := set(terms_of(query))):
            return Results(0, False)
        found = self._searcher.search(self._matching("title", terms, Occur.Must), FIRST_PAGE)
        count, own = found.count, terms_of(title)  # type: ignore[attr-defined]
        if not terms.issubset(own):
            return Results(count, False)
        count += not self._has_title(own)
        return Results(count, count <= FIRST_PAGE or self._among(found.hits, own))

    def first_title(self, query: str) -> str:
        """That of the query's first result, or nothing."""
        matching = self._matching("title", set(terms_of(query)), Occur.Must)
        hits = self._searcher.search(matching, 1, count=False).hits
        return next((self._searcher.doc(address)["title"][0] for _, address in hits), "")

    def clicked(self, item_id: str) -> Clicked | None:
        return next(iter(self._clicked(Query.term_query(self._schema, "id", item_id), 1)), None)

    def numbered(self, number: int) -> Clicked:
        return self._clicked(Query.term_query(self._schema, "number", number), 1)[0]

    def alike(self, title: str, one_of: set[str], count: int) -> list[tuple[Clicked, float]]:
        """The clicked items nearest by BM25, with their scores. Each has one of those terms."""
        sets = filter(None, (set(terms_of(title)), one_of))
        query = Query.boolean_query(
            [(Occur.Must, self._matching("clicked", terms, Occur.Should)) for terms in sets]
        )
        hits = self._searcher.search(query, count, count=False).hits
        return [(self._read(address), score) for score, address in hits]

    def _has_title(self, terms: Sequence[str]) -> bool:
        query = self._matching("title", set(terms), Occur.Must)
        return self._among(self._searcher.search(query, FIRST_PAGE, count=False).hits, terms)

    def _among(
        self, hits: Sequence[tuple[float, tantivy.DocAddress]], terms: Sequence[str]
    ) -> bool:
        titles = (self._searcher.doc(address)["title"][0] for _, address in hits)
        return any(terms_of(title) == tuple(terms) for title in titles)

    def _matching(self, field: str, terms: set[str], occur: Occur) -> Query:
        each = (Query.term_query(self._schema, field, term, "freq") for term in sorted(terms))
        return Query.boolean_query([(occur, query) for query in each])

    def _clicked(self, query: Query, count: int) -> list[Clicked]:
        return [self._read(at) for _, at in self._searcher.search(query, count, count=False).hits]

    def _read(self, address: tantivy.DocAddress) -> Clicked:
        stored = self._searcher.doc(address)
        queries = json.loads(stored.get_first("queries") or "[]")
        return Clicked(stored["id"][0], [(text, score) for text, score in queries])


def _unpacked(file: Path) -> Path:
    """Several processes may unpack one file at once. The folder appears only when it is whole."""
    if not (folder := file.with_suffix(".model")).exists():
        with TemporaryDirectory(dir=file.parent) as scratch, safe_open(file, "numpy") as opened:
            (whole := Path(scratch, "whole")).mkdir()
            for name in opened.keys():  # noqa: SIM118
                if Path(name).name != name or name.startswith("."):
                    raise invalid("the index is damaged")
                opened.get_tensor(name).tofile(whole / name)
            with suppress(OSError):
                whole.rename(folder)
    return folder
