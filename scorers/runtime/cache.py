"""Keep what a costly model made of its input, by a hash of the model's version and that input."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

import orjson

from scorers.runtime.model import Model

CACHE_FORMAT = 4
"""Part of each key. Raise it when splitting, or what a scorer keeps, changes."""

Input = TypeVar("Input")
Result = TypeVar("Result")


class Cache(Protocol):
    def get(self, keys: Sequence[str]) -> Sequence[bytes | None]: ...
    def put(self, entries: Mapping[str, bytes]) -> None: ...


def cached(
    compute: Callable[[list[Input]], dict[Input, Result]],
    inputs: list[Input],
    model: Model,
    cache: Cache | None,
) -> dict[Input, Result]:
    """Inputs and results must survive JSON."""
    if cache is None:
        return compute(inputs)
    keys = {each: _key(model, each) for each in inputs}
    found = zip(keys, cache.get(list(keys.values())), strict=True)
    recalled = {each: orjson.loads(entry) for each, entry in found if entry is not None}
    computed = compute([each for each in keys if each not in recalled])
    cache.put({keys[each]: orjson.dumps(result) for each, result in computed.items()})
    return recalled | computed


def _key(model: Model, given: object) -> str:
    deciding = CACHE_FORMAT, model.manifest.version, model.session.device, given
    return hashlib.blake2b(orjson.dumps(deciding), digest_size=16).hexdigest()
