"""Time the reviews scorer of whichever checkout is on the path, with a model that costs nothing.

It takes a JSON list of reviews, and then prints the CPU of one pass for each further line.
"""

import gc
import sys
import time

import onnxruntime
import orjson

import scorers

if __name__ == "__main__":
    scorer = scorers.load("reviews", device="cpu", threads=1)
    reviews = list(map(orjson.dumps, orjson.loads(input())))
    # Batches and model calls are as large as on a GPU, where this cost is the limit.
    batches = [reviews[at : at + 700] for at in range(0, len(reviews), 700)]
    budget = type(scorer.model.session.budget)
    scorer.model.session.budget = budget(tokens=32_768, padding=16_384)
    session, run, outputs = onnxruntime.InferenceSession, onnxruntime.InferenceSession.run, []
    # The real outputs are played back, so that the same reviews are masked and read again.
    session.run = lambda *given: outputs.append(run(*given)) or outputs[-1]
    for batch in batches:
        scorer.score_json(batch)
    gc.set_threshold(100_000, 5, 5)
    gc.freeze()
    for _ in sys.stdin:
        recorded, started = iter(outputs), time.process_time()
        session.run = lambda *_, recorded=recorded: next(recorded)
        for batch in batches:
            scorer.score_json(batch)
        print((time.process_time() - started) / len(reviews) * 1e6, flush=True)
