"""Loads each scorer on first use, so that torch is imported only where a model runs."""

from steerline_evaluators.config import ScoringConfig


class Scorers:
    def __init__(self, config: ScoringConfig) -> None:
        self.config = config
