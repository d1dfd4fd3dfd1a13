"""What a system is asked to do, and what comes back. Any Python can import this, with no extras."""

from dataclasses import dataclass
from typing import Any, NamedTuple

TOP_P = 0.9
CONTRASTIVE_K, CONTRASTIVE_ALPHA = 5, 0.6
BEAMS, DIVERSITY = 4, 0.8
BANNED, REQUIRED = ("the", "and", "very", "people", "said"), ("moon", "harbour")
PENALTY, NGRAM = 1.2, 3
PPLM_TOPIC, PPLM_ITERATIONS = "space", 3
PROMPT_TOKENS, SOURCE_TOKENS, OUTPUT_TOKENS = (8, 128), (128, 768), (16, 128)
SENTENCE_TOKENS = 8, 24

SPECS = {
    "greedy": ["greedy"],
    "top-p": [f"sample:top_p={TOP_P}"],
    "contrastive": [f"contrastive:k={CONTRASTIVE_K},alpha={CONTRASTIVE_ALPHA}"],
    "beam": [f"beam:beams={BEAMS}"],
    "pplm": [f"pplm:topic={PPLM_TOPIC},iterations={PPLM_ITERATIONS}"],
    "diverse-beam": [f"diverse_beam:beams={BEAMS},groups={BEAMS},diversity={DIVERSITY}"],
}
_BAN, _REQUIRE = f"ban:words={','.join(BANNED)}", f"require:words={','.join(REQUIRED)}"
SPECS["word-rules"] = ["sample", _BAN, _REQUIRE]
SPECS["ban"] = [*SPECS["top-p"], _BAN]
SPECS["require"] = [*SPECS["beam"], _REQUIRE]
SPECS["penalties"] = [
    *SPECS["top-p"],
    f"repetition_penalty:penalty={PENALTY}",
    f"no_repeat_ngram:size={NGRAM}",
]
TRAINED = ("prefix", "gedi", "dexperts")
EIGHT = "eight-prefixes"
"""A controller that is trained on the spot, with the labels 0 to 7."""
for _name in TRAINED:
    SPECS[_name] = [*SPECS["top-p"], f"{_name}:controller=sentiment@0,label=positive"]
for _label in range(8):
    SPECS[f"prefix-{_label}"] = [*SPECS["top-p"], f"prefix:controller={EIGHT},label={_label}"]
SPECS["ctrlsum"] = [*SPECS["top-p"], "ctrlsum:controller=ctrlsum,keywords=harbour,ferry,late"]
SPECS["gsum"] = [*SPECS["top-p"], "gsum:controller=gsum,guidance=The ferry left the harbour late."]
SPECS["cocon"] = [*SPECS["top-p"], "cocon:controller=cocon,content=the ferry left the harbour"]
SPECS["mmi"] = [*SPECS["beam"], "mmi"]
SPECS["l2w"] = [f"l2w:controller=critics,beams={BEAMS}"]
SPECS["mucoco"] = [
    "mucoco:least_similarity=0.9,steps=15",
    "constraint:controller=classifier,label=0",
]
UNSTREAMED = ("beam", "diverse-beam", "require", "mmi", "l2w", "mucoco")
"""These have no first token until they end."""
MIXED = ("top-p", "contrastive", "beam", "word-rules")
_IN_TURN = {"mix": MIXED, EIGHT: [f"prefix-{label}" for label in range(8)]}


class Job(NamedTuple):
    prompt: str
    tokens: int
    seed: int


class Task(NamedTuple):
    method: str
    clients: int
    jobs: list[Job]
    beside: "Task | None" = None
    """Work that repeats for as long as this task runs, and is not counted."""

    @classmethod
    def from_json(cls, fields: list[Any]) -> "Task":
        method, clients, jobs, beside = fields
        return cls(method, clients, [Job(*job) for job in jobs], beside and cls.from_json(beside))


class Reply(NamedTuple):
    job: Job
    tokens: int
    first_token_seconds: float | None


class Run(NamedTuple):
    seconds: float
    replies: list[Reply]


@dataclass(frozen=True)
class Measurement:
    requests: int
    tokens: int
    seconds: float
    first_token_seconds: float | None
    """The median. A beam search has no first token until it ends."""
    peak_bytes: int
    """Resident memory, or on a GPU, the device's."""
    setup: str
    start_seconds: float
    """From the system's launch until it could answer at full speed, so with any compilation."""

    @property
    def speed(self) -> float:
        return self.tokens / self.seconds


def method_of(method: str, job: Job) -> str:
    turns = _IN_TURN.get(method, [method])
    return turns[job.seed % len(turns)]


def request_options(method: str, job: Job) -> dict[str, Any]:
    """A job as Steerline takes it."""
    length = {"min_tokens": job.tokens, "max_tokens": job.tokens}
    return {"methods": SPECS[method_of(method, job)], "seed": job.seed, **length}
