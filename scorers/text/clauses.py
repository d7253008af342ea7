"""The words that show where an English clause begins, and where one cannot end."""

import re

_OPENERS = """although anyway but he honestly however i if im it its maybe my oh overall she
then there they this unfortunately we yeah yes"""
_DANGLING = """a an and are as at be because but by for from he his i if in into is my of or our
she than that the their they to was we were when where which who with your"""
OPENERS, DANGLING = frozenset(_OPENERS.split()), frozenset(_DANGLING.split())

LAST_WORD = re.compile(r"(?<![\w'’])\w+(?=\s*\Z)")
LOOK_BACK = 12


def dangles(text: str, end: int) -> bool:
    """Return whether the word before `end` needs more after it, as in "the killer is"."""
    word = LAST_WORD.search(text, max(end - LOOK_BACK, 0), end)
    return word is not None and word[0].lower() in DANGLING
