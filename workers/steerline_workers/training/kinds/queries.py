"""The models behind query suggestions: the entity tagger, the writer and the value model."""

from functools import cached_property

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from steerline.errors import invalid
from steerline.v1.training_pb2 import TrainingExample
from steerline_evaluators.controllers import files
from steerline_evaluators.controllers.labels import head_rows
from steerline_evaluators.controllers.reading import Passage, mean_present, padded, read
from steerline_evaluators.queries.entities import UNKNOWN, tags_of, units_of
from steerline_evaluators.scorers.framing import Frame, Tokens
from steerline_evaluators.scorers.queries import value_row
from steerline_workers.queries.defaults import STARTER_WRITER
from steerline_workers.training.data import Course, Lesson
from steerline_workers.training.kinds.learner import Batch, Learner
from steerline_workers.training.kinds.tuning import Likelihood


class _TaggedCourse(Course):
    def _lessons(
        self, example: TrainingExample, text: Tokens, source: Tokens, labels: tuple[int, ...]
    ) -> list[Lesson]:
        encoder, most = self._base.encoder, self._training.max_tokens
        backend = self._base.tokenizer.backend_tokenizer
        encoding = backend.encode(example.text, add_special_tokens=False)
        self._card.data.cut_count += len(encoding.ids) > most
        tokens, units = encoder.closed(encoding.ids[:most]), units_of(example.text, encoding, most)
        tags = [UNKNOWN] * len(tokens)
        for unit, tag in zip(
            units, tags_of(units, example.entities, self._card.labels), strict=True
        ):
            tags[len(encoder.opening) + unit.token] = tag
        return [Lesson(Passage(tokens), (), example, tuple(tags))]


class _ValuedCourse(Course):
    """A passage's context holds its tokens' segments."""

    @cached_property
    def _pair(self) -> Frame:
        return Frame(self._base.tokenizer.backend_tokenizer, 2)

    def _lessons(
        self, example: TrainingExample, text: Tokens, source: Tokens, labels: tuple[int, ...]
    ) -> list[Lesson]:
        row = value_row(self._pair, text, source, self._training.max_tokens)
        return [Lesson(Passage(row.tokens, row.segments or ()), (), example, (example.value,))]


class _Headed(Learner):
    def prepare(self, course: Course) -> None:
        if self.base.has_encoder or not self.base.encoder.closing:
            raise invalid(f"model: must be an encoder such as BERT, got {self.card.base.name}")
        self.head = nn.Linear(self.model.config.hidden_size, head_rows(self.card))

    def export(self) -> dict[str, Tensor]:
        return {files.HEAD_WEIGHT: self.head.weight, files.HEAD_BIAS: self.head.bias}

    def _states(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The last layer's, and which of their places hold tokens."""
        tokens, present = padded([each.passage.text for each in batch], self.model.device)
        inputs = {"attention_mask": present}
        if batch[0].passage.context and getattr(self.model.config, "type_vocab_size", 0) > 1:
            segments = [each.passage.context for each in batch]
            inputs["token_type_ids"] = padded(segments, self.model.device)[0]
        return self.model(tokens, **inputs).last_hidden_state, present


class Tagging(_Headed):
    course_type = _TaggedCourse

    def loss(self, batch: Batch) -> Tensor:
        logits, tags = self._logits_and_tags(batch)
        return cross_entropy(logits, tags, reduction="sum") / max(len(tags), 1)

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        logits, tags = self._logits_and_tags(batch)
        return {"accuracy": logits.argmax(1) == tags}

    def _logits_and_tags(self, batch: Batch) -> tuple[Tensor, Tensor]:
        states, present = self._states(batch)
        tags = torch.tensor([tag for each in batch for tag in each.targets], device=states.device)
        return self.head(states[present][tags != UNKNOWN]).float(), tags[tags != UNKNOWN]


class Valuing(_Headed):
    course_type = _ValuedCourse

    def loss(self, batch: Batch) -> Tensor:
        return self.measure(batch)["cross_entropy"].mean()

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        means = mean_present(*self._states(batch))
        values = torch.tensor([each.targets for each in batch], device=means.device)
        logits = self.head(means).float()
        return {"cross_entropy": binary_cross_entropy_with_logits(logits, values, reduction="none")}


class Writing(Likelihood):
    """It goes on from the writer that ships, so that a small click log is enough."""

    @torch.no_grad()
    def prepare(self, course: Course) -> None:
        if not self.base.has_encoder:
            raise invalid(
                f"model: must be an encoder-decoder such as BART, got {self.card.base.name}"
            )
        if self.params.fresh or not (file := files.shipped().get(STARTER_WRITER)):
            return
        starter = files.read_card(file)
        fits = starter.base.weights_digest == self.card.base.weights_digest
        if not fits or starter.training.rank != self.card.training.rank:
            return
        tensors = load_file(file)
        for path in (name.removesuffix(files.UP) for name in tensors if name.endswith(files.UP)):
            layer = self.model.get_submodule(path)
            layer.lora_A["default"].weight.copy_(tensors[path + files.DOWN])
            layer.lora_B["default"].weight.copy_(
                tensors[path + files.UP] / layer.scaling["default"]
            )

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        return {"surprise": read(self.model, [lesson.passage for lesson in batch]).surprise}
