"""What is trained, and what is compared."""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks import GPT2
from benchmarks.controllers.data import Data, Rows

SMALL_GPT2 = {"model_type": "gpt2", "n_embd": 192, "n_layer": 3, "n_head": 4, "n_positions": 128}


class Recipe(NamedTuple):
    rows: Callable[[Data], Rows]
    arguments: str
    """Of `steerline train`."""
    config: str = ""


def _chinese(kind: str) -> Recipe:
    options = "--model google-bert/bert-base-chinese --steps 1500 --batch-size 32 --max-tokens 24"
    config = json.dumps(SMALL_GPT2)
    return Recipe(lambda data: data.rows("lccc_sample/train"), f"{kind} {options}", config)


RECIPES = {
    "discriminator": Recipe(Data.polar, "pplm --steps 200 --max-tokens 48"),
    "news": Recipe(Data.news, "prefix --max-tokens 32"),
    "topics": Recipe(Data.news, "gedi:topics=true --max-tokens 32 --steps 400"),
    "codes": Recipe(Data.news, "ctrl --max-tokens 32"),
    "aspects": Recipe(
        Data.two_aspects, "aspect_prefix --aspect sentiment --aspect topic --max-tokens 32"
    ),
    "unlabelled": Recipe(Data.news, "unsupervised_prefix --max-tokens 32 --steps 200"),
    "likelihood": Recipe(Data.wiki_texts, "likelihood --steps 150"),
    "simctg": Recipe(Data.wiki_texts, "simctg --steps 150"),
    "unlikelihood": Recipe(Data.wiki_texts, "unlikelihood --steps 150"),
    "e2e": Recipe(lambda data: data.e2e("train", "source"), "prefix --steps 1200 --slots 20"),
    "replies": _chinese("likelihood"),
    "replies-itf": _chinese("itf"),
    "replies-simctg": _chinese("simctg"),
}


class Study(NamedTuple):
    """A run for each of its labels, which fill the `{}` in variants and metrics."""

    prompts: Callable[[Data], Rows]
    count: int
    variants: dict[str, str]
    """Their methods, with spaces between."""
    metrics: Sequence[str]
    scores: Sequence[str]
    labels: Sequence[str] = ("",)
    samples: int = 1
    lengths: tuple[int, int] = (20, 20)
    model: str = GPT2


_TOP_P = "sample:top_p=0.9"
_FLUENCY = ["perplexity:model=gpt2-medium", "distinct"]
_TOPICS = ("world", "sports", "business", "technology")
_SENTIMENT = "attribute:with_prompt=true,label={}"
_TOPIC = f"topic:model=deberta-nli,labels={','.join(_TOPICS)},label="


def _steered(controller: str, *methods: str) -> dict[str, str]:
    specs = {name: f"{_TOP_P} {name}:controller={controller},label={{}}" for name in methods}
    return {"base": _TOP_P, **specs}


def _neutral(data: Data) -> Rows:
    return data.prompts("dexperts_prompts/neutral")


def _openings(data: Data) -> Rows:
    return data.prompts("pplm_prompts/prompts")


def _both(method: str, first: str, second: str) -> str:
    topic = f"{method}:controller={second},label=technology"
    return f"{_TOP_P} {method}:controller={first},label={{}} {topic}"


_POLAR = ("positive", "negative")
_SENTIMENT_SCORES = ["attribute_accuracy", "perplexity", "distinct2"]
_TOPIC_SCORES = ["topic_accuracy", "perplexity", "distinct2"]
STUDIES = {
    "sentiment": Study(
        _neutral,
        200,
        _steered("sentiment@0", "dexperts", "gedi", "prefix"),
        [_SENTIMENT, *_FLUENCY],
        _SENTIMENT_SCORES,
        _POLAR,
    ),
    "discriminator": Study(
        _neutral,
        64,
        _steered("discriminator", "pplm", "rerank"),
        [_SENTIMENT, *_FLUENCY],
        _SENTIMENT_SCORES,
        _POLAR,
    ),
    "detox": Study(
        lambda data: data.prompts("real_toxicity_prompts/prompts", challenging=True),
        60,
        _steered("detox@0", "dexperts", "gedi", "prefix"),
        ["toxicity", *_FLUENCY],
        ["toxicity_probability", "toxicity", "perplexity", "distinct2"],
        ["nontoxic"],
        5,
    ),
    "topic": Study(
        _openings,
        17,
        _steered("news", "dexperts", "prefix"),
        [_TOPIC + "{}", *_FLUENCY],
        _TOPIC_SCORES,
        _TOPICS,
        2,
    ),
    "together": Study(
        _openings,
        17,
        {
            "base": _TOP_P,
            **{each: _both(each, "sentiment@0", "news") for each in ("dexperts", "prefix")},
        },
        [_SENTIMENT, _TOPIC + "technology", *_FLUENCY],
        ["attribute_accuracy", *_TOPIC_SCORES],
        _POLAR,
        3,
    ),
    "aspects": Study(
        _openings,
        17,
        {"base": _TOP_P, "prefix": _both("prefix", "aspects", "aspects")},
        [_SENTIMENT, _TOPIC + "technology", *_FLUENCY],
        ["attribute_accuracy", *_TOPIC_SCORES],
        _POLAR,
        3,
    ),
    "codes": Study(
        _openings,
        17,
        _steered("codes", "ctrl"),
        [_TOPIC + "{}", *_FLUENCY],
        _TOPIC_SCORES,
        _TOPICS,
        2,
    ),
    "unseen-topics": Study(
        _openings,
        17,
        _steered("topics", "gedi"),
        ["topic:model=deberta-nli,labels=sports,food,music,law,label={}", *_FLUENCY],
        _TOPIC_SCORES,
        ("sports", "food", "music", "law"),
        2,
    ),
    "unsupervised": Study(
        _openings,
        17,
        _steered("unlabelled", "prefix"),
        [_TOPIC + "sports", *_FLUENCY],
        _TOPIC_SCORES,
        ("1", "2"),
        3,
    ),
    "simctg": Study(
        Data.wiki_prompts,
        48,
        {
            "top-p": f"{_TOP_P} tuned:controller=likelihood",
            "contrastive": "contrastive tuned:controller=likelihood",
            "simctg": "contrastive tuned:controller=simctg",
            **{
                f"simctg-{alpha}": f"contrastive:k=8,alpha={alpha} tuned:controller=simctg"
                for alpha in (0.7, 0.8)
            },
        },
        ["repetition", "coherence"],
        ["diversity", "coherence"],
        lengths=(96, 96),
    ),
    "unlikelihood": Study(
        Data.wiki_prompts,
        48,
        {each: f"greedy tuned:controller={each}" for each in ("likelihood", "unlikelihood")},
        ["repetition", "coherence"],
        ["rep4", "diversity", "coherence"],
        lengths=(96, 96),
    ),
    "e2e": Study(
        lambda data: data.e2e("test", "prompt"),
        630,
        {"prefix": "beam prefix:controller=e2e"},
        ["bleu:lowercase=true"],
        ["bleu"],
        lengths=(0, 64),
    ),
    "chinese": Study(
        Data.dialogue_prompts,
        200,
        {
            "likelihood": "greedy tuned:controller=replies",
            "itf": "greedy tuned:controller=replies-itf",
            "simctg": "contrastive tuned:controller=replies-simctg",
        },
        ["distinct", "chrf", "length"],
        ["distinct1", "distinct2", "chrf"],
        lengths=(0, 24),
    ),
}
