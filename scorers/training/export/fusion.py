"""Replace a BERT's plain steps with ONNX Runtime's fused GPU kernels.

On a CPU, these kernels are no faster than the plain steps.
"""

from collections.abc import Callable, Iterator

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

DOMAIN = "com.microsoft"
LENGTHS = "tokens.lengths"


def fused_nodes(model: ModelProto) -> list[NodeProto]:
    """Return the graph's new nodes, among them the old ones that are no longer needed."""
    graph = model.graph
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    for name, value in ("fusion.one", 1), ("fusion.last", -1):
        graph.initializer.append(numpy_helper.from_array(np.array(value, np.int64), name))
    fusion = Fusion(model)
    fusers: dict[str, Callable[[NodeProto], Iterator[NodeProto]]] = {
        "Reshape": fusion.attention,
        "LayerNormalization": fusion.residual_norm,
        "Gelu": fusion.gelu,
    }
    nodes = [
        helper.make_node("Sign", ["tokens"], ["tokens.real"]),
        helper.make_node("CumSum", ["tokens.real", "fusion.one"], ["tokens.count"]),
        helper.make_node("Gather", ["tokens.count", "fusion.last"], ["tokens.total"], axis=1),
        helper.make_node("Cast", ["tokens.total"], [LENGTHS], to=TensorProto.INT32),
    ]
    for node in graph.node:
        nodes += (node.op_type in fusers and list(fusers[node.op_type](node))) or [node]
    return nodes


class Fusion:
    """Each method yields the nodes that replace the last one of its pattern, if that fits."""

    def __init__(self, model: ModelProto) -> None:
        self._producers = {name: node for node in model.graph.node for name in node.output}
        self._constants = {tensor.name: tensor for tensor in model.graph.initializer}

    def _above(self, node: NodeProto | None, *path: tuple[int, str]) -> NodeProto | None:
        """Follow inputs by their places, while each comes from the named operator."""
        for place, operator in path:
            node = node and self._producers.get(node.input[place])
            if not node or node.op_type != operator:
                return None
        return node

    def attention(self, joined: NodeProto) -> Iterator[NodeProto]:
        """This is the attention of `EncoderLayer`, with its three projections."""
        mixed = self._above(joined, (0, "Transpose"), (0, "MatMul"))
        affinity = self._above(mixed, (0, "Softmax"), (0, "Add"), (0, "Div"), (0, "MatMul"))
        by_head = [
            self._above(user, (place, "Transpose"), (0, "Reshape"))
            for user, place in ((affinity, 0), (affinity, 1), (mixed, 1))
        ]
        sums = [found for each in by_head if (found := self._above(each, (0, "Add")))]
        products = [found for each in sums if (found := self._above(each, (0, "MatMul")))]
        shape = self._above(by_head[0], (1, "Concat"))
        if len(products) < 3 or not shape:
            return
        weight, bias = f"{joined.output[0]}.weight", f"{joined.output[0]}.bias"
        yield helper.make_node("Concat", [each.input[1] for each in products], [weight], axis=1)
        yield helper.make_node("Concat", [each.input[1] for each in sums], [bias], axis=0)
        heads = numpy_helper.to_array(self._constants[shape.input[2]]).item()
        operands = [products[0].input[0], weight, bias, LENGTHS]
        yield helper.make_node("Attention", operands, joined.output, domain=DOMAIN, num_heads=heads)

    def residual_norm(self, norm: NodeProto) -> Iterator[NodeProto]:
        residual = self._above(norm, (0, "Add"))
        biased = self._above(residual, (1, "Add"))
        if residual and biased and self._has_bias(biased) and len(norm.input) == 3:
            epsilon = next((each.f for each in norm.attribute if each.name == "epsilon"), 1e-5)
            operands = [biased.input[0], residual.input[0], *norm.input[1:], biased.input[1]]
            yield helper.make_node(
                "SkipLayerNormalization", operands, norm.output, domain=DOMAIN, epsilon=epsilon
            )

    def gelu(self, gelu: NodeProto) -> Iterator[NodeProto]:
        if (biased := self._above(gelu, (0, "Add"))) and self._has_bias(biased):
            yield helper.make_node("BiasGelu", biased.input, gelu.output, domain=DOMAIN)

    def _has_bias(self, add: NodeProto) -> bool:
        return add.input[1] in self._constants and len(self._constants[add.input[1]].dims) == 1
