import random

import pytest
from tokenizers import Tokenizer

from model_store.manifest import TOKENIZER
from model_store.store import BUNDLED, ModelStore
from scorers.runtime.tokenizers.wordpiece import WordPieceTokenizer

PATH = ModelStore(BUNDLED).find("reviews", "default").folder / TOKENIZER


@pytest.mark.parametrize(
    "alphabet", ["abc", "\u0301", "é", "日本語", "😀!", "ab\u3000", "한a\u0301,"]
)
@pytest.mark.parametrize("size", [130, 70_001, 200_000])
def test_text_with_no_spaces_gets_the_reference_ids(alphabet, size):
    (reference := Tokenizer.from_file(str(PATH))).no_truncation()
    reference.no_padding()
    texts = ["It's short.", "a" + "".join(random.Random(0).choices(alphabet, k=size)), "End"]
    expected = [id_ for t in texts for id_ in reference.encode(t, add_special_tokens=False).ids]
    assert WordPieceTokenizer(PATH).encode(texts).ids.tolist() == expected
