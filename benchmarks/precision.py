"""How often the engine picks the top token of stock float32 transformers, under teacher forcing.

The forced text is real text. An encoder-decoder model's source is the first half of a text and its
target the second, as a target that copied the source would make every choice an easy one.
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from typing import Any, NamedTuple, get_args

import torch
from torch import Tensor
from transformers import AutoTokenizer

from benchmarks import BART, GPT2, SMOLLM2, T5
from benchmarks.prompts import add_data_options, excerpt, read_passages
from benchmarks.reporting import machine, progress, table, verdict
from benchmarks.stock import load_stock
from steerline_workers.config import EngineConfig, Precision
from steerline_workers.engine.model.loading import load_models
from steerline_workers.engine.model.model import Model
from steerline_workers.engine.model.trial import forced_logits

TARGET = 0.995
TEXT_TOKENS = 128


class Text(NamedTuple):
    tokens: list[int]
    source: list[int]


def make_text(model: Model, passages: Sequence[str], start: int, tokenizer: Any) -> Text:
    vocabulary, first = model.vocabulary, excerpt(passages, start, TEXT_TOKENS, tokenizer)
    if not model.has_encoder:
        return Text(vocabulary.encode(first, closed=False), [])
    second = excerpt(passages, start, 2 * TEXT_TOKENS, tokenizer).removeprefix(first)
    target = [vocabulary.decoder_start, *vocabulary.encode(second, closed=False)]
    return Text(target, vocabulary.encode(first, closed=True))


def stock_logits(stock: torch.nn.Module, text: Text, vocabulary_size: int) -> Tensor:
    inputs = {"input_ids": text.source or text.tokens}
    if text.source:
        inputs["decoder_input_ids"] = text.tokens
    logits = stock(**{name: torch.tensor([ids]) for name, ids in inputs.items()}).logits
    return logits[0, :, :vocabulary_size]


def compare(
    name: str, precision: Precision, passages: Sequence[str], steps: int
) -> tuple[str, Tensor, float]:
    """The engine's precision, whether it agreed at each step, and its perplexity over stock's."""
    progress(name)
    (model,) = load_models(EngineConfig(models=[name], precision=precision, device="cpu"))
    stock, tokenizer = load_stock(name), AutoTokenizer.from_pretrained(name)
    # No passage starts two texts, which would count the same steps twice.
    starts = range(min(-(-steps // TEXT_TOKENS), len(passages)))
    texts = [make_text(model, passages, start, tokenizer) for start in starts]
    size = model.vocabulary.size
    agreed, losses = [], []
    for text in texts:
        both = torch.stack((forced_logits(model, *text), stock_logits(stock, text, size)))
        agreed.append(torch.eq(*both.argmax(2)))
        ours, theirs = both.log_softmax(2)[:, range(len(text.tokens) - 1), text.tokens[1:]]
        losses.append(theirs - ours)
    return model.precision, torch.cat(agreed), float(torch.cat(losses).mean().exp())


def main() -> None:
    parser = ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    add_data_options(parser)
    parser.add_argument("--model", action="append", help="repeats; unset, one of each family")
    parser.add_argument("--precision", choices=get_args(Precision), default="auto")
    parser.add_argument("--steps", type=int, default=4096, help="for each model (4096)")
    options = parser.parse_args()
    passages = read_passages(options)

    rows, shares = [], []
    for name in options.model or (GPT2, SMOLLM2, BART, T5):
        precision, agreed, ratio = compare(name, options.precision, passages, options.steps)
        shares.append(share := int(agreed.sum()) / len(agreed))
        outcome = [f"{share:.2%}", f"{TARGET:.1%}", verdict(share >= TARGET)]
        if options.precision == "int8":
            outcome[1:] = "", ""
        rows.append([name, precision, len(agreed), f"{ratio:.3f}×", *outcome])
    header = ["Model", "Precision", "Steps", "Perplexity", "Same top token", "Target", "Result"]
    print(machine(), table(header, rows), sep="\n\n")
    raise SystemExit(options.precision != "int8" and min(shares) < TARGET)


if __name__ == "__main__":
    main()
