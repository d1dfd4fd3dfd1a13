"""The choices for a method's controller, and for that controller's labels."""

from typing import Any, NamedTuple

from steerline.v1.generation_pb2 import MethodInfo
from steerline.v1.methods_pb2 import names_controller, names_label
from steerline.validate import validate_pb2
from steerline_dashboard.ui.methods import Methods


class Offer(NamedTuple):
    choices: list[str]
    initial: str | list[str] | None
    scope: str = ""
    """Part of the widget's key, so that one controller's label is never left with another."""
    takes_any: bool = False


class Picker:
    """Goes through one form's fields in order, since labels follow from the controller."""

    def __init__(self, method: MethodInfo, values: dict[str, Any], methods: Methods) -> None:
        self._traits = method.traits
        self._values = values
        self._methods = methods
        self._chosen = ""
        self._has_changed = False

    def offer(self, field: Any) -> Offer | None:
        """None for a field that keeps its usual form."""
        options, initial = field.GetOptions().Extensions, self._values.get(field.name)
        if not (options[names_controller] or options[names_label]):
            return None
        if (known := self._methods.controllers) is None:
            return None
        if options[names_controller]:
            names = [name for name, each in known.items() if self._traits.name in each.methods]
            first = next(iter(names), None) if options[validate_pb2.field].required else None
            return Offer(names, initial or first) if names else None
        if not (chosen := known.get(self._chosen)):
            return Offer([], None if self._has_changed else initial, f"_{self._chosen}", True)
        labels = list(chosen.card.labels)
        first = next(iter(labels), None) if not field.is_repeated else None
        kept = None if self._has_changed else initial
        takes_any = chosen.card.training.gedi.topics and not self._traits.classifies
        return Offer(labels, kept or first, f"_{self._chosen}", takes_any)

    def note(self, field: Any, value: Any) -> None:
        """Takes what the visitor has put in a field."""
        if field.GetOptions().Extensions[names_controller]:
            self._chosen = value
            self._has_changed = value != self._values.get(field.name, value)
