"""Cut the run-on sentences of casual writing, so that one spoiler does not hide a whole review."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from scorers.text.clauses import DANGLING, OPENERS, dangles
from scorers.text.spans import Span

MIN_CHARACTERS = 20
"""A shorter piece stays with its neighbour, which it may complete: "guess who did it... Snape"."""
RUN_ON_CHARACTERS = 400
"""Cutting the shorter sentences of ordinary prose at their pauses lets parts of spoilers out."""
PIECE_CHARACTERS = range(40, 250)

EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff\ufe0f\u200d"
END_MARKS = f".!?…{EMOJI}"
OPENER = rf"(?i:{'|'.join(sorted(OPENERS))})\b"
CASUAL_END = re.compile(
    rf"""[:{END_MARKS}] (?<![{END_MARKS}].)  # only a run's first mark, or the cost is quadratic
         (?: (?<![.!?:])                    # an emoji or an ellipsis
           | (?<=:) -? [()D]++ (?=\s)       # a smiley
           | (?<!:) (?=[.!?…])              # two or more stops
           | (?<=[a-z]{{2}}[.!?]) (?=(?:{"|".join(sorted(OPENERS | DANGLING))})[ ,'’]) )
         [{END_MARKS}]*+ ["”’)]*+ \s*+ (?=["“‘(]?\w)""",
    re.VERBOSE,
)
PAUSES = [
    re.compile(r"""(?<=[a-z]{3})[.!?]["”’)]*+\s++(?=["“‘(]?[A-Z])"""),
    re.compile(rf"(?:;|\s[-–—]|—)\s*+(?={OPENER}|[A-Z])"),
    re.compile(rf" (?=[A-Z])(?!I\b)(?={OPENER}|The\b)"),
    re.compile(rf",\s*+(?={OPENER}|the\b)"),
    re.compile(rf" (?={OPENER})"),
]
"""The surest come first. The first finds the ends that sentencex skips in quotes and brackets."""


def cut_run_ons(text: str, sentences: Iterable[Span]) -> Iterator[Span]:
    for start, end in sentences:
        # Most sentences have nothing to cut, and this tells so in one call.
        if end - start > RUN_ON_CHARACTERS or CASUAL_END.search(text, start + MIN_CHARACTERS, end):
            yield from pairwise([start, *_cuts(text, start, end), end])
        else:
            yield start, end


def _cuts(text: str, start: int, end: int) -> Iterator[int]:
    """Yield the places inside a sentence where another begins."""
    for mark in CASUAL_END.finditer(text, start + MIN_CHARACTERS, end):
        shorter = min(mark.start() - start, end - mark.end())
        if shorter >= MIN_CHARACTERS and not dangles(text, mark.start()):
            yield from _cuts_at_pauses(text, start, mark.end())
            yield (start := mark.end())
    yield from _cuts_at_pauses(text, start, end)


def _cuts_at_pauses(text: str, start: int, end: int) -> Iterator[int]:
    if end - start <= RUN_ON_CHARACTERS:
        return
    least, most = PIECE_CHARACTERS.start, PIECE_CHARACTERS.stop
    while end - start > most:
        last = min(start + most, end - least)
        pauses = (each for pause in PAUSES for each in pause.finditer(text, start + least, last))
        if cut := next((each.end() for each in pauses if not dangles(text, each.start())), None):
            yield cut
        start = cut or last
