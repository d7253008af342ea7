"""What the online learner reads of a post, as hashed features of its community."""

import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scorers.runtime.tokenizers.tokens import Ints, Tokens

BITS = 20
MIXER = np.uint64(0x9E3779B97F4A7C15)
DOMAIN = re.compile(r"(?:\w+://)?(?:www\.)?([^/?#]*)")

# A feature's value is the deviation that its weight is expected to have.
TOKEN, WORD, PAIR, PRIOR = 0.22, 0.27, 0.45, 0.14
OF_A_POST = {
    "author": 0.38,
    "domain": 0.32,
    "author and domain": 0.25,
    "parent domain": 0.2,
    "top-level domain": 0.07,
    "domain's shape": 0.08,
    "hour": 0.1,
    "weekday": 0.1,
    "weekend and hour": 0.08,
    "first word": 0.12,
    "length": 0.07,
    "capitals": 0.07,
    "constant": 0.25,
}


@dataclass(frozen=True)
class Features:
    """Flat arrays over a batch of posts, in no particular order."""

    post: Ints
    index: Ints
    value: NDArray[np.float64]
    token: Ints
    """The token of the batch that a feature belongs to, or -1."""

    def by_post(self, posts: int) -> list[tuple[Ints, NDArray[np.float64]]]:
        order = np.argsort(self.post, kind="stable")
        cuts = np.searchsorted(self.post[order], np.arange(1, posts))
        return list(
            zip(np.split(self.index[order], cuts), np.split(self.value[order], cuts), strict=True)
        )


def domain_of(url: str) -> str:
    return DOMAIN.match(url.lower())[1]  # type: ignore[index]


def features(
    posts: Sequence[Mapping[str, Any]],
    tokens: Tokens,
    born: Sequence[float],
    bundled: Sequence[float],
) -> Features:
    """`tokens` are of the titles, and `bundled` is the popularity that the bundle gave."""
    count, lengths, ids = len(posts), np.diff(tokens.bounds), tokens.ids.astype(np.uint64)
    every, token_post = np.arange(count), np.repeat(np.arange(count), lengths)
    token_at = np.arange(len(ids))
    per_token = 1 / np.sqrt(lengths[token_post])
    before = np.roll(ids, 1) * (token_at != tokens.bounds[token_post])
    word_counts = np.diff(tokens.word_bounds)
    word_post = np.repeat(every, word_counts)
    word_keys = np.bincount(tokens.word_of_token, _mixed(ids) >> np.uint64(32), len(word_post) + 1)
    word_token = np.zeros(len(word_keys), np.int64)
    word_token[tokens.word_of_token] = token_at
    chance = np.clip(bundled, 1e-4, 1 - 1e-4)

    groups: list[tuple[Any, Any, Any, Any]] = [
        (token_post, ids, TOKEN * per_token, token_at),
        (token_post, before << np.uint64(20) ^ ids, PAIR * per_token, token_at),
        (word_post, word_keys[1:], WORD / np.sqrt(word_counts[word_post]), word_token[1:]),
        (every, np.zeros(count), PRIOR * np.log(chance / (1 - chance)), -1),
    ]
    columns = _columns(posts, np.array(born), lengths)
    groups += [(every, columns[name], value, -1) for name, value in OF_A_POST.items()]
    community = _hashed([post["community"].casefold() for post in posts])
    parts = [
        (
            post,
            _mixed(_mixed(community[post] + np.uint64(number)) + np.asarray(key).astype(np.uint64)),
            np.broadcast_to(value, len(post)),
            np.broadcast_to(token, len(post)),
        )
        for number, (post, key, value, token) in enumerate(groups)
    ]
    post, hashes, value, token = map(np.concatenate, zip(*parts, strict=True))
    return Features(post, (hashes >> np.uint64(64 - BITS)).astype(np.int64), value, token)


def _columns(
    posts: Sequence[Mapping[str, Any]], born: NDArray[np.float64], lengths: Ints
) -> dict[str, Any]:
    domains = [domain_of(post.get("url", "")) for post in posts]
    author, domain = _hashed([str(post.get("author", "")) for post in posts]), _hashed(domains)
    labels = [name.split(".") for name in domains]
    words = [post["title"].split() or [" "] for post in posts]
    # The epoch began on a Thursday, and Monday is 0.
    weekday = (born // 86_400 + 3) % 7
    return {
        "author": author,
        "domain": domain,
        "author and domain": author << np.uint64(32) ^ domain,
        "parent domain": _hashed([".".join(parts[-2:]) for parts in labels]),
        "top-level domain": _hashed([parts[-1] for parts in labels]),
        "domain's shape": [
            len(name) // 5 << 16 | name.count(".") << 1 | ("-" in name) for name in domains
        ],
        "hour": born // 7200 % 12,
        "weekday": weekday,
        "weekend and hour": born // 10_800 % 8 * 2 + (weekday >= 5),
        "first word": _hashed([title[0].casefold() for title in words]),
        "length": 2 * np.log2(1 + lengths),
        "capitals": list(map(_capitals, words)),
        "constant": np.zeros(len(posts)),
    }


def _capitals(words: list[str]) -> int:
    capitals = [word[0].isupper() for word in words]
    return 4 * sum(capitals) // len(words) * 2 + capitals[0]


def _hashed(names: list[str]) -> NDArray[np.uint64]:
    return np.fromiter(map(zlib.crc32, map(str.encode, names)), np.uint64, len(names))


def _mixed(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    values = values * MIXER
    return (values ^ values >> np.uint64(29)) * MIXER
