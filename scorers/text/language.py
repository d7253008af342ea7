"""Tell which sentences the spoiler model cannot read. It knows English, in the Latin script."""

import re
from typing import Literal

from scorers.text.punctuation import punctuation

OutOfScope = Literal["script", "language", "word_length"]

LETTER = re.compile(r"[^\W\d_]")
OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u024f\u1e00-\u1eff]")
WORD = re.compile(r"\w+")
MAX_WORD_CHARACTERS = 100
"""WordPiece reads a longer one as a single unknown token."""

_ENGLISH = """a an and are as at be but by for from had has have he her his i if in is it its me my
not of on or s she so t that the their they this to was we were what when who will with you your"""
# Common in one of these languages, and no English word.
_FOREIGN = """
al como cuando de del el ella es está esta este la las lo los muere muy más para pero por que se su
un una y
au aux avec ce dans des du elle est et il je le les mais meurt ne pas qui sont très une
aber auch auf das dass der ein eine einen er für ich ist mit nicht sehr sich sie und von zu
ao da ele ela em foi mas muito na não o os uma é è che di della gli molto non
dat een en het hij maar niet voor zij zijn
ale jak jest nie się w z że
att det inte jag och på är ikke jeg og
ama bir bu çok için ve dengan ini itu tidak yang
"""
ENGLISH, FOREIGN = frozenset(_ENGLISH.split()), frozenset(_FOREIGN.split())

_FOREIGN_BYTES = frozenset(word.encode() for word in FOREIGN)
_AS_WORDS = bytes(
    ord(character.lower() if character.isascii() and WORD.match(character) else " ")
    for character in map(chr, range(256))
)
"""A table that puts ASCII words in lower case, and blanks all else."""
_AS_RUNS = re.sub(rb"\S", b"a", _AS_WORDS)
_TOO_LONG = b"a" * (MAX_WORD_CHARACTERS + 1)
_NOT_ASCII_WORD = re.compile(r"[^\W\x00-\x7f]")


def is_all_in_scope(text: str) -> bool:
    """Clear most texts whole, for a small part of what `out_of_scope` costs on each sentence."""
    if not text.isascii() and _NOT_ASCII_WORD.search(punctuation(text)):
        return False
    encoded = text.encode()
    foreign = _FOREIGN_BYTES.intersection(encoded.translate(_AS_WORDS).split())
    return len(foreign) < 2 and _TOO_LONG not in encoded.translate(_AS_RUNS)


def out_of_scope(sentence: str) -> OutOfScope | None:
    # A face such as (ツ), or a name quoted in its own script, leaves a sentence readable.
    others = 0 if sentence.isascii() else len(OTHER_SCRIPT.findall(sentence))
    if others >= 2 and 4 * others >= len(LETTER.findall(sentence)):
        return "script"
    words = WORD.findall(sentence.lower())
    if len(sentence) > MAX_WORD_CHARACTERS and any(
        len(word) > MAX_WORD_CHARACTERS and word.strip("_") for word in words
    ):
        return "word_length"
    foreign = len(FOREIGN.intersection(words))
    if foreign >= 2 and foreign > len(ENGLISH.intersection(words)):
        return "language"
    return None
