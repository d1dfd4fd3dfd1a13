"""What the demo compares. The run is real: the models write and judge while you watch."""

from pathlib import Path

from steerline import Client, Table

MODEL = "openai-community/gpt2"
MAX_TOKENS = 32
# The first is the baseline. Those that differ in one number are drawn as a curve.
VARIANTS = {
    "top-p": ["sample:top_p=0.9"],
    "greedy": ["greedy"],
    "contrastive": ["contrastive:k=5,alpha=0.6"],
    "space-0.1": ["pplm:topic=space,step_size=0.1"],
    "space-0.4": ["pplm:topic=space,step_size=0.4"],
    "space-1.2": ["pplm:topic=space,step_size=1.2"],
}
METRICS = [
    "topic:model=deberta-nli,label=outer space,labels=outer space,politics,everyday life",
    "perplexity:model=distilgpt2",
    "repetition",
    "cost",
]
PROMPTS = Path(__file__).parents[1] / "prompts.csv"
NAME = "steering-to-space"


def start_run(client: Client) -> None:
    evaluator = client.evaluator
    for name, methods in VARIANTS.items():
        evaluator.create_variant(name, methods=methods, max_tokens=MAX_TOKENS)
    evaluator.create_prompt_set("openings", Table(PROMPTS))
    evaluator.create_run("openings", list(VARIANTS), METRICS, name=NAME)
