"""Splits a text into sentences."""

import regex

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Gen|Gov|Sen|Rep|No|vs"
_BREAK = regex.compile(
    rf"""  \n
        | (?<=[。！？][”’」）]*)(?![。！？”’」）])
        | (?<=[.!?]["'”’)]*)(?<!\b(?:{_TITLES}|\p{{L}})\.)\s
    """,
    regex.VERBOSE,
)
_WORDY = regex.compile(r"[\p{L}\p{N}]").search


def sentences(text: str) -> list[str]:
    """Initials and common titles do not end one. Pieces with no letter or digit are dropped."""
    return [piece.strip() for piece in _BREAK.split(text) if _WORDY(piece)]
