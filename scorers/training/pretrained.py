"""The pretrained encoder that training starts from: all of it, or only its word vectors."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
import transformers
from torch import Tensor
from torch.nn import functional

from model_store.bundle import Bundle
from model_store.manifest import TOKENIZER
from scorers.errors import TrainingError
from scorers.runtime.tokenizers.loading import open_tokenizer
from scorers.runtime.tokenizers.subwords import ID_SHIFT
from scorers.runtime.tokenizers.tokens import Tokenizer


@dataclass(frozen=True)
class Pretrained:
    name: str
    encoder: Any
    vectors: Tensor
    """A row for each id that `tokenizer` gives."""
    tokenizer: Tokenizer
    tokenizer_json: bytes
    wordpiece: bool

    @classmethod
    def load(cls, name: str) -> "Pretrained":
        """Load from Hugging Face or a folder."""
        transformers.logging.disable_progress_bar()
        transformers.logging.set_verbosity_error()
        try:
            encoder = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
            theirs = transformers.AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise TrainingError(f"cannot load {name!r}: {str(error).splitlines()[0]}") from error
        if encoder.config.is_encoder_decoder or len(theirs("")["input_ids"]) != 2:
            raise TrainingError(f"{name!r} is not an encoder, such as BERT, RoBERTa or MiniLM")

        # With no added tokens, a user's "[SEP]" is text. Cutting and padding are the batcher's job.
        bare: dict[str, object] = {"added_tokens": [], "truncation": None, "padding": None}
        fields = orjson.loads(theirs.backend_tokenizer.to_str()) | bare
        wordpiece = (theirs.cls_token, theirs.pad_token_id, fields["model"]["type"]) == (
            "[CLS]",
            0,
            "WordPiece",
        )
        # A folder's full path would say more about this machine than about the model.
        shown = Path(name).name if Path(name).is_dir() else name
        return cls._of(shown, encoder, orjson.dumps(fields), wordpiece)

    @classmethod
    def untrained(cls, bundle: Bundle, config: dict[str, Any]) -> "Pretrained":
        """Build a bundle's encoder with random weights, which the caller then replaces."""
        encoder = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config), attn_implementation="eager"
        )
        manifest, tokenizer_json = bundle.manifest, (bundle.folder / TOKENIZER).read_bytes()
        return cls._of(manifest.reference, encoder, tokenizer_json, manifest.wordpiece)

    @classmethod
    def _of(cls, name: str, encoder: Any, tokenizer_json: bytes, wordpiece: bool) -> "Pretrained":
        vectors = encoder.get_input_embeddings().weight.detach().float()
        vectors = vectors if wordpiece else functional.pad(vectors, (0, 0, ID_SHIFT, 0))
        with tempfile.NamedTemporaryFile() as file:
            file.write(tokenizer_json)
            file.flush()
            tokenizer = open_tokenizer(Path(file.name), wordpiece)
        return cls(name, encoder.float(), vectors, tokenizer, tokenizer_json, wordpiece)

    @property
    def config(self) -> dict[str, Any]:
        fields = orjson.loads(self.encoder.config.to_json_string())
        return {name: value for name, value in fields.items() if not name.startswith("_")}
