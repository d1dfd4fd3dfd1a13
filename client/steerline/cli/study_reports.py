"""Prints rubrics, items, agreement and a study's results for people."""

from collections.abc import Sequence

from steerline.cli.results import print_compared
from steerline.cli.terminal import print_note, print_table, print_text
from steerline.figures import estimate_cells
from steerline.study_figures import (
    SIMULATED,
    in_language,
    leading_alpha,
    reliability,
    win_verdict,
)
from steerline.study_records import COEFFICIENTS
from steerline.v1.agreement_pb2 import Agreement
from steerline.v1.rubrics_pb2 import Criterion, Judgement, Material
from steerline.v1.studies_pb2 import StudyItem, StudyResults, WinRate

_MOST_RATERS = 50
_MOST_DISPUTES = 5


def rubric(criterion: Criterion, language: str) -> str:
    width = max(len(point.value) for point in criterion.points)
    points = (
        f"  {p.value:{width}}  {in_language(p.description, language)}" for p in criterion.points
    )
    return "\n".join([f"{criterion.name}: {in_language(criterion.question, language)}", *points])


def material_entry(material: Material, titles: Sequence[str]) -> str:
    """Each line of a text has a bar in front, so that none can pass for one of ours."""
    parts = {"Source": material.source, "Prompt": material.prompt}
    parts["Wanted attribute"] = material.target_label
    shown = [
        *(part for part in parts.items() if part[1]),
        *zip(titles, material.texts, strict=False),
    ]
    return "\n".join(f"{title}\n  │ " + text.replace("\n", "\n  │ ") for title, text in shown)


def judgement_in_words(judgement: Judgement) -> str:
    parts = [
        " ".join(filter(None, [a.criterion, a.side])) + f" = {a.value}" for a in judgement.answers
    ]
    parts += ["skipped"] * judgement.skipped + [f"flag: {judgement.flag!r}"] * bool(judgement.flag)
    return ", ".join(parts)


def item_entry(item: StudyItem) -> str:
    titles = [f"Text of {name}" for name in item.variants] or ["Text"] * 2
    ratings = (f"{each.rater}: {judgement_in_words(each.judgement)}" for each in item.ratings)
    return "\n".join([f"Item {item.name}", material_entry(item.material, titles), *ratings])


def print_agreement(criteria: Sequence[Agreement]) -> None:
    for number, found in enumerate(criteria):
        counts = f"{found.rating_count} ratings of {found.item_count} items"
        print_text(
            "\n" * bool(number) + f"{found.criterion}: {counts}, {found.missing_count} missing"
        )
        rows = [
            [name, *estimate_cells(getattr(found, name), ".3f"), _remark(found, name)]
            for name in COEFFICIENTS
        ]
        print_table([[""], ["", "value", "95% interval", ""], *rows, [""]])
        if found.histogram:
            print_text("Scores: " + ", ".join(f"{b.score} × {b.count}" for b in found.histogram))
        rows = [
            [
                r.rater,
                str(r.rating_count),
                *estimate_cells(r.bias, "+.2f"),
                *estimate_cells(r.agreement, ".2f"),
            ]
            for r in found.raters[:_MOST_RATERS]
        ]
        if rows:
            header = ["rater", "ratings", "bias", "interval", "agreement", "interval"]
            print_table([[""], header, *rows])
        if len(found.raters) > _MOST_RATERS:
            print_text(f"--json has all {len(found.raters)} raters.")
        disputes = [
            [f"{d.item} {d.side}", ", ".join(f"{r} {s}" for r, s in sorted(d.scores.items()))]
            for d in found.disputes[:_MOST_DISPUTES]
        ]
        if disputes:
            print_table([[""], ["most disputed", "scores"], *disputes])


def print_results(found: StudyResults) -> None:
    if found.simulated:
        print_text(SIMULATED)
    if not found.baseline:
        print_note("Its items name no variants, so see `steerline studies agreement`.")
    if found.results:
        print_compared(found.results, found.baseline, "criterion")
    header = [
        "criterion",
        "variant",
        "against",
        "win rate",
        "interval",
        "won",
        "lost",
        "both",
        "neither",
    ]
    _print_section([*header, "verdict"], list(map(_win_cells, found.win_rates)))
    _print_section(
        ["criterion", "variant", "chosen by most raters"],
        [[m.criterion, m.variant, f"{m.chosen_count} of {m.pair_count}"] for m in found.majorities],
    )
    _print_section(
        ["criterion", "metric", "n", "Spearman", "95% interval", "Pearson", "95% interval"],
        [
            [
                c.criterion,
                c.metric,
                c.count,
                *estimate_cells(c.spearman, "+.2f"),
                *estimate_cells(c.pearson, "+.2f"),
            ]
            for c in found.correlations
        ],
    )


def _print_section(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table([[""], header, *rows])


def _win_cells(rate: WinRate) -> list[object]:
    counts = rate.win_count, rate.loss_count, rate.both_count, rate.neither_count
    names = rate.criterion, rate.variant, rate.opponent
    return [*names, *estimate_cells(rate.rate, ".3f"), *counts, win_verdict(rate)]


def _remark(found: Agreement, name: str) -> str:
    statistic = getattr(found, name)
    remarks = [reliability(found)] if name == leading_alpha(found) else []
    if name == "fleiss_kappa" and found.fleiss_rater_count and found.fleiss_excluded_count:
        without = f"{found.fleiss_excluded_count} items that do not have"
        remarks.append(f"without {without} {found.fleiss_rater_count} ratings")
    return "; ".join(filter(None, [*remarks, statistic.reason]))
