"""Prompt templates with named slots."""

import re

from steerline.errors import invalid
from steerline.v1 import methods_pb2
from steerline_workers.methods.base import Control

SHIPPED = {
    "tldr": "{prompt}\nTL;DR:",
    "summarize": "summarize: {prompt}",
    "translate": "translate {source} to {target}: {prompt}",
    "question": "question: {question} context: {prompt}",
}
_SHIPPED_DEFAULTS = {"source": "English"}
_MOST_CHARACTERS = 1 << 19
# Not str.format, which would let a template reach into Python objects.
_PART = re.compile(r"\{\{|\}\}|\{(\w+)\}")


class Template(Control[methods_pb2.Template]):
    params_type = methods_pb2.Template

    def rewrite(self, prompt: str) -> str:
        params = self.params
        text = params.text or SHIPPED[params.name]
        slots = [slot for slot in _PART.findall(text) if slot]
        values = {**(_SHIPPED_DEFAULTS if params.name else {}), **params.slots, "prompt": prompt}
        if "prompt" not in slots:
            raise invalid("template.text: must hold {prompt}")
        if missing := set(slots) - set(values):
            raise invalid(f"template.slots: the template needs {min(missing)!r}")
        if unused := set(params.slots) - (set(slots) - {"prompt"}):
            raise invalid(f"template.slots: the template has no slot {min(unused)!r} to fill")
        if (size := sum(len(values[slot]) for slot in slots)) > _MOST_CHARACTERS:
            raise invalid(f"template: its slots may hold {_MOST_CHARACTERS} characters, got {size}")
        return _PART.sub(lambda part: values[part[1]] if part[1] else part[0][0], text)
