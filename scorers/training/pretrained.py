"""The pretrained encoder that training starts from."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import orjson
import transformers

from scorers.errors import TrainingError
from scorers.tokens import WordTokenizer


@dataclass(frozen=True)
class Pretrained:
    name: str
    encoder: transformers.BertModel
    tokenizer: WordTokenizer
    tokenizer_json: bytes

    @classmethod
    def load(cls, name: str) -> "Pretrained":
        """From Hugging Face or a folder."""
        transformers.logging.disable_progress_bar()
        try:
            encoder = transformers.AutoModel.from_pretrained(name)
            wordpiece = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
        except (OSError, ValueError) as error:
            raise TrainingError(f"cannot load {name!r}: {str(error).splitlines()[0]}") from error
        if not isinstance(encoder, transformers.BertModel) or encoder.config.pad_token_id != 0:
            raise TrainingError(f"{name!r} is not a BERT-style encoder with a WordPiece tokenizer")
        # With no added tokens, a user's "[SEP]" is text. Cutting and padding are the batcher's job.
        bare: dict[str, object] = {"added_tokens": [], "truncation": None, "padding": None}
        tokenizer_json = orjson.dumps(orjson.loads(wordpiece.to_str()) | bare)
        with tempfile.NamedTemporaryFile() as file:
            file.write(tokenizer_json)
            file.flush()
            return cls(name, encoder, WordTokenizer(Path(file.name)), tokenizer_json)
