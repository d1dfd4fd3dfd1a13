"""The models that a controller may be built on: only those that the operator has named."""

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import BaseModel
from steerline.wording import unknown
from steerline_evaluators.config import BUILT_IN_SCORERS
from steerline_server.gateway.backends import Backend
from steerline_workers.queries.defaults import BASES


class Bases:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def find(self, name: str) -> str:
        """What to load for a served model or a configured scorer. Unset, the default model."""
        name, known = name or self._backend.default_model, self._known()
        if name in known:
            return known[name]
        if name in known.values() or name in BASES.values():
            return name
        complaint = unknown("base model", name, known)
        raise invalid(f"model: must be served (--model) or be a configured scorer; {complaint}")

    def find_again(self, base: BaseModel) -> str:
        """For a card made elsewhere, where its base may have had another name."""
        models = self._backend.host.models
        if base.name not in self._known().values() and base.weights_digest:
            return self.find(
                next((m.name for m in models if m.weights_digest == base.weights_digest), base.name)
            )
        return self.find(base.name)

    def require_fit(self, name: str, base: BaseModel) -> None:
        """Only a served model's weights are known here."""
        for model in self._backend.host.models:
            if model.name == name and model.weights_digest not in ("", base.weights_digest):
                raise invalid(
                    f"the controller was trained on {base.name}, and {name} has other weights"
                )

    def _known(self) -> dict[str, str]:
        # With no engine running, the scorers still include the models that it would serve.
        scorers = BUILT_IN_SCORERS | self._backend.scorer.config.scorers
        served = {model.name: model.name for model in self._backend.host.models}
        return served | {name: each.path for name, each in scorers.items()} | served
