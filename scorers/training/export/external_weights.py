"""Make graphs read pretrained weights from their safetensors file, and round them at load."""

import copy
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import orjson
from onnx import ModelProto, TensorProto, helper

from model_store.manifest import ENCODER
from scorers.runtime.tokenizers.tokens import Floats


def link_external_weights(
    models: Iterable[ModelProto], portable: ModelProto, weights: Mapping[str, Floats], file: bytes
) -> None:
    """Each 8-bit weight whose original is in `file` becomes the steps that rounded it.

    ONNX Runtime folds those steps once, so the graph runs as if the weight were stored.
    """
    stored = {tensor.name: copy.copy(tensor) for tensor in portable.graph.initializer}
    sources: list[TensorProto] = []
    steps, replaced = [], set()
    for original, place in _matrices(file):
        for name, weight in weights.items():
            for order in (0, 1), (1, 0):
                if name in replaced or not np.array_equal(weight, original.transpose(order)):
                    continue
                replaced.add(name)
                source = TensorProto(name=f"{name}.source", data_type=TensorProto.FLOAT)
                source.dims.extend(original.shape)
                source.data_location = TensorProto.EXTERNAL
                for key, value in place.items():
                    source.external_data.add(key=key, value=str(value))
                sources += source, stored[f"{name}.balance"], stored[f"{name}.scale"]
                made = [f"{name}.{step}" for step in ("turned", "evened", "scaled", "rounded")]
                steps += [
                    helper.make_node("Transpose", [source.name], made[:1], perm=order),
                    helper.make_node("Mul", [made[0], f"{name}.balance"], made[1:2]),
                    helper.make_node("Div", [made[1], f"{name}.scale"], made[2:3]),
                    helper.make_node("Round", made[2:3], made[3:]),
                    helper.make_node("Cast", made[3:], [f"{name}.int8"], to=TensorProto.INT8),
                ]
    dropped = {f"{name}.int8" for name in replaced} | {each.name for each in sources}
    for graph in (model.graph for model in models):
        nodes = list(map(copy.copy, graph.node))
        kept = [copy.copy(tensor) for tensor in graph.initializer if tensor.name not in dropped]
        del graph.node[:], graph.initializer[:]
        graph.node.extend([*steps, *nodes])
        graph.initializer.extend([*kept, *sources])


def _matrices(file: bytes) -> Iterator[tuple[Floats, dict[str, object]]]:
    """Find each matrix's place in the file. safetensors opens with a JSON table of them."""
    data = 8 + int.from_bytes(file[:8], "little")
    for entry in orjson.loads(file[8:data]).values():
        if entry.get("dtype") == "F32" and len(entry["shape"]) == 2:
            start, end = (data + offset for offset in entry["data_offsets"])
            matrix = np.frombuffer(memoryview(file)[start:end], np.float32).reshape(entry["shape"])
            yield matrix, {"location": ENCODER, "offset": start, "length": end - start}
