"""The data of a trace's page. The files in `pages/templates` draw it.

The page has a *column* for each prefix, the empty one first, and one more for a closing token.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tallyformer.circuits.locating import Locator
from tallyformer.circuits.parts import Layout, Part
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_PAGE_DIMENSIONS, MAX_PAGE_SYMBOLS, MAX_PAGE_VALUES
from tallyformer.formats.description import headline
from tallyformer.model import Model
from tallyformer.pages.rendering import render
from tallyformer.runtime.reading import Runtime
from tallyformer.transformer.weights import Array, Verdict
from tallyformer.views.heads import WINDOW, heads
from tallyformer.views.logits import LogitTable
from tallyformer.views.packing import Pool
from tallyformer.views.rows import PageRow, rows_of
from tallyformer.views.spelling import shown
from tallyformer.views.values import ValueTable

_LONGEST_TEXT = 400  # characters of a row's name or body, past which it is cut


def of_values(trace: ValueTable) -> str:
    model, length = trace.model, len(trace.symbols)
    residuals, locator = _residuals(model, trace.symbols), Locator(model)
    rows = rows_of(trace, locator, [x[len(x) - length :] for x in residuals])
    first = min((row for row in [*rows[1:], rows[0]] if row.wrong), key=_earliest, default=None)
    marks = _forbidden_marks(trace.symbols, trace.forbidden, "the program")
    if first is not None:
        text = (
            f"The model first differs from the program {_at(first.wrong[0])}, on {first.name:.80}."
        )
        marks.insert(0, {"text": text, "column": first.wrong[0], "row": rows.index(first)})
    outcomes = [
        (f"program {trace.program_outcome}", trace.program_accepts),
        (f"model {trace.model_outcome}", trace.model_accepts),
    ]
    return _page(trace, residuals, rows, locator.layout, marks, outcomes)


def of_logits(trace: LogitTable) -> str:
    _require_room(trace.model, len(trace.symbols))
    blank = [" "] * (trace.model.acceptor.bos is None)
    rows = [PageRow(name, values=blank + cells, is_answer=True) for name, *cells in trace.read_out]
    if trace.allowed:
        rows[-1].sets = [[[] for _ in blank] + trace.allowed]
    marks = _forbidden_marks(trace.symbols, trace.forbidden, "the model")
    if trace.error is not None:
        length, reason = trace.error
        is_verdict = isinstance(trace.model.acceptor.rule, Verdict)
        column = len(rows[-1].values) - 1 if is_verdict else length
        rows[-1].wrong = [column]
        marks.insert(0, {"text": f"The first error: {reason}.", "column": column})
    outcomes = [(trace.conclusion, None if trace.error else trace.model_accepts)]
    return _page(trace, trace.residuals, rows, Layout([], {}), marks, outcomes)


def _page(
    trace: ValueTable | LogitTable,
    residuals: Sequence[Array],
    rows: list[PageRow],
    layout: Layout,
    marks: list[dict[str, Any]],
    outcomes: list[tuple[str, bool | None]],
) -> str:
    model, pool, parts = trace.model, Pool(), layout.parts
    skipped = int(model.acceptor.bos is None and bool(trace.symbols))  # columns with no place
    symbols = ["ε", *map(shown, trace.symbols)]
    numbers = {each: k for items in (rows, parts) for k, each in enumerate(items)}
    data = {
        "symbols": symbols + ["<sep>"] * (skipped + len(residuals[0]) - len(symbols)),
        "length": len(trace.symbols),
        "skipped": skipped,
        "hasProgram": model.notes is not None,
        "locatesAll": model.notes is not None and layout.is_whole,
        "forbidden": [position + 1 for position in trace.forbidden],
        "marks": marks,
        "opening": marks[0]["column"] if marks else _settled(trace, rows),
        "rows": [_row(row, model, numbers, pool) for row in rows],
        "parts": [_part(part, numbers) for part in parts],
        "layers": [_stream(model, layer, x, pool) for layer, x in enumerate(residuals)],
        "window": WINDOW,
        "heads": heads(model.acceptor.transformer.blocks, residuals, parts, pool),
    }
    return render(
        "trace.html",
        word=model.alphabet.join(trace.symbols) or "ε",
        model=model,
        headline=headline(model),
        outcomes=outcomes,
        warning=trace.warning if isinstance(trace, ValueTable) else None,
        most_dimensions=MAX_PAGE_DIMENSIONS,
        data=data | pool.as_json(),
    )


def _settled(trace: ValueTable | LogitTable, rows: list[PageRow]) -> int:
    """Return the column from which the verdict no longer changes, or else where it is read."""
    acceptor = trace.model.acceptor
    answers = rows[0 if isinstance(trace, ValueTable) else -1].values
    if not isinstance(acceptor.rule, Verdict) or len(answers) > len(trace.symbols) + 1:
        return len(answers) - 1
    if acceptor.rule.place == 0:
        return int(acceptor.bos is None)
    return max((k + 1 for k, each in enumerate(answers) if each != answers[-1]), default=0)


def _require_room(model: Model, length: int) -> None:
    longest = min(MAX_PAGE_SYMBOLS, MAX_PAGE_VALUES // ((model.layers + 1) * model.width))
    if length > longest:
        raise TallyformerError(
            f"the word has {length:,} symbols, past this model's limit of {longest:,} for a page"
        )


def _residuals(model: Model, symbols: list[str]) -> list[Array]:
    """Return the stream from the same pass as the answers, as rounding may differ in another."""
    _require_room(model, len(symbols))
    if model.notes is not None and model.notes.construction == "smooth":
        return model.forward(symbols).residuals
    probes = [(layer, k) for layer in range(model.layers + 1) for k in range(model.width)]
    record = Runtime(model.acceptor, probes).record(model.alphabet.encode(symbols))
    return list(record.reshape(len(record), -1, model.width).swapaxes(0, 1))


def _earliest(row: PageRow) -> tuple[int, int]:
    """Rank a row by its first fault.

    In one column, the fault nearest the embedding is the likeliest cause of the others.
    """
    return row.wrong[0], 10**9 if row.is_answer or not row.holder else row.holder.part.layer


def _at(column: int) -> str:
    return f"at position {column - 1}" if column else "on the empty prefix"


def _forbidden_marks(symbols: list[str], positions: list[int], who: str) -> list[dict[str, Any]]:
    if not positions:
        return []
    symbol, column = shown(symbols[positions[0]]), positions[0] + 1
    text = f"“{symbol}” {_at(column)} is the first symbol that {who} forbids."
    return [{"text": text, "column": column}]


def _clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def _row(row: PageRow, model: Model, numbers: dict[Any, int], pool: Pool) -> dict[str, Any]:
    holder, place = row.holder, model.directions.get(row.name)
    layer = place.layer if place else holder and holder.layer
    return {
        "name": _clipped(row.name),
        "body": _clipped(row.body),
        "line": row.line and numbers[row.line],
        "depth": row.depth,
        "operands": [numbers[each] for each in row.operands],
        "isCount": row.is_count,
        "isAnswer": row.is_answer,
        "values": pool.texts(row.values),
        "model": row.model and pool.texts(row.model),
        "activations": None if row.activations is None else pool.numbers(row.activations),
        "wrong": row.wrong,
        "sets": [list(map(pool.texts, sets)) for sets in row.sets],
        "place": holder
        and {"layer": layer, "dimension": holder.part.dimension, "negated": holder.negated},
        "own": [numbers[part] for part in row.own],
        "users": [numbers[part] for part in row.users],
    }


def _part(part: Part, numbers: dict[Any, int]) -> dict[str, Any]:
    return {
        "text": _clipped(part.text),
        "layer": part.layer,
        "dimension": part.dimension,
        "heads": sorted(set(part.heads)),
        "neurons": sorted(set(part.neurons)),
        "clearers": sorted(set(part.clearers)),
        "reads": [numbers[each] for each in dict.fromkeys(part.reads)],
    }


def _stream(model: Model, layer: int, x: Array, pool: Pool) -> list[dict[str, Any]]:
    """List the labelled dimensions that hold something, or else directions, then dimensions."""
    noted = sorted(model.notes.labels if model.notes else (), key=lambda each: each.layer)
    labels = {each.dimension: each.text for each in noted if each.layer <= layer}
    stored = {name: place for name, place in model.directions.items() if place.layer == layer}
    columns: list[tuple[int | None, str, Array]]
    if noted:
        holds = np.abs(x).max(axis=0, initial=0) > 1e-6 / max(1, len(x))
        holds[[place.dimension for place in stored.values() if place.dimension is not None]] = True
        columns = [(k, labels[k], x[:, k]) for k in sorted(labels) if holds[k]]
    else:
        columns = [(None, name, x @ place.vector) for name, place in stored.items()]
        columns += [(k, "", x[:, k]) for k in range(min(model.width, MAX_PAGE_DIMENSIONS))]
    return [{"dimension": k, "label": text, "values": pool.numbers(x)} for k, text, x in columns]
