"""What every scorer shares: a safely loaded model, its tokenizer, and batches sorted by length."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers
from torch import Tensor

from steerline_evaluators.config import ScorerModel, ScoringConfig
from steerline_evaluators.scorers.framing import Frame, Row, Tokens
from steerline_evaluators.scorers.layers import speed_up
from steerline_evaluators.scorers.memory import Memory

# On a CPU, larger batches only add padding and fall out of the cache.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 512, 16384
_LONGEST_DEFAULT_CONTEXT = 4096


class Network:
    loader: ClassVar[Any] = transformers.AutoModel

    def __init__(self, spec: ScorerModel, config: ScoringConfig, memory: Memory) -> None:
        self.spec, self.memory = spec, memory
        self.device = scorer_device(config.scorer_device)
        suitable = _CPU_BATCH_TOKENS if self.device.type == "cpu" else _GPU_BATCH_TOKENS
        self.batch_tokens = config.scorer_batch_tokens or suitable
        self.model, self.tokenizer = self.load()
        speed_up(self.model.to(self.device))
        self.context = _context(spec, self.model, self.tokenizer)

        self.backend = self.tokenizer.backend_tokenizer
        self.backend.no_truncation()
        self.backend.no_padding()
        # "</s>" in an output is text, and must not act as a separator.
        self.backend.encode_special_tokens = True
        self.frame = Frame(self.backend, 1)
        self._has_segments = getattr(self.model.config, "type_vocab_size", 0) > 1
        self.prepare()
        # Once glibc has freed a block this large, it keeps a batch's scratch memory for the next,
        # and the pages do not fault again each time.
        torch.empty(31 << 20, dtype=torch.uint8)

    def load(self) -> tuple[Any, Any]:
        """The stock model and its tokenizer."""
        return load_pretrained(self.loader, self.spec)

    def prepare(self) -> None:
        """Finishes loading, and raises if the model is not of the right kind."""

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        encodings = self.backend.encode_batch_fast(texts, add_special_tokens=False)
        return [encoding.ids for encoding in encodings]

    def batches(self, rows: Sequence[Row]) -> Iterator[tuple[list[int], dict[str, Tensor]]]:
        """The numbers of each batch's rows, and the model's arguments, padded on the right."""
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index].tokens))
        start = 0
        while start < len(order):
            width = len(rows[order[start]].tokens)
            chosen = order[start : start + max(self.batch_tokens // width, 1)]
            start += len(chosen)
            yield chosen, self._arguments([rows[index] for index in chosen], width)

    def _arguments(self, rows: list[Row], width: int) -> dict[str, Tensor]:
        def padded(lines: list[Tokens], filler: int) -> Tensor:
            full = [line + [filler] * (width - len(line)) for line in lines]
            return torch.tensor(full, device=self.device)

        arguments = {
            "input_ids": padded([row.tokens for row in rows], self.model.config.pad_token_id or 0),
            "attention_mask": padded([[1] * len(row.tokens) for row in rows], 0),
        }
        if self._has_segments:
            arguments["token_type_ids"] = padded([row.segments or [] for row in rows], 0)
        return arguments

    def states(self, rows: Sequence[Row]) -> Iterator[tuple[int, Tensor]]:
        """Each row's number and its last hidden states, longest row first."""
        for chosen, arguments in self.batches(rows):
            batch = self.model.base_model(**arguments).last_hidden_state
            for index, states in zip(chosen, batch, strict=True):
                yield index, states[: len(rows[index].tokens)]


def scorer_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return torch.device(name)


def load_pretrained(loader: Any, spec: ScorerModel) -> tuple[Any, Any]:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if spec.path.startswith((".", "/", "~")) and not Path(spec.path).is_dir():
        raise ValueError("there is no such folder")
    source: dict[str, Any] = {"revision": spec.revision or "main", "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(spec.path, **source)
    config.use_cache = False
    if spec.layer:
        if spec.layer > config.num_hidden_layers:
            raise ValueError(f"it has {config.num_hidden_layers} layers, not {spec.layer}")
        config.num_hidden_layers = spec.layer
    if getattr(config, "pad_token_id", None) is None:
        config.pad_token_id = 0
    model, report = loader.from_pretrained(
        spec.path,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        use_kernels=False,
        output_loading_info=True,
        **source,
    )
    # transformers fills what a checkpoint lacks with random numbers. A bare pooler is never read.
    if missing := [key for key in report["missing_keys"] if not key.startswith("pooler.")]:
        raise ValueError(f"it is not a {spec.kind.replace('_', ' ')}: it has no {min(missing)}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(spec.path, **source)
    return model.eval().requires_grad_(False), tokenizer


def _context(spec: ScorerModel, model: Any, tokenizer: Any) -> int:
    limits = [spec.context or _LONGEST_DEFAULT_CONTEXT, tokenizer.model_max_length]
    if positions := getattr(model.config, "max_position_embeddings", None):
        # RoBERTa's positions start after its padding index.
        table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        reserved = getattr(table, "padding_idx", None)
        limits.append(positions if reserved is None else positions - reserved - 1)
    return int(min(limits))
