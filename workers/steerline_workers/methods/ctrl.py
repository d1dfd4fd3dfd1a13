"""Control codes (Keskar et al. 2019). The paper's penalised sampling is `repetition_penalty`."""

from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import condition_of
from steerline_workers.engine.tracks import View
from steerline_workers.methods.trained import TrainedControl


class Ctrl(TrainedControl[methods_pb2.Ctrl]):
    params_type = methods_pb2.Ctrl

    def condition(self, view: View) -> View:
        return self.controller.applied(view, condition_of(self.card, self.params.label))
