"""The manual's commands are ones that the command line takes, and its links lead somewhere."""

import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import pytest
import typer

from steerline.catalogue import Catalogue
from steerline.cli.commands import app
from steerline.specs import parse_spec

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def commands(page):
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in re.findall(r"^(?:\w+=\S+ )*steerline (.*)", block.replace("\\\n", ""), re.M):
            words = shlex.split(line, comments=True)
            yield list(takewhile(lambda word: word not in ("&", "|", ">", "&&"), words))


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_commands_parse(page):
    for words in commands(page):
        command = typer.main.get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        with suppress(typer.Exit):
            given = command.make_context(command.name, words).params
            is_own = given.get("plugins") or page.name == "own-methods.md"
            for spec in () if is_own else given.get("methods") or ():
                parse_spec(spec, Catalogue())


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
