"""Forbids a run of tokens that has appeared before."""

from steerline.v1 import methods_pb2
from steerline_workers.engine.edits import Edits
from steerline_workers.engine.rows import Row
from steerline_workers.methods.base import EditingControl, Stage


class NoRepeatNgram(EditingControl[methods_pb2.NoRepeatNgram]):
    params_type = methods_pb2.NoRepeatNgram
    stage = Stage.FILTER

    def prepare(self) -> None:
        self._prompt = tuple(self.request.prompt if self.params.include_prompt else ())

    def edit(self, row: Row, edits: Edits) -> None:
        tokens, lead = self._prompt + row.tokens, self.params.size - 1
        if not lead:
            edits.forbid(tokens)
        elif len(tokens) > lead:
            tail, last = tokens[-lead:], tokens[-1]
            # Few places follow the same last token, and only those need a closer look.
            ends = [end for end, token in enumerate(tokens[lead - 1 : -1], lead) if token == last]
            edits.forbid([tokens[end] for end in ends if tokens[end - lead : end] == tail])
