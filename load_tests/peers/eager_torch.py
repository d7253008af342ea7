"""A pretrained encoder in eager PyTorch. For each line of JSON in, it prints the seconds taken.

python -m load_tests.peers.eager_torch MODEL DEVICE THREADS
"""

import json
import sys
import time

import torch
from sentence_transformers import SentenceTransformer

if __name__ == "__main__":
    name, device, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    model = SentenceTransformer(name, device=device)
    model = model.half() if device == "cuda" else model
    for line in sys.stdin:
        sentences, batch_size = json.loads(line)
        started = time.perf_counter()
        model.encode(sentences, batch_size=batch_size)
        print(time.perf_counter() - started, flush=True)
