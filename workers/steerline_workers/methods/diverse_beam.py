"""Diverse beam search (Vijayakumar et al. 2016), and the sibling penalty (Li et al. 2016)."""

from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.engine.rows import Candidate, Row
from steerline_workers.methods.beam import Beams, BeamSearch, distinct


class DiverseBeam(BeamSearch[methods_pb2.DiverseBeam]):
    params_type = methods_pb2.DiverseBeam

    @property
    def starting_rows(self) -> int:
        return self.params.groups or self.params.beams

    def prepare(self) -> None:
        params, groups = self.params, self.starting_rows
        if params.beams % groups:
            raise invalid(f"diverse_beam.groups: must divide beams ({params.beams}), got {groups}")
        if groups == 1 and params.HasField("diversity"):
            raise invalid("diverse_beam.diversity: has no effect with one group")
        if groups == params.beams and params.sibling_penalty:
            raise invalid(
                "diverse_beam.sibling_penalty: has no effect with one beam in each group; "
                f"set groups below beams ({params.beams})"
            )
        self._groups = [
            Beams(params.beams // groups, params.length_penalty, params.early_stopping)
            for _ in range(groups)
        ]

    def advance(self, rows: Sequence[Row], candidates: Sequence[Sequence[Candidate]]) -> list[Row]:
        options = self._options(rows, candidates)
        chosen: Counter[int] = Counter()

        def penalty(row: Row, token: int, rank: int) -> float:
            return self.params.diversity * chosen[token] + self.params.sibling_penalty * rank

        live: list[Row] = []
        for index, beams in enumerate(self._groups):
            live += beams.step([option for option in options if option[0].index == index], penalty)
            chosen.update(beams.last_tokens)
        return live

    def results(self, finished: Sequence[Row]) -> list[tuple[Row, float]]:
        """Every group's best comes before any group's second."""
        score = self._groups[0].final_score
        ranked = [
            row
            for tier in zip_longest(*(beams.finished for beams in self._groups))
            for row in sorted(filter(None, tier), key=score, reverse=True)
        ]
        best = sorted(distinct(ranked)[: self.request.n], key=score, reverse=True)
        return [(row, score(row)) for row in best]
