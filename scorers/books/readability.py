"""Five readability indices of English prose."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from scorers.runtime.tokenizers.subwords import WORD

INDEX_NAMES = {
    "fres": "Flesch reading ease",
    "fkg": "Flesch-Kincaid grade",
    "smog": "SMOG grade",
    "cli": "Coleman-Liau index",
    "ari": "Automated readability index",
}
INDICES = list(INDEX_NAMES)
"""Flesch reading ease, Flesch-Kincaid grade, SMOG, Coleman-Liau, automated readability."""

VOWELS = re.compile("[aeiouy]+")
SILENT = re.compile(r"(?:[^aeiouyl]e|[aeiouyl]le|[^aeiouydt]ed|[^aeiouyscxzghl]es|[aeiouy]les)$")


def syllables(word: str) -> int:
    """Count the runs of vowels, less a silent ending."""
    return max(len(VOWELS.findall(word)) - bool(SILENT.search(word)), 1)


def count_words(sentences: Sequence[str]) -> Counter[str]:
    return Counter(WORD.findall(unicodedata.normalize("NFC", " ".join(sentences).lower())))


def readability(words: Counter[str], sentences: int) -> list[float]:
    """Return the indices, in the order of `INDICES`."""
    total = words.total()
    beats = [(syllables(word), count) for word, count in words.items()]
    per_word = sum(each * count for each, count in beats) / total
    long_words = sum(count for each, count in beats if each >= 3)
    letters = sum(sum(map(str.isalnum, word)) * count for word, count in words.items()) / total
    length = total / sentences
    return [
        206.835 - 1.015 * length - 84.6 * per_word,
        0.39 * length + 11.8 * per_word - 15.59,
        1.043 * math.sqrt(30 * long_words / sentences) + 3.1291,
        5.88 * letters - 29.6 / length - 15.8,
        4.71 * letters + 0.5 * length - 21.43,
    ]
