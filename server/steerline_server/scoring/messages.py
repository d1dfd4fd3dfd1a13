"""Converts between the API's messages and the metrics' own types."""

from steerline.v1.metrics_pb2 import Direction, MetricInfo, MetricParameter, ScoreInfo
from steerline.v1.prompts_pb2 import Example
from steerline_evaluators import catalogue
from steerline_evaluators.items import Item


def item_of(example: Example) -> Item:
    prompt = example.prompt
    return Item(
        text=example.text,
        prompt=prompt.text,
        references=tuple(prompt.references),
        source=prompt.source,
        required_words=tuple(prompt.required_words),
        target_label=prompt.target_label,
        latency=example.latency if example.HasField("latency") else None,
        tokens=example.generated_tokens if example.HasField("generated_tokens") else None,
    )


def direction_of(direction: str) -> Direction.ValueType:
    return Direction.Value(f"DIRECTION_{direction.upper()}")


def describe(info: catalogue.MetricInfo) -> MetricInfo:
    return MetricInfo(
        name=info.name,
        summary=info.help,
        scores=[ScoreInfo(name=s.name, direction=direction_of(s.direction)) for s in info.scores],
        needs=info.needs,
        parameters=[
            MetricParameter(name=p.name, default_value=p.default, help=p.help, choices=p.choices)
            for p in info.parameters
        ],
        uses_model=info.uses_model,
    )
