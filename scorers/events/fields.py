"""Map a producer's field names to ours, for events and for labelled data alike."""

import types
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, AliasGenerator, AliasPath, TypeAdapter, with_config

Names = Mapping[str, tuple[str, ...]]
"""For each of our fields, the other names that it commonly has."""

USUAL_NAMES: Names = {
    "created_at": ("created_utc",),
    "item_id": ("book_id",),
}
"""These are known in every topic and file."""
FILE_NAMES: dict[str, Names] = {
    "posts": {"title": ("headline",), "community": ("subreddit",)},
    "reviews": {
        "id": ("review_id",),
        "text": ("review_text", "body"),
        "item_id": ("thread",),
        "created_at": ("timestamp",),
    },
}
"""These are known in files too, where a wrong guess can be seen before it does harm."""


class Expected(tuple[str, ...]):
    """The names of a column that a table may lack, but that the user has asked for."""


def column_name(heading: str) -> str:
    return "_".join(heading.lower().split())


@dataclass(frozen=True)
class FieldMap:
    chosen: Mapping[str, str]
    """The user's name for a field comes first. A dot in it leads into a nested object."""
    usual: Names = field(default_factory=dict)

    def names(self, ours: str) -> tuple[str, ...]:
        theirs = [self.chosen[ours], column_name(self.chosen[ours])] if ours in self.chosen else []
        return tuple(
            dict.fromkeys([*theirs, ours, *USUAL_NAMES.get(ours, ()), *self.usual.get(ours, ())])
        )

    def columns(self, required: Collection[str]) -> list[tuple[str, ...]]:
        """Return the names of the columns that a table must have, then of those it ought to."""
        expected = (Expected(self.names(ours)) for ours in self.chosen if ours not in required)
        return [*map(self.names, required), *expected]

    def validator(self, schema: type) -> Callable[[bytes], Any]:
        """Return a function that reads JSON into `schema`, a `TypedDict`, under our names."""
        renamed = with_config(
            alias_generator=AliasGenerator(validation_alias=self._alias), cache_strings="keys"
        )
        return TypeAdapter(
            renamed(types.new_class(schema.__name__, (schema,)))
        ).validator.validate_json

    def _alias(self, ours: str) -> str | AliasChoices:
        first, *others = self.names(ours)
        nested = [AliasPath(*first.split("."))] if "." in first else []
        return AliasChoices(first, *nested, *others) if others else first
