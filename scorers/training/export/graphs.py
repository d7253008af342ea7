"""Derive each device's ONNX graph from one set of 8-bit weights."""

import copy
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from model_store.manifest import WEIGHTS
from scorers.runtime.tokenizers.tokens import Floats, Ints
from scorers.training.export.external_weights import link_external_weights
from scorers.training.export.fusion import fused_nodes

MIN_QUANTISED_SIZE, MIN_PRODUCT_SIZE = 16_384, 4096
"""Smaller matrices stay fp32: they cost little room or time, and rounding costs accuracy."""
EVEN_ENOUGH = 4
"""Channels within this factor of the median are not worth a pass to balance them."""
MATRIX_LEVELS = 64
"""x86 without VNNI sums two 8-bit products in 16 bits, which larger weights would overflow."""
TABLE_LEVELS = 127
MIN_EXTERNAL_BYTES = 1024


def derive_graphs(
    exported: ModelProto, samples: Iterable[Mapping[str, Ints]], encoder: bytes | None = None
) -> dict[str, bytes]:
    """Return the files of a bundle: a graph for each target, and the weights that they share.

    What lies in `encoder`, a safetensors file, is read from there and not stored.
    """
    peaks = _activation_peaks(exported, samples)
    portable = _with_8_bit_weights(exported, peaks)
    graphs = {
        "portable.onnx": portable,
        "cpu.onnx": _with_integer_products(portable, peaks),
        "cuda.onnx": _in_half_precision(_fused(portable)),
    }
    if encoder:
        link_external_weights(graphs.values(), portable, _large_weights(exported), encoder)
    weights = _share_weights(graphs.values())
    return {name: graph.SerializeToString() for name, graph in graphs.items()} | {WEIGHTS: weights}


def derive_small_graph(exported: ModelProto, samples: Iterable[Mapping[str, Ints]]) -> bytes:
    """Return one graph that holds its own 8-bit weights, and computes in fp32."""
    return _with_8_bit_weights(exported, _activation_peaks(exported, samples)).SerializeToString()


def strip_provenance(model: ModelProto) -> None:
    """The exporter notes stack traces, with the paths of the machine that trained."""
    graph = model.graph
    del graph.value_info[:]
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]  # type: ignore[attr-defined]


def _large_weights(model: ModelProto) -> dict[str, Floats]:
    least = {n.input[1]: MIN_PRODUCT_SIZE for n in model.graph.node if n.op_type == "MatMul"}
    return {
        tensor.name: numpy_helper.to_array(tensor)
        for tensor in model.graph.initializer
        if len(tensor.dims) == 2
        and np.prod(tensor.dims) >= least.get(tensor.name, MIN_QUANTISED_SIZE)
    }


Ranges = dict[str, tuple[Floats, Floats]]


def _activation_peaks(model: ModelProto, samples: Iterable[Mapping[str, Ints]]) -> Ranges:
    """Return each channel's least and greatest input to each large matrix product."""
    weights = _large_weights(model)
    products = [n for n in model.graph.node if n.op_type == "MatMul" and n.input[1] in weights]
    names = sorted({node.input[0] for node in products})
    if not names:
        return {}
    probe = copy.deepcopy(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = ort.InferenceSession(probe.SerializeToString())
    ranges: Ranges = {}
    for feed in samples:
        for name, values in zip(names, session.run(names, feed), strict=True):
            by_token = values.shape[:-1] == feed["tokens"].shape
            real = values[feed["tokens"] != 0] if by_token else values.reshape(-1, values.shape[-1])
            low, high = ranges.get(name, (0, 0))
            ranges[name] = np.minimum(low, real.min(0)), np.maximum(high, real.max(0))
    return ranges


def _balance(low: Floats, high: Floats) -> Floats:
    """What each channel is divided by, and its weights multiplied by (as in SmoothQuant).

    A few channels of a BERT run far larger than the rest, and would take most of the 8 bits.
    """
    peak = np.maximum(-low, high) + 1e-6
    excess = np.maximum(peak / np.median(peak), 1)
    return np.asarray(np.sqrt(excess) ** (excess.max() > EVEN_ENOUGH), np.float32)


def _add(model: ModelProto, name: str, array: NDArray[np.generic]) -> str:
    model.graph.initializer.append(numpy_helper.from_array(array, name))
    return name


def _rebuild(model: ModelProto, nodes: list[NodeProto]) -> None:
    """Set the nodes, less any node or weight that no output needs."""
    needed, kept = {output.name for output in model.graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(copy.copy(node))
    tensors = [copy.copy(tensor) for tensor in model.graph.initializer if tensor.name in needed]
    del model.graph.node[:], model.graph.initializer[:]
    model.graph.node.extend(reversed(kept))
    model.graph.initializer.extend(tensors)


def _with_8_bit_weights(exported: ModelProto, ranges: Ranges) -> ModelProto:
    """Each large weight becomes `int8 * scale`, which ONNX Runtime multiplies out at load."""
    model = copy.deepcopy(exported)
    weights = _large_weights(model)
    inputs = {n.input[1]: n.input[0] for n in model.graph.node if n.op_type == "MatMul"}
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.name += ".fp32"
    restoring = []
    for name, weight in weights.items():
        if name in inputs:
            balance, axis, levels = _balance(*ranges[inputs[name]])[:, None], 0, MATRIX_LEVELS
        else:
            balance, axis, levels = np.ones(1, np.float32), 1, TABLE_LEVELS
        scale = np.maximum(np.abs(weight * balance).max(axis, keepdims=True), 1e-6) / levels
        rounded = _add(model, f"{name}.int8", np.rint(weight * balance / scale).astype(np.int8))
        scale_name = _add(model, f"{name}.scale", scale.ravel() if axis == 0 else scale)
        restoring += [
            helper.make_node("Cast", [rounded], [f"{name}.cast"], to=TensorProto.FLOAT),
            helper.make_node("Mul", [f"{name}.cast", scale_name], [f"{name}.balanced"]),
            helper.make_node(
                "Div", [f"{name}.balanced", _add(model, f"{name}.balance", balance)], [name]
            ),
        ]
    _rebuild(model, [*restoring, *model.graph.node])
    return model


def _with_integer_products(portable: ModelProto, ranges: Ranges) -> ModelProto:
    """Large products run in int8. Scales are fixed here, so no row can affect another."""
    model = copy.deepcopy(portable)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    stored = {tensor.name for tensor in model.graph.initializer}
    nodes, quantised = [], set()
    for node in model.graph.node:
        if node.op_type != "MatMul" or f"{node.input[1]}.int8" not in stored:
            nodes.append(node)
            continue
        values, weight = node.input
        rounded, step, zero = f"{values}.uint8", f"{values}.step", f"{values}.zero"
        if values not in quantised:
            quantised.add(values)
            balance = _balance(*ranges[values])
            low, high = (ranges[values][0] / balance).min(), (ranges[values][1] / balance).max()
            _add(model, step, np.array((high - low) / 255, np.float32))
            _add(model, zero, np.array(np.rint(-low * 255 / (high - low)), np.uint8))
            even = values
            if balance.max() > 1:
                even, shrink = f"{values}.even", _add(model, f"{values}.shrink", 1 / balance)
                nodes.append(helper.make_node("Mul", [values, shrink], [even]))
            nodes.append(helper.make_node("QuantizeLinear", [even, step, zero], [rounded]))
        operands = [rounded, f"{weight}.int8", step, f"{weight}.scale", zero]
        nodes.append(
            helper.make_node("MatMulIntegerToFloat", operands, node.output, domain="com.microsoft")
        )
    _rebuild(model, list(_with_biases_inside(model, nodes)))
    return model


def _with_biases_inside(model: ModelProto, nodes: list[NodeProto]) -> Iterator[NodeProto]:
    """An integer product can add its bias as it writes, which saves a pass over its output."""
    vectors = {tensor.name for tensor in model.graph.initializer if len(tensor.dims) == 1}
    products = {n.output[0]: n for n in nodes if n.op_type == "MatMulIntegerToFloat"}
    for node in nodes:
        if node.op_type == "Add" and node.input[0] in products and node.input[1] in vectors:
            product = products[node.input[0]]
            operands = [*product.input, "", node.input[1]]
            yield helper.make_node(product.op_type, operands, node.output, domain=product.domain)
        else:
            yield node


def _fused(portable: ModelProto) -> ModelProto:
    model = copy.deepcopy(portable)
    _rebuild(model, fused_nodes(model))
    return model


def _in_half_precision(portable: ModelProto) -> ModelProto:
    """Compute in fp16, from the same stored weights. Inputs and outputs keep their types."""
    model = copy.deepcopy(portable)
    graph = model.graph
    restoring = [n for n in graph.node if n.input and n.input[-1].endswith(RESTORING_SUFFIXES)]
    computing = [node for node in graph.node if node not in restoring]
    constants = [
        tensor.name for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT
    ] + [node.output[0] for node in restoring]
    outputs = [output.name for output in graph.output]
    halved = {name: f"{name}.fp16" for name in constants + outputs}
    for node in computing:
        node.input[:] = [halved.get(name, name) for name in node.input]
        node.output[:] = [halved.get(name, name) for name in node.output]
        for attribute in node.attribute:
            if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
                attribute.i = TensorProto.FLOAT16
    down = [helper.make_node("Cast", [n], [halved[n]], to=TensorProto.FLOAT16) for n in constants]
    up = [helper.make_node("Cast", [halved[n]], [n], to=TensorProto.FLOAT) for n in outputs]
    _rebuild(model, [*restoring, *down, *computing, *up])
    return model


RESTORING_SUFFIXES = (".int8", ".scale", ".balance")


def _share_weights(models: Iterable[ModelProto]) -> bytes:
    """Move the weights out of the graphs into one file, each of them once."""
    weights = bytearray()
    offsets: dict[bytes, int] = {}
    for model in models:
        for tensor in model.graph.initializer:
            if len(content := tensor.raw_data) < MIN_EXTERNAL_BYTES:
                continue
            if content not in offsets:
                weights += bytes(-len(weights) % 64)
                offsets[content] = len(weights)
                weights += content
            onnx.external_data_helper.set_external_data(
                tensor, WEIGHTS, offsets[content], len(content)
            )
            tensor.ClearField("raw_data")
    return bytes(weights)
