"""Makes an experiment's design from a command's options."""

from collections.abc import Mapping, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

from steerline.errors import invalid
from steerline.requests import build
from steerline.v1.experiments_pb2 import Arm, ExperimentDesign
from steerline.wording import shown, unknown

Options = Mapping[str, Any]


def launched(options: Options, last: ExperimentDesign | None = None) -> ExperimentDesign:
    """What the options leave out is as in `last`."""
    design = ExperimentDesign()
    if last:
        design.CopyFrom(last)
    arms = [_variant_arm(spec) for spec in options["arms"] or ()]
    if arms := arms + [build(Arm, name=name) for name in options["externals"] or ()]:
        _replace_arms(design, arms)
        if options["arms"] and options["externals"] and not (design.control or options["control"]):
            raise invalid("--control: must be given with both --arm and --external")
    if weights := _weights(options["weights"]):
        names = [arm.name for arm in design.arms]
        for name in weights.keys() - names:
            raise invalid(f"--weight: {unknown('arm', name, names)}")
        for arm in design.arms:
            if arm.name not in weights:
                raise invalid(f"--weight: {arm.name} has none; give one for every arm")
            arm.weight = weights[arm.name]
    if options["segments"]:
        design.ClearField("segments")
    design.MergeFrom(_rules(options, segments=options["segments"], salt=options["salt"]))
    return design


def for_table(options: Options) -> ExperimentDesign:
    weights = _weights(options["weights"])
    return _rules(options, arms=[build(Arm, name=name, weight=weights[name]) for name in weights])


def fraction(name: str, text: str | None) -> float | None:
    if text is None:
        return None
    option, is_percent = f"--{name.replace('_', '-')}", text.endswith("%")
    try:
        number = Decimal(text.removesuffix("%"))
        # A bare 5 is more often meant as 5% than as 500%.
        if is_percent or number < 1:
            return float(number / 100 if is_percent else number)
    except InvalidOperation:
        pass
    raise invalid(f"{option}: must be written as 5% or as 0.05; got {shown(text)}")


def _rules(options: Options, **more: Any) -> ExperimentDesign:
    metric = options["metric"]
    return build(
        ExperimentDesign,
        control=options["control"],
        metric=metric and f"EXPERIMENT_METRIC_{metric.upper()}",
        min_lift=fraction("min_lift", options["min_lift"]),
        min_coverage=fraction("min_coverage", options["min_coverage"]),
        planned_users=options["planned_users"],
        **more,
    )


def _variant_arm(spec: str) -> Arm:
    name, equals, variant = spec.partition("=")
    return build(Arm, name=name, variant=variant if equals else name)


def _replace_arms(design: ExperimentDesign, arms: Sequence[Arm]) -> None:
    """The same arms keep their weights. Others start equal."""
    weights = {arm.name: arm.weight for arm in design.arms}
    if weights.keys() == {arm.name for arm in arms}:
        for arm in arms:
            arm.weight = weights[arm.name]
    design.ClearField("arms")
    design.arms.extend(arms)
    if design.control not in (arm.name for arm in arms):
        design.ClearField("control")


def _weights(specs: Sequence[str] | None) -> dict[str, float]:
    weights = {}
    for spec in specs or ():
        name, _, number = spec.rpartition("=")
        try:
            if not name or name in weights:
                raise ValueError
            weights[name] = float(number.removesuffix("%"))
        except ValueError:
            raise invalid(f"--weight: write each once, as ARM=90; got {shown(spec)}") from None
    return weights
