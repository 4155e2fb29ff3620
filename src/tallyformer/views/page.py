"""The data of a trace's page. The files in `templates` draw it."""

from __future__ import annotations

import base64
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_PAGE_SYMBOLS, MAX_PAGE_VALUES
from tallyformer.model import Model
from tallyformer.runtime.reading import Runtime
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array
from tallyformer.views import summary

if TYPE_CHECKING:
    from tallyformer.views.trace import Trace

_MAP_SIZE = 192  # a longer word's attention is pooled to this many cells a side


def trace_page(trace: Trace) -> str:
    model, length = trace.model, len(trace.symbols)
    longest = min(MAX_PAGE_SYMBOLS, MAX_PAGE_VALUES // ((model.layers + 1) * model.width))
    if length > longest:
        raise TallyformerError(
            f"the word has {length:,} symbols, past this model's limit of {longest:,} for a page"
        )
    probes = [(layer, k) for layer in range(model.layers + 1) for k in range(model.width)]
    record = Runtime(model.acceptor, probes).record(model.alphabet.encode(trace.symbols))
    residuals = list(record.reshape(len(record), -1, model.width).swapaxes(0, 1))
    columns: dict[str, int] = {}  # most dimensions pass through most layers unchanged
    data = {
        "symbols": trace.symbols,
        "start": len(record) - length,  # places before the first symbol
        "rows": [_row(trace, name) for name in trace.values],
        "wrong": trace.disagreements,
        "layers": [_stream(model, layer, x, columns) for layer, x in enumerate(residuals)],
        "columns": list(columns),
        "heads": _heads(model, residuals),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tallyformer.views"), autoescape=True
    )
    lines = [line.partition(" = ") for line in str(model.program).splitlines()]
    return environment.get_template("trace.html").render(
        trace=trace,
        word=model.alphabet.join(trace.symbols) or "ε",
        headline=summary.headline(model),
        lines=[(left, right) if equals else _unnamed(left) for left, equals, right in lines],
        data=data,
    )


def _unnamed(line: str) -> tuple[str, str]:
    return ("" if line.startswith('alphabet "') else "(last line)"), line


def _row(trace: Trace, name: str) -> dict[str, Any]:
    values, held = trace.cells(name)
    place = trace.model.directions.get(name)
    numeric = any(not isinstance(value, bool) for value in trace.values[name][:1])
    return {
        "name": name,
        "values": values,
        "held": held,
        "numbers": [float(max(-1e300, min(x, 1e300))) for x in trace.values[name]]
        if numeric
        else None,
        "place": place and asdict(place),
    }


def _stream(model: Model, layer: int, x: Array, columns: dict[str, int]) -> list[dict[str, Any]]:
    """The labelled dimensions that hold something at this layer."""
    assert model.notes is not None
    earlier = sorted(
        (each for each in model.notes.labels if each.layer <= layer), key=lambda each: each.layer
    )
    labels = {each.dimension: each.text for each in earlier}
    shown = {place.dimension for place in model.directions.values() if place.layer == layer}
    return [
        {
            "dimension": k,
            "label": labels[k],
            "column": columns.setdefault(_packed(x[:, k].astype("<f4")), len(columns)),
        }
        for k in sorted(labels)
        if k in shown or abs(x[:, k]).max() > 1e-6 / len(x)
    ]


def _heads(model: Model, residuals: list[Array]) -> list[dict[str, Any]]:
    """A map of each head that writes something, with every row scaled to its largest weight."""
    heads, places = [], len(residuals[0])
    starts = np.unique(np.arange(_MAP_SIZE) * places // _MAP_SIZE)
    for number, block in enumerate(model.acceptor.transformer.blocks):
        attention = block.attention
        writes = attention.output.weight.reshape(model.width, attention.heads, -1).any(axis=(0, 2))
        if not writes.any():
            continue
        pooled = np.concatenate(
            [
                np.maximum.reduceat(rows, starts, axis=2)
                for rows in dense.attention_weights(block, residuals[number])
            ],
            axis=1,
        )
        pooled = np.maximum.reduceat(pooled, starts, axis=1)
        queries = attention.query.weight.reshape(attention.heads, -1)
        heads += [
            {
                "block": number,
                "head": head,
                "uniform": not queries[head].any(),
                "size": len(starts),
                "map": _packed(np.round(255 * pooled[head]).astype(np.uint8)),
            }
            for head in np.flatnonzero(writes).tolist()
        ]
    return heads


def _packed(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode("ascii")
