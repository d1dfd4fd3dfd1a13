"""The orders of entity types that shoppers use."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from steerline_evaluators.queries.entities import Pattern, parse_pattern
from steerline_workers.queries.titles import PRODUCT, Title

Shares = Mapping[str, Mapping[str, float]]
"""By category, and under "" for the whole shop: the share of each code."""

# Among queryner's training queries, the shares of the commonest orders that name a product.
_USUAL = {
    "product": 0.107,
    "feature, product": 0.092,
    "brand, product": 0.059,
    "product, feature": 0.049,
    "theme, product": 0.043,
    "model, product": 0.024,
    "product, audience": 0.019,
    "brand, model, product": 0.015,
    "audience, product": 0.015,
    "size, product": 0.015,
    "shape, product": 0.015,
    "material, product": 0.014,
    "feature, product, audience": 0.012,
    "colour, product": 0.012,
    "brand, feature, product": 0.011,
    "brand, product, audience": 0.010,
    "use, product": 0.008,
}
# How far each counts beside the one before: the category's, the shop's, and those above.
_BACK_OFF = 0.1
# So many queries' worth of doubt, so that a few clicks do not set a category's patterns.
_PRIOR_QUERIES = 5
_MOST_KEPT, _MOST_TYPES = 60, 4


def learn(uses: Iterable[tuple[str, Pattern, float]]) -> Shares:
    """From each query's category, types and weight."""
    counts: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for category, pattern, weight in uses:
        for key in {"", category_key(category)} if 0 < len(pattern) <= _MOST_TYPES else ():
            counts[key][", ".join(pattern)] += weight
    return {
        key: {
            code: count / (sum(own.values()) + _PRIOR_QUERIES)
            for code, count in Counter(own).most_common(_MOST_KEPT)
        }
        for key, own in counts.items()
    }


def category_key(category: str) -> str:
    return " ".join(category.casefold().split())


def usual(title: Title, category: str, learned: Shares) -> dict[Pattern, float]:
    """The shares of those that the title can fill, the commonest first."""
    shares: defaultdict[Pattern, float] = defaultdict(float)
    own = [learned[key] for key in dict.fromkeys([category_key(category), ""]) if key in learned]
    usual = {code: share for code, share in _USUAL.items() if _has_tails(title, code)}
    for level, known in enumerate([*own, usual]):
        for code, share in known.items():
            shares[parse_pattern(code)] += share * _BACK_OFF**level
    fitting = [
        each for each in shares if (parts := title.arranged(each)) and title.is_named_by(parts)
    ]
    if not fitting:
        return {title.types[:count]: 1 / count for count in (2, 3) if title.types}
    return {each: shares[each] for each in sorted(fitting, key=lambda each: -shares[each])}


def _has_tails(title: Title, code: str) -> bool:
    """What follows the product in the usual orders is a phrase such as "for women"."""
    pattern = parse_pattern(code)
    return all(p.is_tail for p in (title.arranged(pattern) or [])[pattern.index(PRODUCT) + 1 :])
