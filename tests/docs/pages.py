"""The manual's pages, and the code in them."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def steps(name: str) -> Iterator[tuple[str, str]]:
    """Each shell command and each Python block in order, after its language."""
    text = PAGES[name].read_text("utf-8")
    for language, block in re.findall(
        r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL
    ):
        if language == "python":
            yield language, block
            continue
        for line in block.replace("\\\n", "").splitlines():
            if command := re.sub(r"(^|\s+)# .*", "", line):
                yield language, command
