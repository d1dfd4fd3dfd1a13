"""A tuned model, or an adapter on the request's model."""

from steerline.v1 import methods_pb2
from steerline_evaluators.controllers.labels import Condition
from steerline_workers.engine.tracks import View
from steerline_workers.methods.trained import TrainedControl


class Tuned(TrainedControl[methods_pb2.Tuned]):
    params_type = methods_pb2.Tuned

    def condition(self, view: View) -> View:
        return self.controller.applied(view, Condition())
