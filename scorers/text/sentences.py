"""Split text into sentences, as offsets."""

import re
from itertools import pairwise

import sentencex

from scorers.text.spans import Span, trimmed

LINE = re.compile(r"[^\r\n]+")


def split_sentences(text: str) -> list[Span]:
    """Spans in order that hold every character but the white space between them.

    A line break always ends a sentence, so that the items of a list are judged apart.
    """
    cuts = []
    for line in LINE.finditer(text):
        boundaries = sentencex.get_sentence_boundaries("en", line[0])
        cuts.append(line.start())
        cuts += [line.start() + boundary["start_index"] for boundary in boundaries[1:]]
    return list(trimmed(text, pairwise([*cuts, len(text)])))
