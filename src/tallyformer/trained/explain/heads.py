"""What each head of the simpler model computes, in a few words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallyformer.trained.explain.counts import Count, spelled
from tallyformer.trained.explain.forms import FURTHEST, OFFSETS, Form
from tallyformer.trained.explain.passes import Part, Pass


class Head(NamedTuple):
    block: int
    head: int
    form: Form
    does: str
    counts: Sequence[Count]
    """The counts that later parts use. There is none if it does not count."""


def described(head: Part, simpler: Pass, counts: Sequence[Count], knows_symbols: bool) -> Head:
    """Return a head's description, from a pass of the simpler model on some words."""
    assert head.head is not None
    form = simpler.ablation.form(head)
    match form:
        case "unused":
            does = "can be left out"
        case "general":
            does = "attends in a way for which no simple pattern was found"
        case "uniform" | "symbols" if counts:
            does = f"counts {', and also '.join(f'`{spelled(count)}`' for count in counts)}"
        case "uniform" | "symbols" if knows_symbols:
            does = "takes a mean over the word, in which no count was found that decides anything"
        case "uniform" | "symbols":
            does = "tells the length so far, and nothing of the symbols"
        case "distance":
            does = _looked_at(head, simpler)
        case "match":
            table = simpler.ablation.tables[head]
            verb = "reads" if table.scores[1] > table.scores[0] else "avoids"
            where = f"the place {table.cells.number} after " if table.cells.number else ""
            does = f"{verb} {where}each earlier copy of the current symbol"
        case "positions":
            modulus = simpler.ablation.tables[head].cells.number
            way = f"their remainders modulo {modulus}" if modulus else "their numbers alone"
            does = f"weighs the places by {way}, and {_looked_at(head, simpler)}"
    return Head(head.block, head.head, form, does, counts)


def _looked_at(head: Part, simpler: Pass) -> str:
    """Return at which distance a head looks most, and with how much of its attention."""
    rows = head.matters(simpler.model, simpler.examples) & (simpler.place > 0)
    rows = rows if rows.any() else simpler.examples.asked
    back = simpler.place[:, None] - simpler.place
    near = [k for k in OFFSETS if abs(k) <= FURTHEST]
    shares = [(simpler.attention[head] * (back == k)).sum(axis=2)[rows].mean() for k in near]
    distance = near[int(np.argmax(shares))]
    what = f"the place {abs(distance)} {'back' if distance > 0 else 'ahead'}"
    return f"gives {max(shares):.0%} of its attention to {what if distance else 'its own place'}"
