"""Splits a text into sentences, and finds the seam between a prompt and its output."""

import regex

from steerline_evaluators.text.scripts import SPACED_LETTER, with_spaces

_TITLES = "Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|Gen|Gov|Sen|Rep|No|vs"
_BREAK = regex.compile(
    rf"""  \n
        | (?<=[。！？][”’」）]*)(?![。！？”’」）])
        | (?<=[.!?]["'”’)]*)(?<!\b(?:{_TITLES}|\p{{L}})\.)\s
    """,
    regex.VERBOSE,
)
_WORDY = regex.compile(r"[\p{L}\p{N}]").search
_SEAM = regex.compile(rf"(?V1)[{SPACED_LETTER}.,:;!?][{SPACED_LETTER}&&\p{{L}}]").fullmatch


def sentences(text: str) -> list[str]:
    """Initials and common titles do not end one. Pieces with no letter or digit are dropped."""
    return [piece.strip() for piece in _BREAK.split(text) if _WORDY(piece)]


def passages(text: str, most_words: int) -> list[str]:
    """Runs of whole sentences, each as long as the limit allows. There is always one."""
    found = [""]
    for sentence in sentences(text) or [text]:
        longer = f"{found[-1]} {sentence}".lstrip()
        if found[-1] and len(with_spaces(longer).split()) > most_words:
            found.append(sentence)
        else:
            found[-1] = longer
    return found


def may_lack_space(prompt: str, text: str) -> bool:
    """Whether the output's first word would run into the prompt's last."""
    return _SEAM(prompt[-1:] + text[:1]) is not None
