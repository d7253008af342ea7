"""Choose the tokenizer for a bundle."""

from pathlib import Path

from scorers.runtime.tokenizers.tokens import Tokenizer


def open_tokenizer(path: Path, wordpiece: bool) -> Tokenizer:
    if wordpiece:
        from scorers.runtime.tokenizers.wordpiece import WordPieceTokenizer

        return WordPieceTokenizer(path)
    from scorers.runtime.tokenizers.subwords import SubwordTokenizer

    return SubwordTokenizer(path)
