"""A run of 100,000 simulated outputs, and its views."""

import random
from pathlib import Path

from steerline import Client

NAME, PROMPTS, VARIANTS, CATEGORIES = "big", 20_000, 5, 20
PROMPT_WORDS, OUTPUT_WORDS = (4, 16), (10, 50)

_RUN = f"/runs?run={NAME}"
_OUTPUTS = f"{_RUN}&tab=Outputs"
VIEWS = {
    "Playground": ("/playground", "textarea[aria-label='Text to map']"),
    "System": ("/system", "table[aria-label=Jobs]"),
    "Runs": ("/runs", "table[aria-label=Runs]"),
    "Making a run": (f"/runs?new=1&prompts={NAME}", "input[aria-label=Seed]"),
    "A run's results": (_RUN, "table[aria-label=Results]"),
    "Its trade-offs": (
        f"{_RUN}&tab=Trade-offs",
        "[data-testid=stColumn]:last-child .mark-symbol path",
    ),
    "Its outputs, by gap": (_OUTPUTS, ".sl-row"),
    "The same, 1,000 pages on": (f"{_OUTPUTS}&gap=rep2&page=at-10000", ".sl-row"),
    "A slice of them": (f"{_OUTPUTS}&slice=category: c7 ({PROMPTS // CATEGORIES})", ".sl-row"),
    "A search that finds nothing": (f"{_OUTPUTS}&search=no such words", ".sl-empty"),
}


def fill(client: Client, database: Path) -> None:
    evaluator, draw = client.evaluator, random.Random(0)
    words = (Path(__file__).parents[1] / "passages.txt").read_text("utf-8").split()

    def text(lengths: tuple[int, int]) -> str:
        return " ".join(draw.choices(words, k=draw.randint(*lengths)))

    ids = [str(number) for number in range(PROMPTS)]
    prompts = (
        {"id": key, "prompt": text(PROMPT_WORDS), "category": f"c{int(key) % CATEGORIES}"}
        for key in ids
    )
    evaluator.create_prompt_set(NAME, prompts)
    variants = [f"v{number}" for number in range(VARIANTS)]
    for variant in variants:
        rows = (
            {"prompt_id": key, "text": text(OUTPUT_WORDS), "latency": draw.lognormvariate(0, 0.3)}
            for key in ids
        )
        evaluator.import_outputs(NAME, rows, variant=variant)
    evaluator.create_run(NAME, variants, ["length", "repetition", "cost"], name=NAME)
    evaluator.wait_for_run(NAME)
