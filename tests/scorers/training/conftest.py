"""Tiny encoders and made-up rules, so that every architecture trains in seconds."""

import random

import orjson
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

import transformers  # noqa: E402

FILLER = ["the", "a", "new", "old", "red", "blue", "big"]
WORDS = [".", "cats", "tax", "dies", *FILLER]
SIZE = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2}


def save_encoder(folder, model, config):
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "##a", *WORDS]
    torch.manual_seed(0)
    model(config(vocab_size=len(vocabulary), num_hidden_layers=1, **SIZE)).save_pretrained(folder)
    ids = {word: number for number, word in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=ids).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bert")
    return save_encoder(folder, transformers.BertModel, transformers.BertConfig)


@pytest.fixture(scope="session")
def electra(tmp_path_factory):
    """One that runs through its own code."""
    folder = tmp_path_factory.mktemp("electra")
    return save_encoder(folder, transformers.ElectraModel, transformers.ElectraConfig)


@pytest.fixture(scope="session")
def roberta(tmp_path_factory):
    """With a tokenizer that is not WordPiece."""
    folder = tmp_path_factory.mktemp("roberta")
    blank = transformers.RobertaTokenizer()
    tokenizer = blank.train_new_from_iterator([" ".join(WORDS)] * 9, 400, show_progress=False)
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.RobertaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **SIZE)
    transformers.RobertaModel(config).save_pretrained(folder)
    return str(folder)


def phrase(chance, word):
    return " ".join(chance.sample([*chance.choices(FILLER, k=4), word], 5))


def write(path, rows):
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return path


@pytest.fixture(scope="session")
def post_file(tmp_path_factory):
    """Pets like cats, and money likes tax."""
    chance, rows = random.Random(0), []
    for second in range(3000):
        community, word = chance.choice(["pets", "money"]), chance.choice(["cats", "tax"])
        liked = (community == "pets") == (word == "cats")
        row = {"id": second, "community": community, "title": phrase(chance, word)}
        rows.append(row | {"created_at": second, "score": 100 * liked + chance.randint(2, 9)})
    return write(tmp_path_factory.mktemp("posts") / "posts.jsonl", rows)


@pytest.fixture(scope="session")
def review_file(tmp_path_factory):
    """Authors mark the sentence in which someone dies."""
    chance = random.Random(0)
    rows = [
        {
            "id": number,
            "item_id": number % 40,
            "user_id": number % 7,
            "item_title": "big cats",
            "text": "\n".join(
                chance.sample([f"{phrase(chance, 'cats')}.", f">!{phrase(chance, 'dies')}.!<"], 2)
            ),
        }
        for number in range(600)
    ]
    return write(tmp_path_factory.mktemp("reviews") / "reviews.jsonl", rows)
