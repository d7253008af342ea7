"""Map a producer's field names to ours, for events and for labelled data alike."""

import types
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import AliasChoices, AliasGenerator, AliasPath, TypeAdapter, with_config

Names = Mapping[str, tuple[str, ...]]
"""For each of our fields, the other names that it commonly has."""


@dataclass(frozen=True)
class FieldMap:
    chosen: Mapping[str, str]
    """The user's name for a field comes first. A dot in it leads into a nested object."""
    usual: Names = field(default_factory=dict)

    def names(self, ours: str) -> tuple[str, ...]:
        return (*filter(None, [self.chosen.get(ours)]), ours, *self.usual.get(ours, ()))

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
