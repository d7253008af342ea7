"""Train tiny models on made-up rules, through the command line, and serve them."""

import random

import orjson
import pytest

import scorers
from model_store import bundle
from scorers.errors import TrainingError

torch = pytest.importorskip("torch", reason="needs the train extra")

import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402
import transformers  # noqa: E402

from scorers.training import export, popularity  # noqa: E402
from scorers.training.networks import PopularityNetwork, SpoilerNetwork  # noqa: E402

WORDS = ["cats", "tax", "dies", "the", "a", "new", "old", "red", "blue", "big"]
FILLER = WORDS[3:]


@pytest.fixture(scope="module")
def base_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", ".", "##a", *WORDS]
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(vocabulary),
        hidden_size=128,
        intermediate_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    transformers.BertModel(config).save_pretrained(folder)
    ids = {word: number for number, word in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=ids).save_pretrained(folder)
    return folder


def train(feedscore, tmp_path, base_model, kind, rows, epochs):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    options = ["--name", "tiny", "--base-model", base_model, "--models", tmp_path]
    done = feedscore("train", kind, path, *options, "--epochs", epochs)
    assert done.returncode == 0, done.stderr.decode()
    assert "test, as served on the CPU" in orjson.loads(done.stdout)["metrics"]
    for file in bundle.find(kind, "tiny", tmp_path).folder.glob("*.onnx"):
        assert b"networks.py" not in file.read_bytes()
    return scorers.load(kind, "tiny", store=tmp_path)


def phrase(chance, word):
    return " ".join(chance.sample([*chance.choices(FILLER, k=4), word], 5))


def test_popularity_is_learnt_for_each_community(feedscore, tmp_path, base_model):
    chance, rows = random.Random(0), []
    for second in range(6000):
        community, word = chance.choice(["pets", "money"]), chance.choice(["cats", "tax"])
        liked = (community == "pets") == (word == "cats")
        row = {"community": community, "title": phrase(chance, word), "created_utc": second}
        rows.append(row | {"score": 100 * liked + chance.randint(2, 9)})
    scorer = train(feedscore, tmp_path, base_model, "posts", rows, epochs=8)
    pets, money, unknown = scorer.score(
        [
            {"id": 1, "community": name, "title": "the big red cats a"}
            for name in ("pets", "money", "")
        ]
    )
    assert pets["popularity"] > 0.65 > unknown["popularity"] > 0.35 > money["popularity"]


def test_spoilers_are_learnt_from_authors_marks(feedscore, tmp_path, base_model):
    chance = random.Random(0)
    rows = [
        {"id": number, "text": f"{phrase(chance, 'cats')}.\n>!{phrase(chance, 'dies')}.!<"}
        for number in range(1500)
    ]
    scorer = train(feedscore, tmp_path, base_model, "reviews", rows, epochs=3)
    [result] = scorer.score([{"id": 1, "text": "the big red cats a.\nthe big red dies a."}])
    clean, spoiler = result["sentences"]
    assert clean["spoiler"] < 0.1 < 0.5 < spoiler["spoiler"]


def test_our_encoder_computes_what_bert_does(base_model):
    bert = transformers.BertModel.from_pretrained(base_model).eval()
    network, seen = SpoilerNetwork(bert, 16).eval(), []
    network.head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    tokens = torch.tensor([[2, 7, 8, 3, 0, 0], [2, 9, 9, 10, 11, 3]])
    network(tokens)
    expected = bert(tokens, attention_mask=tokens != 0).last_hidden_state
    torch.testing.assert_close(seen[0][tokens != 0], expected[tokens != 0], atol=1e-4, rtol=0)


def test_export_fails_when_onnx_disagrees_with_torch():
    network = PopularityNetwork(torch.randn(20, 8), communities=1, width=8).for_serving()
    feeds = [{"tokens": np.array([[2, 5, 3, 0]]), "community": np.array([1])}]
    exported = export.to_onnx(network, ["tokens", "community"])
    export.check_export(network, exported, feeds)
    network.head.bias.data += 0.01
    with pytest.raises(TrainingError, match="ONNX disagrees with torch"):
        export.check_export(network, exported, feeds)


def test_posts_are_paired_as_the_study_pairs_them():
    posts = pd.DataFrame(
        {"created_utc": [0, 5, 10, 20, 30, 2000], "score": [10, 1, 25, 31, 50, 900]}
    )
    assert popularity.contests(posts) == [(3, 0)]
