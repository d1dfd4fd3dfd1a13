"""Runs the reference packages in an environment of their own, made on first use."""

import json
import subprocess
from collections.abc import Sequence

from benchmarks.metrics.data import Output
from benchmarks.speed.launch import ROOT, peer_python
from steerline_evaluators.config import BUILT_IN_SCORERS

# Under transformers 5, bert-score loses RoBERTa's leading space, and its values are wrong.
PACKAGES = [
    "torch==2.13.0",
    "transformers==4.46.3",
    "bert-score==0.3.13",
    "rouge-score==0.1.2",
    "sacrebleu==2.6.0",
]


def run_peers(
    outputs: Sequence[Output], metrics: Sequence[str], encoder: str, language_model: str
) -> dict:
    python = peer_python("bert-score", PACKAGES)
    task = {
        "outputs": outputs,
        "metrics": metrics,
        "encoder": BUILT_IN_SCORERS[encoder].path,
        "layer": BUILT_IN_SCORERS[encoder].layer,
        "language_model": BUILT_IN_SCORERS[language_model].path,
    }
    command = [python, "-m", "benchmarks.metrics.peers"]
    run = subprocess.run(
        command, input=json.dumps(task), stdout=subprocess.PIPE, text=True, cwd=ROOT, check=True
    )
    return json.loads(run.stdout)
