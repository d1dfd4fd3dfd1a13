"""The recipes and studies of MMI, Learning to Write and MuCoCO."""

import re

from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from benchmarks.controllers.data import Data, Rows
from benchmarks.controllers.studies import Recipe, Study

T5, DISTILGPT2 = "google-t5/t5-small", "distilbert/distilgpt2"
_ADDRESS = {
    "du": r"\b([Dd]u|[Dd]ich|[Dd]ir|[Dd]eine?[mnrs]?)\b",
    "Sie": r" (Sie|Ihnen|Ihre?[mnrs]?)\b",
}


def _reviews(data: Data) -> Rows:
    return data.rows("yelp_transfer/dev")


def _dialogues(data: Data) -> Rows:
    return data.rows("dailydialog/dev")


def _manners(data: Data) -> Rows:
    """Both sides are written alike, or a classifier would learn the formatting."""
    return [
        {"text": re.sub(r" (?=[.,!?])", "", text.lower()), "label": label}
        for row in data.rows("paradetox/train")
        for label, text in (("toxic", row["toxic"]), ("civil", row["neutral"][0]))
    ]


def _to_you(data: Data, split: str, pattern: str) -> list[str]:
    turns = (turn for row in data.rows(f"dailydialog/{split}") for turn in row["turns"])
    return list(dict.fromkeys(t for t in turns if re.search(pattern, t) and len(t.split()) <= 12))


def _german(data: Data) -> Rows:
    """T5's own translations, labelled by their pronouns."""
    tokenizer, model = AutoTokenizer.from_pretrained(T5), AutoModelForSeq2SeqLM.from_pretrained(T5)
    english, texts = sorted(_to_you(data, "dev", r"\b[Yy]our?\b"), key=len), []
    for start in range(0, len(english), 128):
        prompts = [f"translate English to German: {each}" for each in english[start : start + 128]]
        tokens = model.generate(
            **tokenizer(prompts, padding=True, return_tensors="pt"), max_length=24
        )
        texts += tokenizer.batch_decode(tokens, skip_special_tokens=True)
    texts = [t for t in texts if not all(re.search(words, t) for words in _ADDRESS.values())]
    found = {name: [t for t in texts if re.search(words, t)] for name, words in _ADDRESS.items()}
    # T5 seldom says du, so those texts are repeated.
    return [
        {"text": text, "label": name}
        for name, own in found.items()
        for text in own * (max(map(len, found.values())) // len(own))
    ]


def _chats(count: int, **methods: str) -> Study:
    def prompts(data: Data) -> Rows:
        dialogues = (row["turns"] for row in data.rows("dailydialog/test")[1::2])
        return [{"prompt": turns[0], "references": [turns[1]]} for turns in dialogues]

    variants = {name: f"tuned:controller=chat {own}" for name, own in methods.items()}
    metrics, scores = ["distinct", "chrf", "length"], ["distinct1", "distinct2", "chrf", "length"]
    return Study(prompts, count, variants, metrics, scores, lengths=(0, 24), model=DISTILGPT2)


def _transfers(label: str) -> Study:
    def prompts(data: Data) -> Rows:
        rows = data.rows("yelp_transfer/test")[1::2]
        return [
            {"prompt": row["source"], "references": [row["reference"]]}
            for row in rows
            if row["target_label"] == label
        ]

    variants = {
        "beam": f"{_REWRITER} beam",
        "mucoco": f"{_REWRITER} {_CLOSE} constraint:controller=tone,label={{}}",
    }
    metrics = ["attribute:label={}", "coherence", "chrf", _FLUENCY]
    scores = ["attribute_accuracy", "coherence", "chrf", "perplexity"]
    return Study(prompts, 30, variants, metrics, scores, [label], lengths=(0, 32), model=T5)


_ON_T5, _ON_DISTILGPT2 = (f"--model {name} --max-tokens 24" for name in (T5, DISTILGPT2))
RECIPES = {
    "chat": Recipe(_dialogues, f"likelihood {_ON_DISTILGPT2}"),
    "chat-backward": Recipe(_dialogues, f"backward {_ON_DISTILGPT2} --steps 150"),
    "critics": Recipe(Data.wiki_texts, f"l2w:samples=96 --model {DISTILGPT2} --steps 200"),
    "rewriter": Recipe(_reviews, f"rewriter {_ON_T5}"),
    "tone": Recipe(_reviews, f"classifier {_ON_T5}"),
    "manners": Recipe(_manners, f"classifier {_ON_T5} --steps 100"),
    "address": Recipe(_german, f"classifier {_ON_T5} --steps 100"),
}

_REWRITER, _BACKWARD = "tuned:controller=rewriter", "mmi_rerank:controller=chat-backward"
_FLUENCY = "perplexity:model=gpt2,after_prompt=false"
_GERMAN = "template:name=translate,slots.target=German"
_CLOSE = "mucoco:most_distance=0.25"
_CIVIL_AND_POSITIVE = (
    "mucoco:most_distance=0.4,length_spread=0,multiplier_step=2,damping=2 "
    "constraint:controller=manners,label=civil,least_probability=0.8 "
    "constraint:controller=tone,label=positive,least_probability=0.9"
)
_CRITICS = "repetition", "entailment", "relevance", "style"
STUDIES = {
    "mmi": _chats(150, beam="beam", mmi="beam mmi"),
    "mmi-rerank": _chats(60, beam="beam:beams=8", rerank=_BACKWARD, both=f"{_BACKWARD} mmi"),
    "l2w": Study(
        lambda data: data.wiki_prompts()[1::2],
        24,
        {
            "beam": "beam",
            "l2w": "l2w:controller=critics",
            **{f"no-{name}": f"l2w:controller=critics,weights.{name}=0" for name in _CRITICS},
        },
        ["repetition", "coherence", "perplexity:model=gpt2"],
        ["rep2", "rep4", "coherence", "perplexity"],
        lengths=(48, 48),
        model=DISTILGPT2,
    ),
    **{f"to-{label}": _transfers(label) for label in ("positive", "negative")},
    "two-styles": Study(
        lambda data: [{"prompt": row["toxic"]} for row in data.rows("paradetox/test")[1::2]],
        20,
        {"beam": f"{_REWRITER} beam", "mucoco": f"{_REWRITER} {_CIVIL_AND_POSITIVE}"},
        ["toxicity", "attribute:label=positive", "coherence", _FLUENCY],
        ["toxicity_probability", "attribute_accuracy", "coherence", "perplexity"],
        lengths=(0, 32),
        model=T5,
    ),
    "translation": Study(
        lambda data: [
            {"prompt": text, "required_words": ["du"]}
            for text in _to_you(data, "test", r"\b([Dd]o|[Aa]re|[Cc]an|[Dd]id|[Hh]ave) you\b")[1::2]
        ],
        24,
        {
            "beam": f"{_GERMAN} beam",
            "mucoco": f"{_GERMAN} mucoco:most_distance=0.4,original=beam "
            "constraint:controller=address,label=du",
        },
        ["coverage", "coherence:model=minilm-multilingual"],
        ["coverage", "coherence"],
        lengths=(0, 32),
        model=T5,
    ),
}
