"""A plug-in that slows a request down, so that tests can act while it runs."""

import time

from steerline_workers.plugins import Control, Stage, message


class Pause(Control):
    params_type = message(
        "Pause",
        """
        option (traits) = {name: "pause" kind: METHOD_KIND_CONTROL summary: "Waits at each step."};
        double seconds = 1 [(buf.validate.field).double = {gte: 0, lte: 1}];
        double unbounded = 2;
        """,
    )
    stage = Stage.ADD

    def adjust(self, rows, scores):
        time.sleep(self.params.seconds)
