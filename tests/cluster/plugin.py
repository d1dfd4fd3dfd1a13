"""A plug-in through which tests see where a request runs, and make it slow, unsteady or fatal."""

import os
import signal
import time
from pathlib import Path

from steerline_workers.plugins import Control, Stage, message


class Probe(Control):
    params_type = message(
        "Probe",
        """
        option (traits) = {name: "probe" kind: METHOD_KIND_CONTROL summary: "Reports to a test."};
        // Gets the worker's process id at each start.
        string log = 1;
        // Steps are slow until this file exists.
        string gate = 2;
        // Whether each start writes another text.
        bool unsteady = 3;
        // "worker" or "engine".
        string kills = 4;
        """,
    )
    stage = Stage.ADD

    def prepare(self):
        if self.params.log:
            with Path(self.params.log).open("a") as log:
                print(os.getppid(), file=log)

    def adjust(self, rows, scores):
        if self.params.kills == "worker":
            os.kill(os.getppid(), signal.SIGKILL)
        if self.params.kills:
            os.kill(os.getpid(), signal.SIGKILL)
        if self.params.gate and not Path(self.params.gate).exists():
            time.sleep(0.25)
        if self.params.unsteady:
            scores[:, 70 + len(Path(self.params.log).read_text().split())] += 1000
