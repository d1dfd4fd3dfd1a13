"""Writes docs/method-reference.md from the protos' descriptors."""

from collections.abc import Iterator
from pathlib import Path

from google.protobuf import text_format

from steerline.catalogue import Catalogue, traits_of
from steerline.parameters import describe_methods, kind_in_words, rules_in_words, type_in_words
from steerline.v1.generation_pb2 import MethodInfo

PAGE = Path(__file__).resolve().parent.parent / "docs/method-reference.md"
INTRODUCTION = """\
<!-- Generated from proto/ by scripts/make_method_reference.py. -->
# Method reference

A request has at most one search, which picks tokens, and any of the controls, each at most once.
With no search, it samples. [cli.md](cli.md#writing-a-method) shows how to write a method.
"""


def render() -> str:
    catalogue = Catalogue()
    sections = ("\n".join(section(method, catalogue)) for method in describe_methods(catalogue))
    return "\n".join([INTRODUCTION, *sections])


def section(method: MethodInfo, catalogue: Catalogue) -> Iterator[str]:
    yield f"## {method.traits.name}\n\n{method.traits.summary}\n"
    yield " ".join(facts(method, catalogue)) + "\n"
    if method.parameters:
        yield "| Parameter | Type | Default | Allowed | Meaning |\n|---|---|---|---|---|"
        for p in method.parameters:
            cells = [f"`{p.name}`", type_in_words(p), p.default_value, rules_in_words(p), p.help]
            yield f"| {' | '.join(cells)} |"
        yield ""


def facts(method: MethodInfo, catalogue: Catalogue) -> Iterator[str]:
    traits, kind = method.traits, kind_in_words(method)
    yield f"A {kind}, with the message `{method.message_type}`."
    if kind == "search":
        yield "It streams." if traits.streams else "A stream gets its result in one piece."
    if kind == "search" and not traits.many_outputs:
        yield "`n` must be 1."
    if traits.outputs_limited_by:
        yield f"`n` is at most `{traits.outputs_limited_by}`."
    if traits.needs_prompt:
        yield "It needs `prompt`, not `messages`."
    if traits.HasField("default_search"):
        search = catalogue.unpack(traits.default_search)
        settings = text_format.MessageToString(search, as_one_line=True)
        yield f"With no search named, it runs with `{traits_of(search).name}` ({settings})."


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
