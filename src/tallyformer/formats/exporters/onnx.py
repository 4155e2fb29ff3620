"""A model as an ONNX graph: ``input_ids`` [batch, length] in, ``logits`` out.

Uniform attention is a running sum, and a compiled model's position heads are index arithmetic, so
memory is linear in the length. A head for `here` compares all pairs of places, and any other head
is ordinary softmax attention.
"""

from __future__ import annotations

from typing import Any, assert_never

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from tallyformer.core.files import StrPath
from tallyformer.core.outputs import new_file
from tallyformer.runtime.heads import Head, Latest, Matching, Periodic, Shift, Uniform
from tallyformer.runtime.planner import recognised_heads
from tallyformer.transformer import gelu
from tallyformer.transformer.weights import (
    CAUSAL,
    Acceptor,
    Activation,
    Array,
    Attention,
    Linear,
    Norm,
    PositionEmbedding,
)
from tallyformer.transformer.wiring import Arithmetic

_OPSET, _IR_VERSION = 17, 8  # fixed, since later ones take a reduction's axes as an input


def write_onnx(acceptor: Acceptor, path: StrPath, *, as_compiled: bool, force: bool) -> None:
    """Write the model as an ONNX file.

    ``as_compiled`` vouches that norms are constant, which recognising position heads needs.
    """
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
    with new_file(path, force=force) as fresh:
        fresh.write_bytes(model.SerializeToString())


class _Graph(Arithmetic[str]):
    """A value is the name of a node's output, [batch, n, width]."""

    def __init__(self, acceptor: Acceptor, as_compiled: bool) -> None:
        model = acceptor.transformer
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.dtype = model.embedding.dtype
        self.real = helper.np_dtype_to_tensor_dtype(self.dtype)
        self.heads = recognised_heads(acceptor) if as_compiled else {}
        op = self.op

        self.length = op("Gather", op("Shape", "input_ids"), 1)
        self.place = op("Range", 0, self.length, 1)  # [n]
        self.column = op("Cast", op("Unsqueeze", self.place, [1]), to=self.real)  # [n, 1]
        _, logits = self.forward(model)
        self.nodes.append(helper.make_node("Identity", [logits], ["logits"]))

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

    def embed(self, table: Array) -> str:
        return self.op("Gather", table, "input_ids")

    def position(self, term: PositionEmbedding) -> str:
        op = self.op
        match term.kind:
            case "periodic":
                return op("Gather", term.table, op("Mod", self.place, len(term.table)))
            case "settled":
                return op("Gather", term.table, op("Min", self.place, 1))
            case "reciprocal":
                return op("Div", term.table, op("Add", self.column, 1.0))
            case "relative":
                share = op("Div", self.column, op("Cast", self.length, to=self.real))
                return op("Mul", term.table, share)

    def add(self, x: str, y: str) -> str:
        return self.op("Add", x, y)

    def multiply(self, x: str, y: str) -> str:
        return self.op("Mul", x, y)

    def apply(self, linear: Linear, x: str) -> str:
        product = self.op("MatMul", x, linear.weight.T)
        return product if linear.bias is None else self.op("Add", product, linear.bias)

    def normalise(self, name: str, norm: Norm, x: str) -> str:
        op = self.op
        if norm.kind == "layer":
            x = op("Sub", x, op("ReduceMean", x, axes=[-1]))
        square = op("ReduceMean", op("Mul", x, x), axes=[-1])
        x = op("Mul", op("Div", x, op("Sqrt", op("Add", square, norm.epsilon))), norm.weight)
        return x if norm.bias is None else op("Add", x, norm.bias)

    def activate(self, kind: Activation, x: str) -> str:
        op = self.op
        match kind:
            case "relu":
                return op("Relu", x)
            case "silu":  # runtimes approximate Sigmoid, so the flat ends are spelled out
                curved = op("Less", op("Abs", x), 1024.0)
                return op("Where", curved, op("Mul", x, op("Sigmoid", x)), op("Relu", x))
            case "gelu":
                return op(
                    "Mul", op("Mul", x, 0.5), op("Add", op("Erf", op("Mul", x, 0.5**0.5)), 1.0)
                )
            case "gelu_tanh":
                slope = op("Add", op("Mul", op("Mul", x, x), gelu.CUBIC), gelu.LINEAR)
                return op("Mul", x, op("Sigmoid", op("Mul", x, slope)))
        assert_never(kind)

    def normalise_heads(self, norm: Norm, x: str) -> str:
        return self.normalise("", norm, x)  # `attend` takes one head at a time

    def scale(self, factor: float, query: str) -> str:
        return self.op("Mul", query, factor)

    def attend(self, name: str, layer: Attention, query: str, key: str, value: str) -> str:
        """Take one head at a time, since many need no softmax."""
        mixed = []
        for number in range(layer.heads):
            own, alone = layer.columns(number), layer.one_head(number)
            q, k, v = (
                self.op("Slice", x, [own.start], [own.stop], [2]) for x in (query, key, value)
            )
            head = self.heads.get((layer, number))
            is_plain = layer.mask == CAUSAL and not (layer.query_norm or layer.key_norm)
            if is_plain and not (alone.query.live.any() and alone.key.live.any()):
                head = head or Uniform()
            if head is None:
                mixed.append(super().attend(name, alone, q, k, v))
            else:
                mixed.append(self.without_softmax(head, q, k, v))
        return self.op("Concat", *mixed, axis=-1)

    def without_softmax(self, head: Head, q: str, k: str, values: str) -> str:
        op = self.op
        match head:
            case Uniform():
                return op("Div", self.running_sum(values), op("Add", self.column, 1.0))
            case Shift(distance):
                return op("Gather", values, op("Max", op("Sub", self.place, distance), 0), axis=1)
            case Periodic(on_bos):
                first = op("Slice", values, [0], [1], [1])
                total = op("Sub", self.running_sum(values), first)
                mean = op("Div", total, op("Max", self.column, 1.0))
                turn = op("Gather", np.array(on_bos), op("Mod", self.place, len(on_bos)))
                to_bos = op("Unsqueeze", op("Or", turn, op("Equal", self.place, 0)), [1])
                return op("Where", to_bos, first, mean)
            case Matching():  # the one head whose memory is quadratic
                scores = op("MatMul", q, op("Transpose", k, perm=[0, 2, 1]))
                is_past = op("GreaterOrEqual", op("Unsqueeze", self.place, [1]), self.place)
                taken = op("Cast", op("And", op("Equal", scores, 0.0), is_past), to=self.real)
                return op("Div", op("MatMul", taken, values), op("ReduceSum", taken, [-1]))
            case Latest(column):
                is_event = op("Equal", op("Gather", k, column, axis=2), 0.0)  # [batch, n]
                events = op("Cast", is_event, to=TensorProto.INT64)
                so_far = op("CumSum", events, 1)
                # Slot s gets the place of event s, and slot 0 what is skipped.
                slots = op("Pad", op("Mul", events, 0), [0, 0, 0, 1])
                places = op(
                    "ScatterElements",
                    slots,
                    op("Mul", so_far, events),
                    op("Mul", events, self.place),
                    axis=1,
                )
                latest = op("GatherElements", places, so_far, axis=1)
                return op("GatherND", values, op("Unsqueeze", latest, [2]), batch_dims=1)

    def mix(self, name: str, layer: Attention, query: str, key: str, value: str) -> str:
        op = self.op
        scores = op("MatMul", query, op("Transpose", key, perm=[0, 2, 1]))
        distance = op("Sub", op("Unsqueeze", self.place, [1]), self.place)
        if layer.mask.causal:
            scores = op("Where", op("Less", distance, 0), -np.inf, scores)
        if layer.mask.window is not None:
            scores = op("Where", op("Less", distance, layer.mask.window), scores, -np.inf)
        return op("MatMul", op("Softmax", scores, axis=-1), value)

    def running_sum(self, values: str) -> str:
        total = self.op("CumSum", self.op("Cast", values, to=TensorProto.DOUBLE), 1)
        return self.op("Cast", total, to=self.real)

    def rotate(self, name: str, layer: Attention, x: str) -> str:
        assert layer.rotary is not None
        op, pairs = self.op, len(layer.rotary)
        still = np.arange(2 * pairs, layer.head_dim)
        frequencies = np.concatenate([layer.rotary, layer.rotary, 0 * still])
        place = op("Cast", self.column, to=TensorProto.FLOAT)
        angle = op("Mul", place, frequencies.astype(np.float32))
        cos, sin = (op("Cast", op(kind, angle), to=self.real) for kind in ("Cos", "Sin"))
        swapped = op("Gather", x, np.append(np.roll(np.arange(2 * pairs), pairs), still), axis=-1)
        signs = np.where(np.arange(layer.head_dim) < pairs, -1, 1).astype(self.dtype)
        return op("Add", op("Mul", x, cos), op("Mul", op("Mul", swapped, signs), sin))
