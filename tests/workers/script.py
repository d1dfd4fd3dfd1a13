"""A plug-in that makes a random model want to write some given tokens."""

from steerline_workers.plugins import Control, Stage, message

Script = message(
    "Script",
    """
    option (traits) = {name: "script" kind: METHOD_KIND_CONTROL summary: "Dictates tokens."};
    repeated int32 tokens = 1;
    """,
)


class Dictate(Control):
    params_type = Script
    stage = Stage.ADD

    def adjust(self, rows, scores):
        step = len(rows[0].tokens)
        if step < len(self.params.tokens):
            scores[:, self.params.tokens[step]] += 100
