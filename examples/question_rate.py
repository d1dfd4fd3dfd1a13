"""A metric from outside the package: how often outputs ask questions."""

from pydantic import Field

from steerline_evaluators.plugins import Direction, Score, SummedMetric


class Questions(SummedMetric):
    """The share of outputs that ask a question."""

    name = "questions"
    scores = (Score("question_rate", Direction.NEITHER, lowest=0, highest=1),)

    marks: str = Field("?？", min_length=1, description="The characters that end a question.")

    def count(self, item):
        return [any(mark in item.text for mark in self.marks)]
