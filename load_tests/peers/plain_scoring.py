"""The bundled models on the usual libraries: fp32 ONNX, `tokenizers`, batches sorted by length.

It reads no spoiler marks, cuts a text at the window and takes no second look at a masked review,
so it does a little less than feedscore.
"""

import os
from collections import defaultdict
from itertools import accumulate, pairwise

import numpy as np
import onnxruntime as ort
from tokenizers import Encoding, Tokenizer

from model_store.bundle import Bundle
from model_store.manifest import TOKENIZER
from scorers.text.sentences import split_sentences

os.environ["TOKENIZERS_PARALLELISM"] = "false"


def session(path: object) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(path, options)


def top_words(text: str, encoding: Encoding, attention: list[float]) -> list[dict]:
    weights, spans = defaultdict(float), {}
    for word, (start, end), weight in zip(
        encoding.word_ids, encoding.offsets, attention, strict=False
    ):
        if word is not None and text[start].isalnum():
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
        self.tokenizer.enable_truncation(manifest.window)
        self.session = session(bundle.folder / manifest.graphs["portable"].file)
        self.context = manifest.context and session(bundle.folder / manifest.context)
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

    def calibrated(self, logits: np.ndarray) -> list[float]:
        calibration = self.manifest.calibration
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

    def reviews(self, reviews: list[dict]) -> list[dict]:
        spans = [split_sentences(review["text"]) for review in reviews]
        texts = [r["text"][a:b] for r, its in zip(reviews, spans, strict=True) for a, b in its]
        features, words = self.read(texts, 8)
        bounds = pairwise([0, *accumulate(map(len, spans))])
        return [
            self.masked(review, its, features[first:last], words[first:last])
            for review, its, (first, last) in zip(reviews, spans, bounds, strict=True)
        ]

    def masked(self, review: dict, spans: list, features: np.ndarray, words: list) -> dict:
        scores = self.calibrated(self.context.run(None, {"features": features})[0]) if spans else []
        text, threshold = review.pop("text"), self.manifest.threshold
        sentences = [
            {"start": start, "end": end, "spoiler": score, "masked": score >= threshold}
            | {
                "attention": [
                    {"start": start + w["start"], "end": start + w["end"], "weight": w["weight"]}
                    for w in top
                ]
            }
            for (start, end), score, top in zip(spans, scores, words, strict=True)
        ]
        for each in reversed(sentences):
            if each["masked"]:
                text = f"{text[: each['start']]}[spoiler hidden]{text[each['end'] :]}"
        spoiler = max(scores, default=0.0)
        return review | {"spoiler": spoiler, "masked_text": text, "sentences": sentences}
