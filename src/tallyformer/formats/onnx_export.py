"""A model as an ONNX graph: ``input_ids`` [batch, length] in, ``logits`` out.

Uniform attention is a running sum, and a compiled model's position heads are index arithmetic, so
memory is linear in the length. Any other head is ordinary softmax attention.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tallyformer.core.files import StrPath, replacing
from tallyformer.runtime import instructions
from tallyformer.runtime.planner import recognised_heads
from tallyformer.transformer.weights import Acceptor, Attention, FeedForward, Linear, Norm

_OPSET, _IR_VERSION = 17, 8


def write_onnx(acceptor: Acceptor, path: StrPath, *, as_compiled: bool) -> None:
    """``as_compiled`` vouches that norms are constant, which recognising position heads needs."""
    graph = _Graph(acceptor, as_compiled)
    logits = len(acceptor.transformer.unembedding.weight)
    proto = helper.make_graph(
        graph.nodes,
        "tallyformer",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "length"])],
        [helper.make_tensor_value_info("logits", graph.real, ["batch", "length", logits])],
        graph.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(proto, opset_imports=opsets, ir_version=_IR_VERSION)
    with replacing(path) as fresh:
        fresh.write_bytes(model.SerializeToString())


class _Graph:
    def __init__(self, acceptor: Acceptor, as_compiled: bool) -> None:
        model = acceptor.transformer
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.dtype = model.embedding.dtype
        self.real = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.heads = recognised_heads(acceptor) if as_compiled else {}
        op = self.op

        length = op("Gather", op("Shape", "input_ids"), 1)
        self.place = op("Range", 0, length, 1)  # [n]
        self.column = op("Cast", op("Unsqueeze", self.place, [1]), to=self.real)  # [n, 1]
        x = op("Gather", model.embedding, "input_ids")
        for term in model.positions:
            if term.kind == "periodic":
                added = op("Gather", term.table, op("Mod", self.place, len(term.table)))
            elif term.kind == "reciprocal":
                added = op("Div", term.table, op("Add", self.column, 1.0))
            else:
                added = op(
                    "Mul", term.table, op("Div", self.column, op("Cast", length, to=self.real))
                )
            x = op("Add", x, added)
        for block in model.blocks:
            for norm, layer in (
                (block.attention_norm, block.attention),
                (block.feed_forward_norm, block.feed_forward),
            ):
                read = self.normalise(norm, x) if block.pre_norm else x
                written = (
                    self.attend(layer, read)
                    if isinstance(layer, Attention)
                    else self.feed(layer, read)
                )
                x = op("Add", x, written)
                x = x if block.pre_norm else self.normalise(norm, x)
        x = x if model.final_norm is None else self.normalise(model.final_norm, x)
        self.nodes.append(
            helper.make_node("Identity", [self.apply(model.unembedding, x)], ["logits"])
        )

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node. Inputs are names of values, or constants; floats take the model's dtype."""
        names = []
        for each in inputs:
            if not isinstance(each, str):
                array = np.asarray(each, self.dtype if isinstance(each, float) else None)
                each = f"c{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(array, each))
            names.append(each)
        self.nodes.append(helper.make_node(kind, names, [f"v{len(self.nodes)}"], **attributes))
        return f"v{len(self.nodes) - 1}"

    def apply(self, linear: Linear, x: str, rows: slice = slice(None)) -> str:
        product = self.op("MatMul", x, linear.weight[rows].T)
        return product if linear.bias is None else self.op("Add", product, linear.bias[rows])

    def normalise(self, norm: Norm, x: str) -> str:
        op = self.op
        if norm.kind == "layer":
            x = op("Sub", x, op("ReduceMean", x, axes=[-1]))
        square = op("ReduceMean", op("Mul", x, x), axes=[-1])
        x = op("Mul", op("Div", x, op("Sqrt", op("Add", square, norm.epsilon))), norm.weight)
        return x if norm.bias is None else op("Add", x, norm.bias)

    def feed(self, layer: FeedForward, x: str) -> str:
        op, up = self.op, self.apply(layer.up, x)
        if layer.gate is None:
            return self.apply(layer.down, op("Relu", up))
        # Runtimes approximate Sigmoid, so the flat ends of SiLU are spelled out.
        gate = self.apply(layer.gate, x)
        curved = op("Less", op("Abs", gate), 1024.0)
        silu = op("Where", curved, op("Mul", gate, op("Sigmoid", gate)), op("Relu", gate))
        return self.apply(layer.down, op("Mul", silu, up))

    def attend(self, layer: Attention, x: str) -> str:
        mixed = [self.head(layer, head, x) for head in range(layer.heads)]
        return self.apply(layer.output, self.op("Concat", *mixed, axis=-1))

    def head(self, layer: Attention, head: int, x: str) -> str:
        op, rows = self.op, slice(head * layer.head_dim, (head + 1) * layer.head_dim)
        values = self.apply(layer.value, x, rows)  # [batch, n, head_dim]
        kind, numbers, _ = self.heads.get((layer, head), (None, (), 0))
        if kind == instructions.SHIFT:
            return op(
                "Gather", values, op("Max", op("Sub", self.place, int(numbers[0])), 0), axis=1
            )
        if kind == instructions.BOS_OR_MEAN:
            first = op("Slice", values, [0], [1], [1])
            mean = op(
                "Div", op("Sub", self.running_sum(values), first), op("Max", self.column, 1.0)
            )
            on_bos = op("Gather", np.array(numbers, bool), op("Mod", self.place, len(numbers)))
            on_bos = op("Unsqueeze", op("Or", on_bos, op("Equal", self.place, 0)), [1])
            return op("Where", on_bos, first, mean)
        if layer.causal and (_is_zero(layer.query, rows) or _is_zero(layer.key, rows)):
            return op("Div", self.running_sum(values), op("Add", self.column, 1.0))
        q, k = (self.rotate(layer, self.apply(each, x, rows)) for each in (layer.query, layer.key))
        scores = op(
            "Mul", op("MatMul", q, op("Transpose", k, perm=[0, 2, 1])), layer.head_dim**-0.5
        )
        if layer.causal:
            later = op("Less", op("Unsqueeze", self.place, [1]), self.place)
            scores = op("Where", later, -np.inf, scores)
        return op("MatMul", op("Softmax", scores, axis=-1), values)

    def running_sum(self, values: str) -> str:
        total = self.op("CumSum", self.op("Cast", values, to=TensorProto.DOUBLE), 1)
        return self.op("Cast", total, to=self.real)

    def rotate(self, layer: Attention, x: str) -> str:
        if layer.rotary is None:
            return x
        op, half = self.op, layer.head_dim // 2
        place = op("Cast", self.column, to=TensorProto.FLOAT)
        angle = op("Mul", place, np.tile(layer.rotary, 2).astype(np.float32))
        cos, sin = (op("Cast", op(kind, angle), to=self.real) for kind in ("Cos", "Sin"))
        swapped = op("Gather", x, np.roll(np.arange(2 * half), half), axis=-1)
        turned = op("Mul", swapped, np.repeat(np.array([-1, 1], self.dtype), half))
        return op("Add", op("Mul", x, cos), op("Mul", turned, sin))


def _is_zero(linear: Linear, rows: slice) -> bool:
    return not linear.weight[rows].any() and (linear.bias is None or not linear.bias[rows].any())
