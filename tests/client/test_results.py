"""The table of a comparison."""

from steerline.cli.results import print_compared
from steerline.v1.metrics_pb2 import DIRECTION_LOWER, Difference, Result


def compared(variant, name, change):
    difference = Difference(value=change, p_value=0.001, significant=True)
    return Result(name=name, variant=variant, direction=DIRECTION_LOWER, difference=difference)


def test_only_a_variant_that_wins_on_perplexity_by_repeating_is_warned_of(capsys):
    perplexities = [compared(each, "perplexity", -9) for each in ("greedy", "fluent")]
    repetitions = [compared("greedy", "rep3", 0.4), compared("fluent", "rep3", -0.1)]
    print_compared(perplexities + repetitions, "top-p", "metric")
    assert "\ngreedy: lower perplexity than top-p, but more" in capsys.readouterr().out
