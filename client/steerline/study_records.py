"""Studies and their reports as dictionaries, for JSON, CSV and data frames."""

from collections.abc import Iterator

from steerline.rating import questions
from steerline.records import Record, compared_record, optional
from steerline.v1.agreement_pb2 import Agreement, Statistic
from steerline.v1.rubrics_pb2 import CRITERION_KIND_SCALE, Criterion, CriterionKind
from steerline.v1.studies_pb2 import RaterProgress, Study, StudyItem, StudyResults
from steerline.wording import enum_word

COEFFICIENTS = ("alpha_ordinal", "alpha_nominal", "alpha_interval", "fleiss_kappa", "raw_agreement")


def criterion_record(criterion: Criterion) -> Record:
    return {
        "name": criterion.name,
        "kind": enum_word(CriterionKind, criterion.kind),
        "question": dict(sorted(criterion.question.items())),
        "points": {p.value: dict(sorted(p.description.items())) for p in criterion.points},
    }


def study_record(study: Study) -> Record:
    return {
        "name": study.name,
        "run": study.design.run or None,
        "criteria": [criterion.name for criterion in study.design.criteria],
        "variants": list(study.design.variants),
        **optional(study.design, "raters_per_item"),
        "items": study.item_count,
        "complete": study.complete_count,
        "ratings": study.rating_count,
        "check_items": study.check_count,
        "failed_outputs": sum(study.failed_counts.values()),
        "simulated": study.design.simulated,
        "created": study.create_time.ToJsonString(),
    }


def rater_record(rater: RaterProgress) -> Record:
    seconds = round(rater.median_seconds, 1) if rater.HasField("median_seconds") else None
    return {
        "rater": rater.rater,
        "invited": rater.invited,
        "rated": rater.rated_count,
        "skipped": rater.skipped_count,
        "flagged": rater.flagged_count,
        "median_seconds": seconds,
        "checks_rated": rater.checks_rated_count,
        "checks_passed": rater.checks_passed_count,
    }


def statistic_record(statistic: Statistic) -> Record:
    return optional(statistic, "value", "low", "high", "reason")


def agreement_record(found: Agreement) -> Record:
    return {
        **{name: statistic_record(getattr(found, name)) for name in COEFFICIENTS},
        "items": found.item_count,
        "ratings": found.rating_count,
        "missing": found.missing_count,
        "fleiss_raters": found.fleiss_rater_count,
        "fleiss_excluded": found.fleiss_excluded_count,
        "histogram": {bar.score: bar.count for bar in found.histogram},
        "raters": {
            each.rater: {
                "ratings": each.rating_count,
                "bias": statistic_record(each.bias),
                "agreement": statistic_record(each.agreement),
            }
            for each in found.raters
        },
        "disputed": [
            {
                **optional(dispute, "item", "side", "spread"),
                "scores": dict(sorted(dispute.scores.items())),
            }
            for dispute in found.disputes
        ],
    }


def results_record(found: StudyResults) -> Record:
    return {
        "baseline": found.baseline or None,
        "simulated": found.simulated,
        "results": [compared_record(result, found.baseline) for result in found.results],
        "win_rates": [
            {
                **optional(rate, "criterion", "variant", "opponent"),
                **statistic_record(rate.rate),
                **optional(rate, "p_value", "significant"),
                "prompts": rate.prompt_count,
                "wins": rate.win_count,
                "losses": rate.loss_count,
                "both": rate.both_count,
                "neither": rate.neither_count,
            }
            for rate in found.win_rates
        ],
        "majorities": [
            {
                **optional(majority, "criterion", "variant"),
                "chosen": majority.chosen_count,
                "pairs": majority.pair_count,
            }
            for majority in found.majorities
        ],
        "correlations": [
            {
                **optional(each, "criterion", "metric"),
                "n": each.count,
                "pearson": statistic_record(each.pearson),
                "spearman": statistic_record(each.spearman),
            }
            for each in found.correlations
        ],
    }


def item_record(item: StudyItem) -> Record:
    material = item.material
    return {
        "item": item.name,
        "prompt_id": item.prompt_id or None,
        "prompt": material.prompt or None,
        **{name: text for name in ("source", "target_label") if (text := getattr(material, name))},
        **dict(zip(("variant", "variant_b"), item.variants, strict=False)),
        **dict(zip(("text", "text_b"), material.texts, strict=False)),
    }


def answer_records(study: Study, item: StudyItem) -> Iterator[Record]:
    """One for each rater and question. A skip has no score."""
    for rating in item.ratings:
        given = {(each.criterion, each.side): each.value for each in rating.judgement.answers}
        for criterion, side in questions(study.design.criteria):
            yield {
                "rater": rating.rater,
                "criterion": criterion.name,
                "side": side or None,
                "score": _as_number(criterion, given.get((criterion.name, side))),
                "flag": rating.judgement.flag or None,
                **optional(rating, "revision", "replaced", "swapped", "seconds"),
                "time": rating.create_time.ToJsonString(),
                "simulated": study.design.simulated,
            }


def rating_records(study: Study, item: StudyItem) -> Iterator[Record]:
    """An item's rows of an export, in the columns that an import reads. A check item has none."""
    about = item_record(item)
    for answer in () if item.expected else answer_records(study, item):
        yield {"item": item.name} | answer | about


def _as_number(criterion: Criterion, value: str | None) -> str | float | None:
    if value is None or criterion.kind != CRITERION_KIND_SCALE:
        return value
    return int(number) if (number := float(value)).is_integer() else number
