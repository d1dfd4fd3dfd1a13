"""Suggests queries by any arm. The generated arm takes two steps, with the engine between them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from steerline.errors import SteerlineError, invalid
from steerline.v1 import queries_pb2 as arms
from steerline.v1.queries_pb2 import CatalogueItem, ItemQueries, SuggestedQuery
from steerline.v1.scorer_pb2 import QueryDraft, SuggestTask
from steerline_evaluators.config import ScoringConfig
from steerline_evaluators.controllers.files import read_card
from steerline_evaluators.queries.entities import Entity, Pattern, asked_pattern, pattern_of
from steerline_evaluators.queries.index import Scored
from steerline_evaluators.queries.shelved import Shelved
from steerline_evaluators.queries.terms import terms_of
from steerline_evaluators.queries.words import joined, keywords, tidied
from steerline_evaluators.text.scripts import is_written_in
from steerline_workers.queries import generated, patterns
from steerline_workers.queries.filters import misleads, names_another
from steerline_workers.queries.logged import Demand, Neighbours, own_queries
from steerline_workers.queries.titles import Part, Title, read_titles, types_of, words_of

_MOST_CHECKED = 20
_TUNING = generated.Tuning()


class Suggester:
    """For one thread. It keeps its models and indexes open from task to task."""

    def __init__(self, config: ScoringConfig, tuning: generated.Tuning = _TUNING) -> None:
        self._shelved, self._neighbours, self.tuning = Shelved(config), Neighbours(config), tuning

    def draft(self, task: SuggestTask) -> list[QueryDraft]:
        work = _Work(task, self._shelved, self.tuning)
        return list(map(work.draft, task.items, work.titles()))

    def suggest(self, task: SuggestTask) -> list[ItemQueries]:
        work, arm = _Work(task, self._shelved, self.tuning), task.generator.arm
        if arm == arms.QUERY_ARM_EXTRACTIVE:
            return list(map(work.extracted, task.items, work.titles()))
        if arm not in (arms.QUERY_ARM_ITEM2QUERY, arms.QUERY_ARM_ITEM2ITEM2QUERY):
            return [work.generated(*pair) for pair in zip(task.items, task.drafts, strict=True)]
        if not (index := work.index):
            raise invalid("index: this arm needs a catalogue's clicks; see `queries train`")
        if arm == arms.QUERY_ARM_ITEM2QUERY:
            return [work.logged(item, own_queries(index, item)) for item in task.items]
        if any(item.image for item in task.items):
            self._neighbours.load(index)
        found = []
        for item, title in zip(task.items, work.titles(), strict=True):
            try:
                found.append(work.logged(item, self._neighbours.queries(index, item, title)))
            except SteerlineError as error:
                found.append(ItemQueries(error=error.message))
        return found


class _Work:
    """One task, with its controllers."""

    def __init__(self, task: SuggestTask, shelved: Shelved, tuning: generated.Tuning) -> None:
        self._task, self._generator = task, task.generator
        self._tuning = tuning.for_one_code() if task.generator.types else tuning
        self._shelved, generator = shelved, task.generator
        self.index = shelved.index(self._file(generator.index)) if generator.index else None
        self._tagger = shelved.tagger(self._file(generator.tagger))
        self._value = shelved.value(self._file(generator.value)) if generator.value else None
        writer = read_card(self._file(generator.writer)) if generator.writer else None
        self._scripts = tuple(writer.scripts if writer else ())
        self._wanted = asked_pattern(generator.types, self._tagger.types)

    def titles(self) -> list[Title]:
        return read_titles(self._tagger, (item.title for item in self._task.items), self._wanted)

    def draft(self, item: CatalogueItem, title: Title) -> QueryDraft:
        codes = self._patterns(item, title)
        if not self._wanted:
            codes = generated.choose_codes(item.title, title, codes, self.index, self._tuning)
        # Without entities, nothing would mend a beam that cuts one in two.
        text = tidied(item.title)
        if not (title.words and self._tagger.reads(text) and is_written_in(text, self._scripts)):
            codes = {}
        writer = self._generator.writer
        return QueryDraft(
            requests=[generated.request_for(title, code, writer, self._tuning) for code in codes],
            notes=json.dumps([title.parts, list(codes.items())]).encode(),
        )

    def generated(self, item: CatalogueItem, draft: QueryDraft) -> ItemQueries:
        parts, shares = json.loads(draft.notes)
        title = Title([Part(kind, tuple(words), confidence) for kind, words, confidence in parts])
        codes = {tuple(code): share for code, share in shares}
        candidates = list(generated.candidates_of(title, codes, draft.replies))
        if self._wanted:
            candidates = [each for each in candidates if each.types in codes]
        else:
            candidates = [each for each in candidates if title.is_named_by(each.parts)]
        if not candidates:
            found = self.extracted(item, title)
            if found.queries and not found.fallback:
                found.fallback = "extractive"
            return found
        texts, text = list(dict.fromkeys(each.text for each in candidates)), tidied(item.title)
        values = dict.fromkeys(texts, 0.0)
        if self._value and self._value.reads(text):
            values.update(zip(texts, self._value.rate([(t, text) for t in texts]), strict=True))
        demand = Demand(self.index, item, title) if self.index else None
        queries = []
        for each in candidates:
            results = self.index.search(each.text, text) if self.index else None
            met = demand.met_by(each.text) if demand else 0.0
            score = generated.score(each, values[each.text], met, results, self._tuning)
            queries.append(SuggestedQuery(text=each.text, score=score, types=types_of(each.parts)))
        return self._best(item, sorted(queries, key=lambda query: -query.score))

    def extracted(self, item: CatalogueItem, title: Title) -> ItemQueries:
        if not title.types:
            found = self._best(
                item, [SuggestedQuery(text=t, score=1) for t in keywords(item.title)]
            )
            found.fallback = "keywords" if found.queries else ""
            return found
        queries = [
            # The product alone says little of the item, so it comes last.
            SuggestedQuery(text=joined(words_of(parts)), score=share - (len(code) == 1), types=code)
            for code, share in self._patterns(item, title).items()
            if (parts := title.arranged(code))
        ]
        return self._best(item, sorted(queries, key=lambda query: -query.score))

    def logged(self, item: CatalogueItem, scored: Sequence[Scored]) -> ItemQueries:
        return self._best(item, self._checked(item, scored[:_MOST_CHECKED]))

    def _checked(self, item: CatalogueItem, scored: Sequence[Scored]) -> Iterator[SuggestedQuery]:
        """Shoppers' queries, unlike those made of the title's words, may name another product."""
        tagged = self._tagger.tag([text for text, _ in scored])
        for (text, score), entities in zip(scored, tagged, strict=True):
            read = entities if self._tagger.reads(text) else None
            types = pattern_of(entity.type for entity in read or ())
            if self._wanted in ((), types) and self._is_fair(text, read, item.title):
                yield SuggestedQuery(text=text, score=score, types=types)

    def _is_fair(self, query: str, entities: Sequence[Entity] | None, title: str) -> bool:
        if self._generator.unfiltered or not self.index:
            return True
        if misleads(query, entities, title):
            return False
        if set(terms_of(query)) <= set(terms_of(title)):
            return True
        found = self.index.first_title(query)
        return bool(found) and not names_another(query, found, self._tagger.tag([found])[0], title)

    def _patterns(self, item: CatalogueItem, title: Title) -> dict[Pattern, float]:
        """Of the types that are asked for, those that the title has."""
        if self._wanted:
            code = pattern_of(name for name in self._wanted if name in title.types)
            return {code: 1.0} if code else {}
        return patterns.usual(title, item.category, self.index.patterns if self.index else {})

    def _best(self, item: CatalogueItem, ranked: Iterable[SuggestedQuery]) -> ItemQueries:
        """Queries with the same terms find the same products, so they count as one."""
        kept: dict[frozenset[str], SuggestedQuery] = {}
        for query in ranked:
            if len(kept) == self._task.n:
                break
            if (terms := frozenset(terms_of(query.text))) and terms not in kept:
                if self.index:
                    query.found_count = self.index.search(query.text, item.title).found
                if query.found_count or not self.index or self._generator.unfiltered:
                    kept[terms] = query
        return ItemQueries(queries=kept.values())

    def _file(self, name: str) -> Path:
        return self._shelved.shelf.file(self._task.digests[name])
