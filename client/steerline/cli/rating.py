"""`steerline rate`: a rater's queue in the terminal."""

import asyncio
import io
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import TypeVar

from grpc import StatusCode

from steerline.cli.gateways import Gateway
from steerline.cli.study_reports import judgement_in_words, material_entry, rubric
from steerline.cli.terminal import print_note, print_table, print_text
from steerline.errors import SteerlineError
from steerline.rating import AsyncRating, questions
from steerline.study_figures import SIMULATED
from steerline.v1.rating_pb2 import QUEUE_STATE_FINISHED, Assignment, Queue

T = TypeVar("T")

_HELP = "Type a point's value, or /skip [REASON], /flag REASON, /back, /next or /quit."
_RETRY_SECONDS = 2
_PLAIN = str.maketrans("０１２３４５６７８９／", "0123456789/")


async def rate(gateway: Gateway, study: str | None, language: str) -> None:
    async with gateway.connect("evaluator") as client:
        if study:
            await _Sitting(client.rating, await client.rating.get_queue(study), language).work()
            queues = [await client.rating.get_queue(study)]
        else:
            queues = await client.rating.list_queues()
    if not queues:
        print_note("You have not been invited to a study.")
        return
    rows = [[q.study, q.rated_count, q.skipped_count, q.remaining_count, _pace(q)] for q in queues]
    print_table([[""], ["study", "rated", "skipped", "remaining", "seconds an item"], *rows])


def _pace(queue: Queue) -> str:
    return f"{queue.median_seconds:.1f}" if queue.HasField("median_seconds") else "-"


class _Sitting:
    def __init__(self, rating: AsyncRating, queue: Queue, language: str) -> None:
        self._rating = rating
        self._queue = queue
        self._language = language
        self._last_number = queue.rated_count + queue.skipped_count

    async def work(self) -> None:
        queue = self._queue
        print_text(
            "\n".join(filter(None, [SIMULATED * queue.simulated, queue.instructions, _HELP]))
        )
        earlier = None
        while True:
            assignment = await _patiently(self._fetch, earlier)
            command = await (self._judge(assignment) if assignment else self._pause())
            if command == "/quit":
                return
            number = assignment.number if assignment else self._last_number + 1
            earlier = max(1, number - 1) if command == "/back" else None

    async def _fetch(self, number: int | None) -> Assignment | None:
        if number:
            return await self._rating.get_assignment(self._queue.study, number)
        reply = await self._rating.lease_items(self._queue.study)
        if reply.assignments:
            self._last_number = reply.assignments[0].number
            return reply.assignments[0]
        if reply.state == QUEUE_STATE_FINISHED:
            print_text("\nFinished: no item needs your rating.")
        else:
            time = f"{reply.retry_time.ToDatetime().replace(microsecond=0)} UTC"
            print_text(f"\nOthers hold the items that are left. One may be free at {time}.")
        return None

    async def _pause(self) -> str:
        """The last item can still be amended."""
        command = await _ask("/back, /next to look again, or Enter to quit")
        return (
            command if command == "/next" or (command == "/back" and self._last_number) else "/quit"
        )

    async def _judge(self, assignment: Assignment) -> str:
        """Returns the command that says where to go."""
        material = assignment.material
        titles = ["Text A", "Text B"] if len(material.texts) > 1 else ["Text"]
        print_text(f"\n── Item {assignment.number} ──\n{material_entry(material, titles)}")
        if assignment.revision:
            print_text(f"You said: {judgement_in_words(assignment.judgement)}. /next keeps that.")
        answers: dict[str, list[str]] = {}
        flag, command = assignment.judgement.flag, ""
        for criterion, side in questions(self._queue.criteria):
            if side != "b":
                print_text(f"\n{rubric(criterion, self._language)}")
            values = [point.value for point in criterion.points]
            while (line := await _ask(f"{criterion.name} {side.upper()}")).casefold() not in values:
                command, _, reason = line.partition(" ")
                if command in ("/back", "/next", "/quit"):
                    return command
                if command == "/skip":
                    await _patiently(self._submit, assignment, {}, reason or flag)
                    return "/next"
                if command == "/flag" and reason:
                    flag = reason
                else:
                    print_text(f"{_HELP} The values are {', '.join(values)}.")
            answers.setdefault(criterion.name, []).append(line)
        await _patiently(self._submit, assignment, answers, flag)
        return "/next"

    async def _submit(self, assignment: Assignment, given: dict[str, list[str]], flag: str) -> None:
        answers = {name: each if len(each) > 1 else each[0] for name, each in given.items()}
        study = self._queue.study
        await self._rating.submit_rating(study, assignment, answers, skip=not given, flag=flag)
        print_text("Saved.")


async def _patiently(call: Callable[..., Awaitable[T]], *arguments: object) -> T:
    """Every call of a rater is safe to repeat, so a lost connection loses no answer."""
    told = False
    while True:
        try:
            return await call(*arguments)
        except SteerlineError as error:
            if error.code != StatusCode.UNAVAILABLE:
                raise
            if not told:
                print_note(f"{error}. Trying again until it answers; Ctrl-C gives up.")
            told = True
        await asyncio.sleep(_RETRY_SECONDS)


async def _ask(prompt: str) -> str:
    """A line, with the full-width digits of a Chinese keyboard as plain ones."""
    print_text(f"{prompt.strip()}> ", end="")
    typed: Future[bytes] = Future()

    def read() -> None:
        with suppress(InvalidStateError):
            # Unbuffered, since Python cannot exit while a thread holds the buffer's lock.
            typed.set_result(io.FileIO(sys.stdin.fileno(), closefd=False).readline())

    # Not the loop's own threads, for which Ctrl-C would have to wait.
    threading.Thread(target=read, daemon=True).start()
    if not (line := await asyncio.wrap_future(typed)):
        return "/quit"
    return line.decode(sys.stdin.encoding, "replace").translate(_PLAIN).strip()
