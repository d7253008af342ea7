"""What a model may read beside the text: an event's community, item, user or item's title."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from scorers.runtime.tokenizers.tokens import Ints, Tokenizer

TITLE = "item_title"
TITLE_TOKENS = 16

Metadata = dict[str, Ints]
"""By event field, with a row for each text."""


class MetadataEncoder:
    def __init__(
        self, fields: Collection[str], known: Mapping[str, list[str]], tokenizer: Tokenizer
    ) -> None:
        self.fields, self._tokenizer = list(fields), tokenizer
        self._numbers = {
            field: {name: number for number, name in enumerate(names, 1)}
            for field, names in known.items()
        }

    def encode(self, columns: Mapping[str, Sequence[str]]) -> Metadata:
        return {field: self._encode(field, columns[field]) for field in self.fields}

    def _encode(self, field: str, values: Sequence[str]) -> Ints:
        if field != TITLE:
            numbers = self._numbers[field]
            found = {value: numbers.get(value.casefold(), 0) for value in set(values)}
            return np.fromiter(map(found.__getitem__, values), np.int64, len(values))
        tokens = self._tokenizer.encode(list(values))
        # The title's last tokens, padded on the left so that they lead into the sentence.
        places = tokens.bounds[1:, None] + np.arange(-TITLE_TOKENS, 0)
        places[places < tokens.bounds[:-1, None]] = -1
        return np.append(tokens.ids.astype(np.int64), 0).take(places)
