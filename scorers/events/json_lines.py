"""Serialise many results in one call, which saves a large buffer for each."""

from collections.abc import Sequence

import orjson

BREAK = orjson.Fragment(b"\n")
"""JSON holds no raw line break of its own."""


def dump_each(results: Sequence[object]) -> list[bytes]:
    spaced: list[object] = [BREAK] * (2 * len(results) + 1)
    spaced[1::2] = results
    return orjson.dumps([0, *spaced, 0]).split(b",\n,")[1:-1]
