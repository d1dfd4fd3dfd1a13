"""What a training process and its host agree on, beyond their messages."""

from steerline.v1.trainer_pb2 import TrainerTask
from steerline_evaluators.controllers.shelf import shipped_by_digest


def files_sent(task: TrainerTask) -> list[str]:
    """The digests of the controllers that follow its input, in order. The others ship."""
    return sorted(set(task.files.values()).difference(shipped_by_digest()))
