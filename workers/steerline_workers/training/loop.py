"""The one training loop."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from safetensors.torch import load, save
from torch import Tensor

from steerline.errors import unable
from steerline.v1.controllers_pb2 import ControllerCard
from steerline.v1.training_pb2 import TrainingExample
from steerline_evaluators.controllers.files import INSERTS
from steerline_workers.training.base import Base
from steerline_workers.training.data import Lesson, in_batches
from steerline_workers.training.kinds import (
    classifier,
    cocon,
    conditional,
    discriminators,
    latent,
    queries,
    summarising,
    tuning,
    turned,
)
from steerline_workers.training.kinds.learner import Learner
from steerline_workers.training.plan import kind_of
from steerline_workers.training.weights import DIVERGED, controller_file, require_finite, unfreeze

LEARNERS: dict[str, type[Learner]] = {
    "prefix": conditional.Conditional,
    "unsupervised_prefix": latent.Unsupervised,
    "aspect_prefix": latent.Aspects,
    "gedi": conditional.Conditional,
    "dexperts": conditional.Conditional,
    "ctrl": conditional.Conditional,
    "classifier": classifier.Classifier,
    "pplm": classifier.Discriminator,
    "likelihood": tuning.Likelihood,
    "simctg": tuning.Simctg,
    "unlikelihood": tuning.Unlikelihood,
    "itf": tuning.Itf,
    "ctrlsum": summarising.Ctrlsum,
    "gsum": summarising.Gsum,
    "cocon": cocon.Cocon,
    "backward": turned.Backward,
    "l2w": discriminators.L2w,
    "rewriter": turned.Rewriter,
    "tagger": queries.Tagging,
    "query_writer": queries.Writing,
    "query_value": queries.Valuing,
}
_CURVE_POINTS, _VALIDATIONS, _QUICK_LESSONS = 40, 4, 64
_WARM_UP_SHARE, _MOST_BAD_STEPS = 0.05, 10


class Trainer:
    """A step depends only on the seed, its number and the weights, so resuming changes nothing."""

    def __init__(
        self, card: ControllerCard, examples: Sequence[TrainingExample], device: torch.device
    ) -> None:
        self.card, self._training = card, card.training
        torch.manual_seed(self._training.seed)
        self._base = base = Base(card)
        learner = LEARNERS[kind_of(self._training)]
        self._course = learner.course_type(learner.examples(examples, self._training), base, card)
        unfreeze(base, self._training)
        self._learner = learner(base, card, self._course)
        self._course.require_readable()
        precision = "bf16" if _has_bfloat16(device) else "no"
        AcceleratorState._reset_state(reset_partial_state=True)
        self._accelerator = Accelerator(False, mixed_precision=precision, cpu=device.type == "cpu")
        if precision == "bf16":
            base.use_bfloat16()
        # Only now, so that a GPU never holds the frozen layers in float32.
        self._learner.to(device)
        self._trained = {n: p for n, p in self._learner.named_parameters() if p.requires_grad}
        by_share = defaultdict(list)
        for name, parameter in self._trained.items():
            by_share[_rate_share(name, parameter)].append(parameter)
        groups = [{"params": own, "share": share} for share, own in by_share.items()]
        self._optimizer = torch.optim.AdamW(groups, weight_decay=0, fused=True)
        self.done = 0

    def steps(self) -> Iterator[None]:
        """Pauses after each step. A checkpoint may be taken at a new point of the card's curve."""
        total, losses, bad = self._training.steps, [], 0
        batches = self._course.batches(self.done)
        while self.done < total:
            loss = self._step(next(batches))
            self.done += 1
            bad = 0 if math.isfinite(loss) else bad + 1
            if bad == min(_MOST_BAD_STEPS, total):
                raise unable(DIVERGED)
            losses += [] if bad else [loss]
            if losses and self._reaches(_CURVE_POINTS):
                point = self.card.curve.add(step=self.done, loss=sum(losses) / len(losses))
                losses.clear()
                if self._reaches(_VALIDATIONS):
                    point.validation.update(self._validate(self._course.held_out[:_QUICK_LESSONS]))
            yield

    def finish(self) -> bytes:
        """The controller's file."""
        self.card.validation.update(self._validate(self._course.held_out))
        return controller_file(self._base, self.card, self._learner.export())

    def checkpoint(self) -> bytes:
        tensors = dict(self._state())
        for name, parameter in self._trained.items():
            tensors |= {f"{name}/{key}": v for key, v in self._optimizer.state[parameter].items()}
        require_finite(tensors.values())
        curve = ControllerCard(curve=self.card.curve).SerializeToString()
        tensors["curve"] = torch.tensor(list(curve), dtype=torch.uint8)
        return save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})

    @torch.no_grad()
    def resume(self, checkpoint: bytes) -> None:
        tensors = load(checkpoint)
        self.card.MergeFromString(tensors.pop("curve").numpy().tobytes())
        self.done = self.card.curve[-1].step
        for name, tensor in self._state():
            tensor.copy_(tensors.pop(name))
        for key, tensor in tensors.items():
            name, _, part = key.partition("/")
            parameter = self._trained[name]
            self._optimizer.state[parameter][part] = tensor.to(parameter.device, copy=True)

    def _state(self) -> Iterator[tuple[str, Tensor]]:
        yield from self._trained.items()
        yield from (each for each in self._learner.named_buffers() if "running_" in each[0])

    def _reaches(self, parts: int) -> bool:
        """Whether the last step ended one of so many equal parts."""
        total = self._training.steps
        return self.done * parts // total > (self.done - 1) * parts // total

    def _step(self, batch: list[Lesson]) -> float:
        training = self._training
        random.seed(f"{training.seed} {self.done}")
        torch.manual_seed(random.getrandbits(63))
        rising = (self.done + 1) / max(_WARM_UP_SHARE * training.steps, 1)
        falling = (1 - self.done / training.steps) / (1 - _WARM_UP_SHARE)
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * training.learning_rate * min(rising, falling, 1)
        self._learner.train()
        # Dropout only slows what is mostly frozen, and so cannot overfit in a few passes.
        self._base.model.train(bool(training.config))
        with self._accelerator.autocast():
            loss = self._learner.loss(batch)
        self._optimizer.zero_grad()
        self._accelerator.backward(loss)
        if not self._accelerator.clip_grad_norm_(list(self._trained.values()), 1).isfinite():
            return math.nan
        self._optimizer.step()
        return float(loss.detach())

    @torch.no_grad()
    def _validate(self, lessons: Sequence[Lesson]) -> dict[str, float]:
        self._learner.eval()
        values: defaultdict[str, list[Tensor]] = defaultdict(list)
        for batch in in_batches(lessons, self._training.batch_size):
            with self._accelerator.autocast():
                for name, own in self._learner.measure(batch).items():
                    values[name].append(own.float())
        means = {name: torch.cat(parts).mean() for name, parts in values.items()}
        if "surprise" in means:
            means["perplexity"] = means.pop("surprise").exp()
        return {name: float(mean) for name, mean in means.items() if mean.isfinite()}


def _rate_share(name: str, parameter: Tensor) -> float:
    """An inserted layer's matrices are whole, so each moves in proportion to its size."""
    if not name.startswith(INSERTS) or parameter.dim() < 2:
        return 1
    return 4 * math.sqrt(max(float(parameter.detach().square().mean()), 1 / parameter[0].numel()))


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())
