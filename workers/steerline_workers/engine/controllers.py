"""Controllers as methods see them: checked against the models, and loaded on first use."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import torch
from pydantic import TypeAdapter
from safetensors import safe_open
from safetensors.torch import load_file
from torch import Tensor

from steerline.errors import invalid
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import Training
from steerline_evaluators.controllers import files
from steerline_evaluators.controllers.labels import Condition
from steerline_workers.engine.model.adapters import Adapter
from steerline_workers.engine.model.discriminators import KINDS, Discriminators
from steerline_workers.engine.model.inserts import Conditioner, GuidanceLayers, Inserts
from steerline_workers.engine.model.layers import speed_up
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.tracks import View
from steerline_workers.guidance.extracts import Archive

_TEXTS = TypeAdapter(list[str])


class Weights:
    """One file's, on the model that it was trained on."""

    def __init__(self, file: Path, find_model: Callable[["Weights"], Model]) -> None:
        self.file, self._find_model = file, find_model
        self.card = files.read_card(file)
        self.is_whole_model = self.card.training.tune == Training.TUNE_FULL
        self._discriminators: tuple[Discriminators, dict[str, float]] | None = None

    @property
    def model(self) -> Model:
        """Its base, or itself if it is a whole model."""
        return self._find_model(self)

    @cached_property
    def prefixes(self) -> Tensor:
        geometry, prefixes = self.model.cache.geometry, self._tensors()[files.PREFIXES]
        shape = 2, geometry.layers, geometry.key_heads, self.card.training.slots, geometry.head_size
        if prefixes.shape[1:] != shape:
            raise ValueError("its prefixes have another shape")
        return prefixes

    @cached_property
    def adapter(self) -> Adapter:
        return Adapter(self.model.family.body, self._tensors())

    @property
    def head(self) -> tuple[Tensor, Tensor]:
        return self._head_tensors[files.HEAD_WEIGHT], self._head_tensors[files.HEAD_BIAS]

    @cached_property
    def votes(self) -> Tensor:
        """[tokens, labels]. A classifier that is not PPLM's own has none, so they are 0."""
        shape = self.model.vocabulary.size, len(self.card.labels)
        none = torch.zeros(shape, device=self.model.device)
        votes = self._head_tensors.get(files.HEAD_VOTES, none)[: shape[0]]
        if votes.shape != shape:
            raise invalid("its votes do not match the model's tokens")
        return votes

    def discriminators(self, device: torch.device) -> tuple[Discriminators, dict[str, float]]:
        """With their weights. They need no model, so their base need not be served."""
        if not self._discriminators:
            tensors = load_file(self.file)
            found = Discriminators(tensors["vectors"].float(), tensors["closes"])
            found.load_state_dict(tensors)
            weights = dict(zip(KINDS, found.weights.tolist(), strict=True))
            self._discriminators = found.requires_grad_(False).to(device), weights
        return self._discriminators

    @cached_property
    def inserts(self) -> Inserts:
        model, training = self.model, self.card.training
        geometry, layers = model.cache.geometry, Inserts()
        size, heads = geometry.state_size, geometry.heads
        with torch.device("meta"):
            if model.has_encoder:
                layers = GuidanceLayers(size, heads, heads * geometry.head_size, geometry.layers)
            elif 0 < training.cocon.after <= geometry.layers:
                layers = Conditioner(size, heads, training.cocon.after)
        for path, layer in layers.loaded(self._tensors(files.INSERTS)).named_modules():
            vars(layer)["path"] = path
        speed_up(layers, model.precision)
        return layers

    @cached_property
    def archive(self) -> Archive:
        with safe_open(self.file, "numpy") as opened:
            return Archive(_TEXTS.validate_json(opened.get_tensor(files.SUMMARIES).tobytes()))

    @cached_property
    def _head_tensors(self) -> Mapping[str, Tensor]:
        return self._tensors("head.", torch.float32)

    def _tensors(self, prefix: str = "", dtype: torch.dtype | None = None) -> Mapping[str, Tensor]:
        device, dtype = self.model.device, dtype or self.model.cache.geometry.dtype
        stored = load_file(self.file).items()
        return {name: each.to(device, dtype) for name, each in stored if name.startswith(prefix)}


class Controller:
    """Some weights under the name by which a request knows them."""

    def __init__(self, name: str, weights: Weights) -> None:
        self.name, self.weights = name, weights
        self.card: ControllerCard = weights.card

    @property
    def inserts(self) -> Inserts:
        with self.fitting():
            return self.weights.inserts

    def require_base(self, model: Model) -> None:
        base = self.card.base
        if (base.weights_digest, base.tokenizer_digest) != model.identity:
            raise invalid(f"{self.name} was trained on {base.name}, and does not fit {model.name}")

    def require_tokens(self, model: Model) -> None:
        base = self.card.base
        if base.tokenizer_digest != model.identity.tokenizer:
            raise invalid(f"{self.name} has the tokens of {base.name}, and not of {model.name}")

    def discriminators(self, device: torch.device) -> tuple[Discriminators, dict[str, float]]:
        with self.fitting():
            return self.weights.discriminators(device)

    def applied(self, view: View, condition: Condition) -> View:
        """The view under one more controller."""
        if not self.weights.is_whole_model:
            self.require_base(view.model)
        elif view != View(view.model) or view.model.tuned_from:
            raise invalid(f"{self.name} is a whole model, so it cannot join another controller")
        return self._joined(view._replace(model=self.weights.model), condition)

    def alone(self) -> View:
        """On its own base, for one that has no labels."""
        return self._joined(View(self.weights.model), Condition())

    def as_guide(self, guided: View, condition: Condition | None) -> View:
        """With no condition, the model that the controller was trained on."""
        base, model = self.card.base, guided.model
        self.require_tokens(model)
        if model.has_encoder or base.encoder_decoder:
            self.require_base(model)
            if guided.adapters or guided.code:
                raise invalid(f"{self.name} cannot guide {model.name} under an adapter")
        if condition is None:
            return View(model if self.weights.is_whole_model else self.weights.model)
        return self._joined(View(self.weights.model), condition)

    def _joined(self, view: View, condition: Condition) -> View:
        with self.fitting():
            if condition.prefix is not None:
                view = view._replace(
                    prefixes=(*view.prefixes, self.weights.prefixes[condition.prefix])
                )
            if self.card.training.tune == Training.TUNE_LORA:
                view = view._replace(adapters=(*view.adapters, self.weights.adapter))
        if self.card.HasField("source_end"):
            view = view._replace(source_end=self.card.source_end)
        return view._replace(code=view.code + condition.code)

    @contextmanager
    def fitting(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except (ValueError, LookupError, RuntimeError) as error:
            reason = " ".join(str(error).split())
            raise invalid(f"{self.name} does not fit {self.card.base.name}: {reason}") from None
