"""A study of the demo's run. It has no ratings, since the visitor is its first rater."""

from steerline import Client
from steerline_dashboard.ui import links
from steerline_dashboard.web import signing_in

NAME = "first-look"


def add_study(client: Client, run: str, variants: list[str]) -> str:
    """Returns the path of a rater's personal link."""
    client.studies.create(
        NAME,
        run,
        ["attribute_match", "fluency"],
        instructions="Each text continues its prompt. The wanted topic is outer space.",
        variants=variants,
        sample_size=8,
        raters_per_item=2,
    )
    key = client.studies.invite_rater(NAME, "visitor").secret
    return signing_in.link(key, links.url("rate", study=NAME))
