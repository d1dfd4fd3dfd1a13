"""CoCon (Chan et al. 2021). A text is cut in two, and its second part is its own content."""

import random
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import softplus

from steerline.errors import invalid
from steerline_evaluators.controllers.reading import Passage, padded, read
from steerline_evaluators.scorers.framing import Tokens
from steerline_workers.engine.model.inserts import Conditioner, Remembered, blocks_of, followed
from steerline_workers.training.data import Course
from steerline_workers.training.kinds.learner import Batch, Learner

_CUTS = 8, 12
# The losses beside the first see a part of each batch, as the output layer is most of the cost.
_NULL_ONE_IN, _CYCLE_ONE_IN = 4, 8
_DISCRIMINATOR_EVERY, _DISCRIMINATOR_WIDTH = 5, 64
_CALIBRATING, _AT_ONCE, _RIDGE = 256, 32, 0.1


class Content(NamedTuple):
    states: Tensor
    """[texts, places, size], from the blocks below the cut."""
    present: Tensor


class _ReachedCut(Exception):
    pass


class Cocon(Learner):
    running_steps: Tensor

    def prepare(self, course: Course) -> None:
        base, config = self.base, self.model.config
        if base.encoder.end is None:
            raise invalid(f"{self.card.training.model} has no end mark with which to open content")
        self.card.content_start = base.encoder.end
        blocks = blocks_of(self.model.base_model)
        after = self.params.after = self.params.after or max(len(blocks) // 3, 1)
        if after > len(blocks):
            raise invalid(f"cocon.after: must be at most {len(blocks)} here, got {after}")
        self._below = blocks[:after]
        self.inserts = Conditioner(config.hidden_size, config.num_attention_heads, after)
        self.discriminator = None
        if self.params.adversarial:
            self.discriminator = _Discriminator(config.hidden_size)
        self.register_buffer("running_steps", torch.zeros((), dtype=torch.long))
        sample = random.Random(0).sample(course.lessons, min(len(course.lessons), _CALIBRATING))
        self._start_as_bag([each.passage.text for each in sample])

    def loss(self, batch: Batch) -> Tensor:
        params, passages = self.params, _cut(batch, random.randint(*_CUTS))
        self.running_steps += 1
        content = self.content([each.text for each in passages])
        loss = self.surprise(passages, content, params.masked).mean()
        if params.null:
            loss = loss + params.null * self.surprise(passages[::_NULL_ONE_IN], None).mean()
        is_late = self.running_steps > (1 - params.late_share) * self.card.training.steps
        if is_late and (params.cycle or params.adversarial):
            few = slice(None, None, _CYCLE_ONE_IN)
            others = [each.context for each in [*passages[1:], passages[0]][few]]
            own = Content(*(part[few] for part in content))
            written = Content(self._lower(self.write(others, own)), own.present)
            if params.cycle:
                loss = loss + params.cycle * self.surprise(passages[few], written).mean()
            if params.adversarial:
                loss = loss + params.adversarial * self._contest(own, written)
        return loss

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        passages = _cut(batch, sum(_CUTS) // 2)
        content = self.content([each.text for each in passages])
        return {"surprise": self.surprise(passages, content), "null": self.surprise(passages, None)}

    def export(self) -> dict[str, Tensor]:
        return self.inserts.export()

    def content(self, texts: Sequence[Tokens]) -> Content:
        tokens, present = padded(texts, self.model.device)
        return Content(self._lower(self.model.get_input_embeddings()(tokens)), present)

    def surprise(
        self, passages: Sequence[Passage], content: Content | None, masked: float = 0
    ) -> Tensor:
        """Of passages whose contexts are equally long."""
        start = len(passages[0].context) - 1
        with self._at_cut(partial(self._conditioned, start, content, masked)):
            return read(self.model, passages).surprise

    def write(self, prompts: Sequence[Sequence[int]], content: Content) -> Tensor:
        """The embeddings of soft continuations. No gradient passes from one step to the next."""
        embed, start = self.model.get_input_embeddings(), len(prompts[0]) - 1
        inputs, below, cache = [embed(torch.tensor(prompts, device=self.model.device))], [], None

        def newest(states: Tensor) -> Tensor:
            below.append(states)
            return self._conditioned(start, content, 0, torch.cat(below, 1))[:, -states.shape[1] :]

        # Finding the inputs first leaves one pass to differentiate, in place of one for each step.
        with torch.no_grad(), self._at_cut(newest):
            for _ in range(content.present.shape[1] - 1):
                output = self.model(inputs_embeds=inputs[-1], cache=cache, use_cache=True)
                inputs.append(output.logits[:, -1:].float().softmax(2) @ embed.weight)
                cache = output.cache
        with self._at_cut(partial(self._conditioned, start, content, 0)):
            logits = self.model(inputs_embeds=torch.cat(inputs, 1), use_cache=False).logits
        written: Tensor = logits[:, start:].float().softmax(2) @ embed.weight
        return written.float()

    def _conditioned(
        self, start: int, content: Content | None, masked: float, states: Tensor
    ) -> Tensor:
        """The states, changed from the place `start` on."""
        block, (lines, length, _) = self.inserts.block, states.shape
        memory, places = block.remember(states), torch.arange(length, device=states.device)
        seen = (places <= places[start:, None]).expand(lines, -1, -1)
        if content:
            remembered = self.inserts.remember_content(content.states)
            memory = Remembered(*(torch.cat(p, 1) for p in zip(remembered, memory, strict=True)))
            barred = torch.eye(length - start, content.present.shape[1], device=states.device) * (
                torch.rand(lines, length - start, 1, device=states.device) < masked
            )
            seen = torch.cat((content.present[:, None] & (barred == 0), seen), 2)
        changed = block(states[:, start:], partial(memory.attend, seen[:, None]))
        return torch.cat((states[:, :start], changed), 1)

    def _lower(self, embeddings: Tensor) -> Tensor:
        """After an end mark, as a model's first state is huge and says little of its token."""
        mark = self.model.get_input_embeddings().weight[self.card.content_start]
        opened, found = torch.cat((mark.expand(len(embeddings), 1, -1), embeddings), 1), []

        def stop(states: Tensor) -> Tensor:
            found.append(states[:, 1:])
            raise _ReachedCut

        with suppress(_ReachedCut), self._at_cut(stop):
            self.model.base_model(inputs_embeds=opened, use_cache=False)
        return found[0]

    def _at_cut(self, change: Callable[[Tensor], Tensor]) -> AbstractContextManager[None]:
        return followed([(self._below[-1], change)])

    def _contest(self, real: Content, written: Content) -> Tensor:
        """The block's adversarial loss, and at every fifth step the discriminator's."""
        assert self.discriminator
        fake, genuine = (self.inserts.block.standard(each.states) for each in (written, real))
        fixed = {name: each.detach() for name, each in self.discriminator.named_parameters()}
        loss = -softplus(functional_call(self.discriminator, fixed, (fake, real.present))).mean()
        if (self.running_steps - 1) % _DISCRIMINATOR_EVERY == 0:
            for states, sign in ((genuine, -1), (fake.detach(), 1)):
                loss = loss + softplus(sign * self.discriminator(states, real.present)).mean()
        return loss

    @torch.no_grad()
    def _start_as_bag(self, texts: Sequence[Tokens]) -> None:
        """Fits a content token's value to its output embedding, so that attending favours it.

        From a random start, finding that map takes far more text than a CPU can read.
        """
        block, table = self.inserts.block, self.model.get_output_embeddings().weight
        parts = (self.content(texts[at : at + _AT_ONCE]) for at in range(0, len(texts), _AT_ONCE))
        states = torch.cat([part.states[part.present] for part in parts])
        block.calibrate(states)
        inputs, wanted = block.standard(states), table[[t for text in texts for t in text]]
        wanted = (wanted - wanted.mean(0)) / block.spread
        damping = _RIDGE * len(inputs) * torch.eye(inputs.shape[1])
        fit = torch.linalg.solve(inputs.T @ inputs + damping, inputs.T @ wanted)
        value, attention = self.inserts.content.value, block.attention
        value.weight.copy_(fit.T[: value.out_features] / (inputs @ fit).std().clamp_min(1e-6))
        for parameter in (value.bias, *attention.remember.value.parameters()):
            parameter.zero_()
        nn.init.eye_(attention.output.weight)


class _Discriminator(nn.Module):
    """The log-odds that some states are of the data's text."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.features = nn.Conv1d(size, _DISCRIMINATOR_WIDTH, 3, padding=1)
        self.verdict = nn.Linear(_DISCRIMINATOR_WIDTH, 1)

    def forward(self, states: Tensor, present: Tensor) -> Tensor:
        features = self.features(states.mT * present[:, None]).relu() * present[:, None]
        odds: Tensor = self.verdict(features.amax(2))
        return odds.float()


def _cut(batch: Batch, most: int) -> list[Passage]:
    """All at one place. A text of one token is set against itself."""
    texts = [each.passage.text for each in batch]
    place = max(min(most, *(len(text) // 2 for text in texts)), 1)
    return [Passage(text[place:] or text, text[:place]) for text in texts]
