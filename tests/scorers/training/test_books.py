import dataclasses
import random
import shutil

import orjson
import pytest

import scorers
from model_store import encoders
from model_store.errors import BundleError
from model_store.store import ModelStore
from scorers import Kind
from scorers.events.files import DataSource
from scorers.training import books as success
from scorers.training.job import TrainingJob


def book(chance, word, genre):
    words = ["the", "a", "big", word, {"fable": "red", "saga": "blue"}[genre]]
    return " ".join(" ".join(chance.choices(words, k=8)) + "." for _ in range(60))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, bert):
    """Readers like cats, and a fable is red. The encoder is linked, as if from Hugging Face."""
    chance, folder, rows = random.Random(0), tmp_path_factory.mktemp("books"), []
    for number in range(100):
        word, genre = chance.choice(["cats", "tax"]), chance.choice(["fable", "saga"])
        rating = 4.1 if word == "cats" else 3.1
        rows.append(
            {"id": number, "text": book(chance, word, genre), "genre": genre, "rating": rating}
        )
    (file := folder / "books.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rows)))
    job = TrainingJob(
        Kind.BOOKS, "tiny", ModelStore(folder), [DataSource.of_file(file)], "hub/tiny"
    )
    with pytest.MonkeyPatch.context() as patch:
        load, locate = success.Pretrained.load, encoders.locate
        patch.setattr(success.Pretrained, "load", lambda _: load(bert))
        patch.setattr(encoders, "locate", lambda name, *_, **__: locate(name, file.parent / bert))
        return folder, file, success.train(dataclasses.replace(job, link_encoder=True))


def test_success_and_genre_are_learnt(trained, bert):
    folder, _, bundle = trained
    scorer, chance = scorers.load("books", "tiny", store=folder, encoder=bert), random.Random(1)
    texts = book(chance, "cats", "fable"), book(chance, "tax", "saga")
    liked, other = scorer.score([{"id": 1, "text": text} for text in texts])
    assert liked["success"] > 0.8 > 0.2 > other["success"]
    assert (liked["genre"], other["genre"]) == ("fable", "saga")
    assert bundle.manifest.metrics["test, as served"][0].value == 1
    assert "test, without readability" in bundle.manifest.metrics


def test_a_linked_encoder_stays_out_of_the_bundle_and_is_held_to_its_hash(trained, bert, tmp_path):
    folder, _, bundle = trained
    # One of its six matrices alone would be 16,384 bytes.
    assert (bundle.folder / "weights.bin").stat().st_size < 16_384 * 2
    shutil.copytree(bert, other := tmp_path / "other")
    with (other / "model.safetensors").open("ab") as file:
        file.write(b" ")
    with pytest.raises(BundleError, match="does not match the hash of hub/tiny"):
        scorers.load("books", "tiny", store=folder, encoder=other)


def test_evaluate_replay_and_explain(trained, bert, feedscore, tmp_path):
    folder, file, _ = trained

    def run(*arguments):
        done = feedscore(
            *arguments, "--model", "tiny", "--models", folder, "--encoder", bert, "--json"
        )
        assert done.returncode == 0, done.stderr.decode()
        return orjson.loads(done.stdout)

    [f1, _] = run("evaluate", "books", file)["figures"]
    assert (f1["measure"], f1["value"], f1["count"]) == ("weighted F1", 1, 100)
    assert run("replay", "books", "--file", file, "--labels", file)["quality"][0]["model"] == f1
    explained = run("explain", "books", file, "--report", tmp_path / "a.html")
    assert len(explained["gradients"]) == 5
    assert {row["genre"] for row in explained["map"]} == {"fable", "saga"}
    assert (tmp_path / "a.html").read_text().count("<img") == 2
