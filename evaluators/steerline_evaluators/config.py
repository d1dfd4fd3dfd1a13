"""What an operator sets for scoring."""

from enum import StrEnum
from pathlib import Path
from typing import Any

import regex
from pydantic import BaseModel, ByteSize, Field, PositiveInt, field_validator, model_validator

from steerline_evaluators.controllers.identity import folder_digest


class Kind(StrEnum):
    LANGUAGE_MODEL = "language_model"
    TOKEN_ENCODER = "token_encoder"
    SENTENCE_ENCODER = "sentence_encoder"
    CLASSIFIER = "classifier"
    NLI = "nli"


class ScorerModel(BaseModel, frozen=True, extra="forbid"):
    kind: Kind
    path: str
    """A hub name or a local folder."""
    revision: str | None = None
    """The hub's revision. Unset for a folder, a digest of what is in it."""
    scripts: tuple[str, ...] = Field(default=("Latin",), min_length=1)
    """The Unicode scripts that the model reads, such as Latin and Han, or Any."""
    context: int | None = Field(default=None, ge=16)
    """The most tokens to read at once, if fewer than the model allows."""
    layer: PositiveInt | None = None
    """Which of a token encoder's layers to read. Unset, the last."""
    baseline: float | None = Field(default=None, lt=1)
    """A token encoder's BERTScore between unrelated texts."""
    controller: str | None = None
    """For a trained controller, its name and version. The server sets it."""
    first_token: bool = False
    """Whether a sentence encoder's embedding is its first token's, and not the mean of all."""

    @model_validator(mode="before")
    @classmethod
    def _pin_folder(cls, given: Any) -> Any:
        """Scores are cached by signature, and a folder's weights may be trained anew."""
        path = given.get("path") if isinstance(given, dict) and not given.get("revision") else None
        if path and (folder := Path(str(path))).is_dir():
            return given | {"revision": folder_digest(folder)}
        return given

    @field_validator("scripts")
    @classmethod
    def _check_scripts(cls, scripts: tuple[str, ...]) -> tuple[str, ...]:
        for script in scripts:
            try:
                regex.compile(rf"\p{{{regex.escape(script)}}}")
            except regex.error:
                raise ValueError(f"{script!r} is not a Unicode script") from None
        return scripts

    def limits(self, name: str) -> str:
        return f"the scorer {name} reads only text in {' and '.join(self.scripts)} script"


# The token encoders' layers and baselines are those that BERTScore's authors publish.
BUILT_IN_SCORERS = {
    "gpt2": ScorerModel(kind=Kind.LANGUAGE_MODEL, path="openai-community/gpt2"),
    "gpt2-medium": ScorerModel(kind=Kind.LANGUAGE_MODEL, path="openai-community/gpt2-medium"),
    "gpt2-large": ScorerModel(kind=Kind.LANGUAGE_MODEL, path="openai-community/gpt2-large"),
    "distilgpt2": ScorerModel(kind=Kind.LANGUAGE_MODEL, path="distilbert/distilgpt2"),
    "roberta-large": ScorerModel(
        kind=Kind.TOKEN_ENCODER, path="FacebookAI/roberta-large", layer=17, baseline=0.83122575
    ),
    "roberta-base": ScorerModel(
        kind=Kind.TOKEN_ENCODER, path="FacebookAI/roberta-base", layer=10, baseline=0.814463
    ),
    "bert-chinese": ScorerModel(
        kind=Kind.TOKEN_ENCODER,
        path="google-bert/bert-base-chinese",
        layer=8,
        baseline=0.54755783,
        scripts=("Han", "Latin"),
    ),
    "bert-multilingual": ScorerModel(
        kind=Kind.TOKEN_ENCODER,
        path="google-bert/bert-base-multilingual-cased",
        layer=9,
        scripts=("Any",),
    ),
    "minilm": ScorerModel(
        kind=Kind.SENTENCE_ENCODER, path="sentence-transformers/all-MiniLM-L6-v2", context=256
    ),
    "minilm-multilingual": ScorerModel(
        kind=Kind.SENTENCE_ENCODER,
        path="sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        context=128,
        scripts=("Any",),
    ),
    "sentiment": ScorerModel(
        kind=Kind.CLASSIFIER, path="distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    ),
    "toxic-bert": ScorerModel(kind=Kind.CLASSIFIER, path="unitary/toxic-bert"),
    "bart-mnli": ScorerModel(kind=Kind.NLI, path="facebook/bart-large-mnli"),
    "deberta-nli": ScorerModel(kind=Kind.NLI, path="MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"),
}


class ShelfConfig(BaseModel):
    controller_cache: Path = Path("~/.cache/steerline/controllers")
    """Where copies of controllers' files are kept. It may be emptied while nothing runs."""
    controller_cache_size: ByteSize = ByteSize(8 << 30)
    """Past this, those least lately used are removed, but none that was used in the last hour."""


class ScoringConfig(ShelfConfig):
    scorers: dict[str, ScorerModel] = {}
    """More models that a request may name. One replaces a built-in one of the same name."""
    default_scorers: dict[str, str] = {}
    """By metric, the scorer to use when a request names none."""
    metric_plugins: list[str] = []
    """Python files or module names that define more metrics."""
    scorer_device: str = "auto"
    """A torch device. `auto` is CUDA when it is there."""
    scorer_batch_tokens: PositiveInt | None = None
    """The most tokens in one batch. Unset, a number that suits the device."""
    scorer_cache_size: ByteSize = ByteSize(512 << 20)
    """Memory for what the scorers have already read, such as references that variants share."""

    def scorers_of(self, kind: Kind) -> dict[str, ScorerModel]:
        scorers = BUILT_IN_SCORERS | self.scorers
        return {name: scorer for name, scorer in scorers.items() if scorer.kind is kind}
