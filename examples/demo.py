"""Starts a gateway on GPT-2 and shows one prompt under several methods, side by side."""

import asyncio
import sys

from rich.console import Console
from rich.table import Table
from rich.text import Text

from steerline import AsyncClient, SteerlineError
from steerline.cli.terminal import escaped
from steerline_server.gateway.server import open_gateway

PROMPT = "The issue focused on"
RECIPES = [
    ["greedy"],
    ["sample:top_p=0.9"],
    ["beam", "no_repeat_ngram:size=2"],
    ["contrastive:k=5,alpha=0.6"],
    ["pplm:topic=space"],
    ["pplm:topic=military"],
    ["sample:top_k=20", "require:words=garden,robot"],
    ["greedy", "repetition_penalty", "ban:words=the"],
]


async def main() -> None:
    console = Console()
    console.print("Starting a gateway. The first run downloads the model.")
    gateway = open_gateway(listen="127.0.0.1:0", log_level="warning")
    async with gateway as address, AsyncClient(address) as client:
        with console.status(f"Sending {len(RECIPES)} requests at once to {address}"):
            replies = await asyncio.gather(
                *(client.generate(PROMPT, methods=m, max_tokens=40, seed=1) for m in RECIPES)
            )

    table = Table("Methods", "Text", "Seconds", title=Text(replies[0].model), show_lines=True)
    table.columns[0].no_wrap = True
    for methods, reply in zip(RECIPES, replies, strict=True):
        text = Text.assemble((PROMPT, "dim"), escaped(reply.outputs[0].text))
        table.add_row("\n".join(methods), text, f"{reply.compute_time.ToMilliseconds() / 1000:.1f}")
    console.print(table)
    console.print(f'Try your own: steerline generate "{PROMPT}" --method pplm:topic=science')


if __name__ == "__main__":
    try:
        asyncio.run(main())
    except SteerlineError as error:
        sys.exit(f"error: {error}")
