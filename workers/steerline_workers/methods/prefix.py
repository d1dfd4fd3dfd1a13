"""Prefix-tuning (Li and Liang 2021) and contrastive prefixes (Qian et al. 2022)."""

from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import condition_of
from steerline_workers.engine.tracks import View
from steerline_workers.methods.trained import TrainedControl


class Prefix(TrainedControl[methods_pb2.Prefix]):
    params_type = methods_pb2.Prefix

    def condition(self, view: View) -> View:
        return self.controller.applied(view, condition_of(self.card, self.params.label))
