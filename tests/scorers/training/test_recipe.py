"""Every architecture goes one way: train, bundle, evaluate, serve."""

import numpy as np
import orjson
import pytest
import torch
import transformers

import scorers
from model_store.store import ModelStore
from scorers import Kind
from scorers.errors import DataError, TrainingError
from scorers.events.files import DataSource
from scorers.training import train as recipe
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
        return recipe.train(job).manifest, scorers.load(kind, name, store=tmp_path)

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


@pytest.mark.parametrize("architecture", ARCHITECTURES[Kind.REVIEWS])
def test_spoilers_are_learnt_from_authors_marks(train, review_file, architecture):
    rate = 2e-2 if architecture == "bao" else 2e-3
    options = {"architecture": architecture, "epochs": 5, "learning_rate": rate, "base_rate": 0.5}
    assert_finds_the_spoiler(*train(Kind.REVIEWS, review_file, **options))


@pytest.mark.parametrize("encoder", ["roberta", "electra"])
def test_other_encoders(train, review_file, encoder, request):
    options = {"base_model": request.getfixturevalue(encoder), "architecture": "encoder"}
    options |= {"learning_rate": 2e-3, "base_rate": 0.5}
    assert_finds_the_spoiler(*train(Kind.REVIEWS, review_file, **options))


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
