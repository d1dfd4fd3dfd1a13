"""CTRLsum, GSum and CoCon: what is trained, and what is compared."""

import random
import re
from functools import partial

from benchmarks.controllers.data import Data, Rows
from benchmarks.controllers.studies import Recipe, Study
from steerline_evaluators.text.sentences import sentences
from steerline_workers.guidance import extracts
from steerline_workers.guidance.document import Document

FLAN_T5, DISTILGPT2 = "google/flan-t5-small", "distilbert/distilgpt2"
# Training reads only the shorter half of the dialogues, which takes half the time.
_MOST_TRAINING_WORDS = 120
_SENTENCES, _HELD_OUT = 6, 32
_NAME = re.compile(r"(?<=[a-z,] )(?!Person|Mr|Ms|Miss|Dr\b)[A-Z][a-z]{2,}(?: [A-Z][a-z]{2,})*")


def _dialogues(data: Data, split: str) -> list[tuple[str, str]]:
    """Each with its first summary. The marks around #Person1# would take three tokens."""
    rows = data.rows(f"dialogsum/{split}")
    return [(r["dialogue"].replace("#", ""), r["summaries"][0].replace("#", "")) for r in rows]


def _summaries(data: Data) -> Rows:
    pairs = ((s, t, False) for s, t in _dialogues(data, "train"))
    held_out = ((s, t, True) for s, t in _dialogues(data, "dev")[:_HELD_OUT])
    return [
        {"source": source, "text": text, "validation": is_held_out}
        for source, text, is_held_out in (*pairs, *held_out)
        if len(source.split()) <= _MOST_TRAINING_WORDS
    ]


def _to_summarise(data: Data, split: str = "test") -> Rows:
    return [{"prompt": s, "source": s, "references": [t]} for s, t in _dialogues(data, split)]


def _with_entities(data: Data, split: str = "test") -> Rows:
    """Any of a dialogue's capitalised names, whether or not its summary has it."""
    dice, rows = random.Random(0), _to_summarise(data, split)
    named = ((row, sorted(set(_NAME.findall(row["prompt"])))) for row in rows)
    picked = ((row, dice.choice(names)) for row, names in named if names)
    return [row | {"entity": name, "required_words": [name]} for row, name in picked]


def _with_oracle(data: Data, split: str = "test") -> Rows:
    rows = _to_summarise(data, split)
    for row in rows:
        source, reference = Document(row["prompt"]), Document(row["references"][0])
        row["guidance"] = extracts.oracle("keywords", source, reference, _SENTENCES)[0] or ["."]
    return rows


def _whole_sentences(data: Data, split: str) -> list[list[str]]:
    paragraphs = map(sentences, data.paragraphs(split))
    return [[each for each in own if "<" not in each] for own in paragraphs]


def _plain_texts(data: Data) -> Rows:
    texts = [" ".join(own) for own in _whole_sentences(data, "dev") if own]
    return [{"text": text, "validation": at < _HELD_OUT // 2} for at, text in enumerate(texts)]


def _with_content(data: Data, split: str = "test") -> Rows:
    """Six words that open one sentence, and six from the middle of an unrelated one.

    Training reads WikiText's dev articles, so the first half of its test ones stand in for them.
    """
    texts = [each.split() for own in _whole_sentences(data, "test") for each in own[:1]]
    texts = [words for words in texts if len(words) >= 14]
    half = len(texts) // 2
    texts = texts[half:] if split == "test" else texts[:half]
    random.Random(0).shuffle(texts)
    rows = []
    for opening, other in zip(texts[::2], texts[1::2], strict=False):
        content = " ".join(other[7:13])
        if words := [word.text for word in Document(content).words if not word.is_stop_word]:
            row = {"prompt": " ".join(opening[:6]), "content": content, "references": [content]}
            rows.append(row | {"required_words": words})
    return rows


_SUMMARISER = f"--model {FLAN_T5} --batch-size 4 --learning-rate 0.002"
RECIPES = {
    "keyworded": Recipe(_summaries, f"ctrlsum {_SUMMARISER}"),
    "unguided": Recipe(_summaries, f"likelihood {_SUMMARISER} --steps 120 --max-tokens 448"),
    "by-keywords": Recipe(_summaries, f"gsum {_SUMMARISER} --steps 120"),
    "conditioner": Recipe(
        _plain_texts,
        f"cocon --model {DISTILGPT2} --steps 150 --batch-size 8",
    ),
}

_BEAM = "beam no_repeat_ngram"
_KEYWORDED = f"{_BEAM} ctrlsum:controller=keyworded"
_GUIDED = f"{_BEAM} gsum:controller=by-keywords"
_GUIDANCES = {
    "unguided": f"{_BEAM} tuned:controller=unguided",
    "oracle": f"{_GUIDED},guidance={{row.guidance}}",
    "automatic": _GUIDED,
}
_COCON = "cocon:controller=conditioner,content={row.content},strength="
_summary_study = partial(Study, lengths=(0, 80), model=FLAN_T5)
STUDIES = {
    "ctrlsum-entity": _summary_study(
        _with_entities,
        50,
        {
            "automatic": _KEYWORDED,
            "keyword": f"{_KEYWORDED},keywords={{row.entity}}",
            "entity": f"{_KEYWORDED},entity={{row.entity}}",
        },
        ["coverage", "rouge"],
        ["coverage", "rouge1"],
    ),
    "ctrlsum-length": _summary_study(
        _to_summarise,
        32,
        {str(length): f"{_KEYWORDED},length={length}" for length in range(1, 6)},
        ["length", "rouge"],
        ["length", "rouge1"],
    ),
    "gsum": _summary_study(_with_oracle, 60, _GUIDANCES, ["rouge"], ["rouge1", "rouge2"]),
    # The judge costs far more than the summaries do.
    "gsum-consistency": _summary_study(
        _with_oracle, 12, _GUIDANCES, ["consistency"], ["consistency"]
    ),
    "cocon": Study(
        _with_content,
        50,
        {"base": "sample:top_p=0.9", **{str(each): f"{_COCON}{each}" for each in (-2, 0, 2)}},
        ["coverage", "rouge", "perplexity:model=gpt2", "distinct"],
        ["coverage", "rouge1", "perplexity", "distinct2"],
        model=DISTILGPT2,
    ),
}
