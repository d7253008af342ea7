"""Every architecture goes one way: train, bundle, evaluate, serve."""

import random

import numpy as np
import orjson
import pytest
import torch
import transformers

import scorers
from model_store.store import ModelStore
from scorers import Kind
from scorers.errors import DataError, TrainingError
from scorers.evaluation.datasets import ReadOptions
from scorers.events.corrections import Corrections, sentence_hash
from scorers.events.files import DataSource
from scorers.kinds import KINDS
from scorers.training import loop
from scorers.training.architectures import ARCHITECTURES
from scorers.training.export import bundle as export
from scorers.training.job import TrainingJob
from scorers.training.networks.encoders import EncoderNetwork
from scorers.training.networks.titles import TitleNetwork
from scorers.training.pretrained import Pretrained


@pytest.fixture
def train(tmp_path, bert):
    def run(kind, file, name="tiny", base_model=bert, **options):
        job = TrainingJob(
            kind, name, ModelStore(tmp_path), [DataSource.of_file(file)], base_model, **options
        )
        return KINDS[kind].trainer(job).manifest, scorers.load(kind, name, store=tmp_path)

    return run


def popularity(scorer, title, *communities):
    events = [{"id": 1, "community": name, "title": title} for name in communities]
    return [result["popularity"] for result in scorer.score(events)]


def assert_finds_the_spoiler(manifest, scorer):
    [result] = scorer.score([{"id": 1, "text": "the big red cats a.\nthe big red dies a."}])
    assert [part["masked"] for part in result["sentences"]] == [False, True]
    assert manifest.metrics["test, as served on the CPU"][0].value > 0.99


@pytest.mark.parametrize("architecture", ARCHITECTURES[Kind.POSTS])
def test_popularity_is_learnt_for_each_community(train, post_file, architecture):
    rate = 1e-3 if architecture == "encoder" else 1e-2
    options = {"architecture": architecture, "epochs": 4, "learning_rate": rate}
    manifest, scorer = train(Kind.POSTS, post_file, **options)
    pets, money = popularity(scorer, "the big red cats a", "pets", "money")
    assert pets > 0.6 > 0.4 > money
    assert manifest.metrics["test, as served on the CPU"][0].value > 0.95


@pytest.mark.parametrize("architecture", ["feedscore", *ARCHITECTURES[Kind.REVIEWS]])
def test_spoilers_are_learnt_from_authors_marks(train, review_file, architecture):
    rate = 2e-2 if architecture == "bao" else 2e-3
    options = {"architecture": architecture, "epochs": 5, "learning_rate": rate, "base_rate": 0.5}
    assert_finds_the_spoiler(*train(Kind.REVIEWS, review_file, **options))


@pytest.mark.parametrize(
    ("encoder", "architecture"), [("roberta", "feedscore"), ("electra", "encoder")]
)
def test_other_encoders(train, review_file, encoder, architecture, request):
    options = {"base_model": request.getfixturevalue(encoder), "architecture": architecture}
    options |= {"learning_rate": 2e-3, "base_rate": 0.5}
    assert_finds_the_spoiler(*train(Kind.REVIEWS, review_file, **options))


def graded(path, count, field="grades"):
    """`dies` is an outcome, and `tax` a lesser spoiler."""
    chance, grade_of, rows = random.Random(0), {"cats": 0, "tax": 1, "dies": 2}, []
    for number in range(count):
        words = chance.choices(["cats"] * 4 + ["tax", "dies"], k=3)
        grades = [grade_of[word] for word in words]
        labels = (
            grades if field == "grades" else [[8 * (g > 0) - 4, 8 * (g > 1) - 4] for g in grades]
        )
        sentences = [
            " ".join(chance.sample(["the", "big", "red", word], 4)) + "." for word in words
        ]
        rows.append({"id": number, "item_id": number % 40, "sentences": sentences, field: labels})
    path.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    return path


def chances(scorer, *words):
    [result] = scorer.score([{"id": 1, "text": "\n\n".join(f"the big {word}." for word in words)}])
    return [(part["spoiler"], part["outcome"]) for part in result["sentences"]]


def test_grades_and_a_teachers_logits_teach_outcomes_and_corrections_continue(train, tmp_path):
    taught = [DataSource.of_file(graded(tmp_path / "taught.jsonl", 300, "logits"))]
    file = graded(tmp_path / "graded.jsonl", 300)
    first, scorer = train(Kind.REVIEWS, file, unlabelled=taught, learning_rate=2e-3)
    cats, tax, dies = before = chances(scorer, "cats", "tax", "dies")
    assert max(*cats, tax[1]) < 0.2 < 0.8 < min(tax[0], *dies)

    _, same = train(Kind.REVIEWS, file, "same", start_from="tiny", epochs=0)
    np.testing.assert_allclose(chances(same, "cats", "tax", "dies"), before, atol=0.02)

    # The moderators hide cats and show tax, and say nothing of anyone who dies.
    rows, corrections = list(map(orjson.loads, file.read_bytes().splitlines())), {}
    for row in rows:
        id_, sentences = str(row["id"]), row.pop("sentences")
        verdicts = {
            sentence_hash(id_, s): "hide" if "cats" in s else "show"
            for s in sentences
            if "dies" not in s
        }
        corrections[id_], row["text"] = Corrections(id_, sentences=verdicts), "\n\n".join(sentences)
    file.write_bytes(b"\n".join(map(orjson.dumps, rows)))
    options = {"read_options": ReadOptions(corrections=corrections), "learning_rate": 2e-3}
    second, scorer = train(Kind.REVIEWS, file, "next", start_from="tiny", epochs=8, **options)
    cats, tax, dies = chances(scorer, "cats", "tax", "dies")
    assert tax[0] < 0.2 < 0.8 < min(cats[0], *dies)
    assert (second.base_model, second.threshold) == (first.reference, first.threshold)


def test_a_gate_is_trained_and_continued_only_if_dev_data_can_vouch_for_it(train, tmp_path):
    few, many = graded(tmp_path / "few.jsonl", 300), graded(tmp_path / "many.jsonl", 2000)
    manifest, scorer = train(Kind.REVIEWS, many, learning_rate=2e-3, epochs=1)
    run, rows = scorer.model.session.run, []
    scorer.model.session.run = lambda feed: rows.extend(feed["tokens"]) or run(feed)
    [(cats, _)] = chances(scorer, "red cats")
    assert (cats < manifest.threshold / 2, len(rows)) == (True, 0)
    [(dies, _)] = chances(scorer, "red dies")
    assert (dies > manifest.threshold, len(rows)) == (True, 1)

    again, _ = train(Kind.REVIEWS, many, "again", start_from="tiny", epochs=0)
    assert again.gate.cutoff == pytest.approx(manifest.gate.cutoff, abs=0.2)
    assert train(Kind.REVIEWS, few, "unsure", start_from="tiny", epochs=0)[0].gate is None


def test_a_student_learns_from_text_that_only_its_teacher_has_labelled(train, post_file, tmp_path):
    train(Kind.POSTS, post_file, "teacher", architecture="logistic", learning_rate=0.05)
    only_cats = tmp_path / "cats.jsonl"
    lines = post_file.read_bytes().splitlines(keepends=True)
    only_cats.write_bytes(b"".join(line for line in lines[:600] if b"pets" in line))
    options = {"teachers": ["teacher"], "unlabelled": [DataSource.of_file(post_file)]}
    manifest, student = train(Kind.POSTS, only_cats, learning_rate=0.01, **options)
    assert popularity(student, "a big tax", "money")[0] > 0.6
    assert [each.use for each in manifest.data] == ["training", "distillation"]


def test_training_is_seeded_and_resumes_to_the_same_model(train, post_file, monkeypatch):
    options = {"architecture": "mlp", "epochs": 2}
    whole, _ = train(Kind.POSTS, post_file, **options)
    clip, steps = torch.nn.utils.clip_grad_norm_, []

    def interrupt_once(*arguments):
        steps.append(clip(*arguments))
        if len(steps) == 14:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        train(Kind.POSTS, post_file, **options)
    assert train(Kind.POSTS, post_file, **options)[0].version == whole.version
    assert len(steps) == 2 * 10 + 1


def test_reviews_with_no_marks_are_refused(train, review_file, tmp_path):
    (plain := tmp_path / "plain.jsonl").write_bytes(review_file.read_bytes().replace(b">!", b""))
    with pytest.raises(DataError, match="need both spoilers and clean sentences"):
        train(Kind.REVIEWS, plain)


def test_a_topic_trains_a_model_that_names_no_folder(
    services, feedscore, post_file, bert, tmp_path
):
    variables = services.environment | {"FEEDSCORE_POSTS_TOPIC": "learn"}
    feedscore("topics", "create", **variables)
    feedscore("send", "posts", post_file, **variables)
    options = ["--base-model", bert, "--models", tmp_path, "--labels", post_file, "--json"]
    done = feedscore("train", "posts", "--topic", "learn", *options, **variables)
    assert done.returncode == 0, done.stderr.decode()
    bundle = ModelStore(tmp_path).find("posts", f"mine@{orjson.loads(done.stdout)['version']}")
    assert bundle.manifest.data[0].rows == 3000
    for file in bundle.folder.iterdir():
        assert str(tmp_path.parent).encode() not in file.read_bytes()
        assert b"titles.py" not in file.read_bytes()


@pytest.mark.parametrize("encoder", ["bert", "roberta"])
def test_our_layers_compute_what_the_library_does(encoder, request):
    pretrained = Pretrained.load(folder := request.getfixturevalue(encoder))
    ids = torch.tensor([[2, 7, 8, 3, 0, 0], [2, 9, 9, 10, 11, 3]])
    real, shift = ids != 0, len(pretrained.vectors) - pretrained.encoder.config.vocab_size
    network, tokens = EncoderNetwork(pretrained, 16).eval(), (ids + shift) * real
    expected = transformers.AutoModel.from_pretrained(folder)(ids, attention_mask=real)[0]
    ours = network.encoder(network.words(tokens), tokens)
    torch.testing.assert_close(ours[real], expected[real], atol=1e-4, rtol=0)


def test_export_fails_when_onnx_disagrees_with_torch():
    network = TitleNetwork(torch.randn(20, 8), communities=2, width=8).for_serving()
    feed = {"tokens": np.array([[2, 5, 3, 0]] * 2), "community": np.array([1, 0])}
    model = export.to_onnx(network, feed, ["features", "attention"])
    expected = [each.detach().numpy() for each in network(*map(torch.tensor, feed.values()))]
    export.check_export(model, [feed], [expected])
    with pytest.raises(TrainingError, match="ONNX disagrees with torch"):
        export.check_export(model, [feed], [[expected[0] + 0.01, expected[1]]])
