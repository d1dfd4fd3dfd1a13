"""Checks answers against a rubric, and turns a pair's sides round."""

from collections.abc import Iterable, Sequence

from steerline.errors import invalid
from steerline.rating import questions
from steerline.v1.rubrics_pb2 import (
    CRITERION_KIND_PREFERENCE,
    CRITERION_KIND_SCALE,
    Answer,
    Criterion,
    Judgement,
)
from steerline.wording import shown, unknown
from steerline_server.studies.rubrics import CHOICES, is_number, normal

OTHER_SIDE = {"a": "b", "b": "a"}


class Form:
    """The questions that each item of a study asks."""

    def __init__(self, criteria: Sequence[Criterion]) -> None:
        self._criteria = {criterion.name: criterion for criterion in criteria}
        self._places = {(c.name, side): at for at, (c, side) in enumerate(questions(criteria))}
        self._values = {
            c.name: [point.value for point in c.points]
            or list(CHOICES if c.kind == CRITERION_KIND_PREFERENCE else ())
            for c in criteria
        }

    def answer(self, name: str, side: str, value: str) -> Answer:
        """The answer as it is stored, if the rubric allows it."""
        if not (criterion := self._criteria.get(name)):
            raise invalid(unknown("rubric", name, self._criteria))
        if (name, side) not in self._places:
            rule = "takes no side" if (name, "") in self._places else "needs the side a or b"
            raise invalid(f"{name}: {rule}; got {shown(side)}")
        value, allowed = normal(value), self._values[name]
        if allowed and value not in allowed:
            raise invalid(f"{name}: must be one of {', '.join(allowed)}; got {shown(value)}")
        if not allowed and criterion.kind == CRITERION_KIND_SCALE and not is_number(value):
            raise invalid(f"{name}: must be a number; got {shown(value)}")
        return Answer(criterion=name, side=side or None, value=value)

    def checked(self, answers: Iterable[Answer]) -> list[Answer]:
        return self.ordered(self.answer(a.criterion, a.side.lower(), a.value) for a in answers)

    def ordered(self, answers: Iterable[Answer]) -> list[Answer]:
        return sorted(answers, key=lambda answer: self._places[answer.criterion, answer.side])

    def judgement(self, given: Judgement) -> Judgement:
        """A rater's judgement, in the one form that makes a repeat equal to it."""
        answers = self.checked(given.answers)
        if given.skipped and answers:
            raise invalid("judgement: a skip has no answers")
        answered = [(answer.criterion, answer.side) for answer in answers]
        for question in () if given.skipped else self._places:
            if (count := answered.count(question)) != 1:
                raise invalid(f"{' '.join(question).strip()}: needs one answer; got {count}")
        return Judgement(answers=answers, skipped=given.skipped or None, flag=given.flag or None)

    def swapped(self, judgement: Judgement) -> Judgement:
        """The same judgement of the same texts in the other order."""
        turned = Judgement()
        turned.CopyFrom(judgement)
        for answer in turned.answers:
            if answer.side:
                answer.side = OTHER_SIDE[answer.side]
            else:
                answer.value = OTHER_SIDE.get(answer.value, answer.value)
        turned.answers.sort(key=lambda answer: self._places[answer.criterion, answer.side])
        return turned


def passes(judgement: Judgement, expected: Iterable[Answer]) -> bool:
    allowed: dict[tuple[str, str], set[str]] = {}
    for answer in expected:
        allowed.setdefault((answer.criterion, answer.side), set()).add(answer.value)
    return all(a.value in allowed.get((a.criterion, a.side), {a.value}) for a in judgement.answers)
