"""The bundled models on the usual libraries: fp32 ONNX, `tokenizers`, batches sorted by length.

It reads no marks or formatting, and cuts a text at the window, so it does a little less than
feedscore. It takes one second look at a masked review.
"""

import os
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import onnxruntime as ort
from tokenizers import Encoding, Tokenizer

from model_store.bundle import Bundle
from model_store.manifest import TOKENIZER, Calibration
from scorers.runtime.batching import window_starts
from scorers.text.sentences import split_sentences, with_full_stop

CLS, SEP = 101, 102
PLACEHOLDER = "[spoiler hidden]"

os.environ["TOKENIZERS_PARALLELISM"] = "false"


def session(path: object) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def top_words(text: str, encoding: Encoding, attention: Sequence[float]) -> list[dict]:
    weights, spans = defaultdict(float), {}
    for word, (start, end), weight in zip(
        encoding.word_ids, encoding.offsets, attention, strict=False
    ):
        if word is not None and text[start : start + 1].isalnum():
            weights[word] += weight
            spans[word] = spans.get(word, (start,))[0], end
    total = sum(weights.values()) or 1
    return [
        {"text": text[start:end], "start": start, "end": end, "weight": weights[word] / total}
        for word in sorted(weights, key=weights.get, reverse=True)[:3]
        for start, end in [spans[word]]
    ]


class PlainScorer:
    def __init__(self, bundle: Bundle) -> None:
        self.manifest = manifest = bundle.manifest
        self.tokenizer = Tokenizer.from_file(str(bundle.folder / TOKENIZER))
        self.tokenizer.enable_truncation(manifest.sentence_tokens or manifest.window)
        self.session = session(bundle.folder / manifest.graphs["portable"].file)
        self.communities = {c: n for n, c in enumerate(manifest.known.get("community", []), 1)}

    def read(self, texts: list[str], rows_per_run: int, **metadata: np.ndarray) -> tuple:
        encodings = self.tokenizer.encode_batch(texts)
        ids = [encoding.ids for encoding in encodings]
        order = sorted(range(len(texts)), key=lambda index: len(ids[index]))
        features, words = np.empty((len(texts), 1), np.float32), [[]] * len(texts)
        for first in range(0, len(order), rows_per_run):
            rows = order[first : first + rows_per_run]
            width = len(ids[rows[-1]])
            feed = {name: values[rows] for name, values in metadata.items()}
            feed["tokens"] = np.array([ids[row] + [0] * (width - len(ids[row])) for row in rows])
            features[rows], attention = self.session.run(None, feed)
            for row, weights in zip(rows, attention.tolist(), strict=True):
                words[row] = top_words(texts[row], encodings[row], weights)
        return features, words

    def calibrated(self, logits: np.ndarray, calibration: Calibration | None = None) -> list[float]:
        calibration = calibration or self.manifest.calibration
        return (1 / (1 + np.exp(-calibration.slope * logits - calibration.intercept))).tolist()

    def posts(self, posts: list[dict]) -> list[dict]:
        known = [self.communities.get(post["community"].casefold(), 0) for post in posts]
        logits, words = self.read([post["title"] for post in posts], 128, community=np.array(known))
        return [
            post | {"popularity": score, "known_community": community != 0, "attention": top}
            for post, score, community, top in zip(
                posts, self.calibrated(logits[:, 0]), known, words, strict=True
            )
        ]

    def sentences(self, texts: list[str]) -> list[list[dict]]:
        """Pack each text's sentences into windows, as the model was trained."""
        found, windows = [], []
        for text in texts:
            spans = split_sentences(text)
            encodings = self.tokenizer.encode_batch(
                [with_full_stop(text[a:b]) for a, b in spans], add_special_tokens=False
            )
            found.append([{"start": start, "end": end} for start, end in spans])
            parts = [(text, *pair) for pair in zip(found[-1], encodings, strict=True)]
            starts = window_starts([len(each.ids) for *_, each in parts], self.manifest.window - 2)
            windows += [parts[first:last] for first, last in pairwise([*starts, len(parts)])]
        # One window for each call is the fastest on one thread, since it needs no padding.
        for window in windows:
            sizes = [len(encoding.ids) for *_, encoding in window]
            ids = [CLS, *(id_ for *_, encoding in window for id_ in encoding.ids), SEP]
            numbers = np.pad(np.repeat(np.arange(1, len(sizes) + 1), sizes), 1, "edge")
            [logits], [attention] = self.session.run(
                None, {"tokens": [ids], "sentences": [numbers]}
            )
            firsts = np.cumsum([1, *sizes[:-1]])
            spoilers = self.calibrated(logits[firsts, 0])
            outcomes = self.calibrated(logits[firsts, 1], self.manifest.outcome_calibration)
            for (text, part, encoding), first, spoiler, outcome in zip(
                window, firsts, spoilers, outcomes, strict=True
            ):
                start = part["start"]
                weights = attention[first : first + len(encoding.ids)].tolist()
                part |= {
                    "spoiler": spoiler,
                    "outcome": outcome,
                    "masked": spoiler >= self.manifest.threshold,
                }
                part["attention"] = [
                    {"start": start + w["start"], "end": start + w["end"], "weight": w["weight"]}
                    for w in top_words(text[start : part["end"]], encoding, weights)
                ]
        return found

    def reviews(self, reviews: list[dict]) -> list[dict]:
        texts = [review.pop("text") for review in reviews]
        for review, text, parts in zip(reviews, texts, self.sentences(texts), strict=True):
            spoiler = max((part["spoiler"] for part in parts), default=0.0)
            review |= {"spoiler": spoiler, "masked_text": masked(text, parts), "sentences": parts}
        again = [review for review in reviews if review["spoiler"] >= self.manifest.threshold]
        remainders = [
            review["masked_text"].replace(PLACEHOLDER, "\n" * len(PLACEHOLDER)) for review in again
        ]
        for review, parts in zip(again, self.sentences(remainders), strict=True):
            review["masked_text"] = masked(review["masked_text"], parts)
        return reviews


def masked(text: str, parts: list[dict]) -> str:
    for part in reversed(parts):
        if part["masked"]:
            text = f"{text[: part['start']]}{PLACEHOLDER}{text[part['end'] :]}"
    return text
