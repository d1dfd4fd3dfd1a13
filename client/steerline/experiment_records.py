"""Experiments' messages as dictionaries, for JSON, CSV and data frames."""

from collections.abc import Iterable, Iterator

from steerline.records import Record, optional
from steerline.v1.events_pb2 import Click, Impression
from steerline.v1.experiment_analysis_pb2 import (
    ArmResult,
    ArmSums,
    ExperimentAnalysis,
    ExperimentVerdict,
    PlanExperimentResponse,
)
from steerline.v1.experiments_pb2 import (
    ArmAssignment,
    Experiment,
    ExperimentDesign,
    ExperimentMetric,
)
from steerline.wording import enum_word

_SUMS = [field.name for field in ArmSums.DESCRIPTOR.fields]


def experiment_record(experiment: Experiment) -> Record:
    """With the design that is in force."""
    phase = experiment.phases[-1]
    ended = experiment.HasField("end_time")
    return {
        "name": experiment.name,
        "state": "ended" if ended else "running",
        "simulated": experiment.simulated,
        "phase": phase.number,
        "arms": [
            {
                "name": arm.name,
                "variant": arm.variant or None,
                "weight": arm.weight,
                "on": arm.name not in phase.off_arms,
            }
            for arm in phase.design.arms
        ],
        **_rules(phase.design),
        "segments": list(phase.design.segments),
        "salt": phase.design.salt,
        "description": experiment.description,
        "created": experiment.phases[0].start_time.ToJsonString(),
        "phase_started": phase.start_time.ToJsonString(),
        "ended": experiment.end_time.ToJsonString() if ended else None,
        **optional(experiment, "kept_arm"),
    }


def assignment_record(assignment: ArmAssignment) -> Record:
    return optional(assignment, "arm", "phase", "served_arm", "variant", "fallback")


def plan_record(plan: PlanExperimentResponse) -> Record:
    costs = optional(plan, "days", "fixed_horizon_users", "sequential_cost")
    return {"users": plan.users, "arm_users": list(plan.arm_users), **costs}


def analysis_record(analysis: ExperimentAnalysis) -> Record:
    health = analysis.health
    return {
        "verdict": verdict_in_words(analysis.verdict),
        "reason": analysis.reason,
        **optional(health, "srm_p", "mixed_users", "orphan_clicks", "fallback_rate"),
        "warnings": list(health.warnings),
        **optional(analysis, "experiment", "phase", "days"),
        "simulated": analysis.simulated,
        **_rules(analysis.design),
        "intervals": "fixed_horizon" if analysis.fixed_horizon else "sequential",
        "arms": _by_arm(analysis.arms),
        "segments": {each.segment: _by_arm(each.arms) for each in analysis.segments},
        "series": [{"date": day.date, "arms": _by_arm(day.arms)} for day in analysis.series],
    }


def sum_records(analysis: ExperimentAnalysis) -> Iterator[Record]:
    """A row for each arm: overall, in each segment, and as of the end of each day."""
    about = {"experiment": analysis.experiment, "phase": analysis.phase}
    slices = [
        (None, None, analysis.arms),
        *((each.segment, None, each.arms) for each in analysis.segments),
        *((None, day.date, day.arms) for day in analysis.series),
    ]
    for segment, date, arms in slices:
        place = {"simulated": analysis.simulated, "segment": segment, "as_of": date}
        for name, record in _by_arm(arms).items():
            yield about | place | {"arm": name} | record


def event_record(event: Impression | Click) -> Record:
    """In the columns that an import reads."""
    record = {"event_id": event.id, "time": event.time.ToJsonString()}
    if isinstance(event, Click):
        return record | {"type": "click", "impression_id": event.impression_id}
    fields = optional(event, "arm", "phase", "segment", "fallback", "empty")
    return record | {"type": "impression", "user": event.user_id} | fields


def verdict_in_words(verdict: ExperimentVerdict.ValueType) -> str:
    return enum_word(ExperimentVerdict, verdict)


def _rules(design: ExperimentDesign) -> Record:
    metric = enum_word(ExperimentMetric, design.metric)
    bounds = optional(design, "min_lift", "min_coverage", "planned_users")
    return {"control": design.control, "metric": metric, **bounds}


def _by_arm(results: Iterable[ArmResult]) -> dict[str, Record]:
    return {
        result.arm: {
            **optional(result, "ctr", "lift", "low", "high", "p_value"),
            **optional(result, "value", "value_low", "value_high", "coverage", "fallback_rate"),
            "verdict": verdict_in_words(result.verdict) if result.verdict else None,
            "reason": result.reason or None,
            **optional(result.sums, *_SUMS),
        }
        for result in results
    }
