"""What a trace's page shows of each attention head."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tallyformer.circuits.parts import AVERAGES, Part
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Block
from tallyformer.views.packing import Pool, packed

WINDOW = 16
"""Places a side, in the picture that has a cell for each weight."""
_OVERVIEW = 96  # cells a side, at most
_MOSTLY = 0.7  # of the places, at which a habit must hold for the page to name it


def heads(
    blocks: Sequence[Block], residuals: Sequence[Array], parts: Sequence[Part], pool: Pool
) -> list[dict[str, Any]]:
    """Describe the heads that write something."""
    work: dict[tuple[int, int], list[int]] = defaultdict(list)
    for number, part in enumerate(parts):
        for pair in part.heads:
            work[pair].append(number)
    result = []
    for number, block in enumerate(blocks if len(residuals[0]) else ()):
        attention = block.attention
        outputs = attention.output.weight.reshape(len(attention.output.weight), attention.heads, -1)
        writing = np.flatnonzero(outputs.any(axis=(0, 2))).tolist()
        weights = _Weights(block, residuals[number]) if writing else None
        has_query = [each.any() for each in attention.query.live.reshape(attention.heads, -1)]
        for head in writing:
            assert weights is not None
            stated = next((parts[k].looks for k in work[number, head] if parts[k].looks), "")
            looks = stated or (weights.habit(head) if has_query[head] else AVERAGES)
            if parts and not work[number, head]:
                looks += ". No line uses it; it notes the length, or symbols outside the alphabet"
            facts = {"block": number, "head": head, "looks": looks, "parts": work[number, head]}
            result.append(facts | weights.as_json(head, pool))
    return result


class _Weights:
    """One block's attention weights, [head, place that looks, …], each row's largest being 1."""

    def __init__(self, block: Block, residual: Array) -> None:
        places = len(residual)
        self.step = -(-places // _OVERVIEW)
        mask = block.attention.mask
        seen = np.arange(places) + 1 if mask.causal else np.full(places, places)
        self.seen = np.minimum(seen, mask.window or places)
        offsets = np.arange(1 - WINDOW, 1 if mask.causal else WINDOW)
        starts, done, pieces = np.arange(0, places, self.step), 0, []
        for rows in dense.attention_weights(block, residual):
            rows = np.nan_to_num(rows)
            own = np.arange(done, done := done + rows.shape[1])
            near = np.column_stack([0 * own, np.clip(own[:, None] + offsets, 0, places - 1)])
            band = np.take_along_axis(rows, near[None], axis=2)
            pooled = np.maximum.reduceat(rows, starts, axis=2)
            pieces.append((band, pooled, rows.argmax(2), rows.sum(2), (rows > 0.98).sum(2)))
        self.band, pooled, self.top, self.total, self.ties = (
            np.concatenate(each, axis=1) for each in zip(*pieces, strict=True)
        )
        self.overview = np.maximum.reduceat(pooled, starts, axis=1)

    def habit(self, head: int) -> str:
        """Describe a head of which nothing is known but its weights on this word."""
        top, total = self.top[head, 1:], self.total[head, 1:]
        if len(top) > 2:
            distances, is_sharp = np.arange(len(top)) + 1 - top, total < 2
            usual = int(np.median(distances))
            where = (
                f"{abs(usual)} {'back' if usual > 0 else 'ahead'}" if usual else "at its own place"
            )
            for holds, text in (
                (total > _MOSTLY * self.seen[1:], "spreads its weight nearly evenly"),
                (is_sharp & (top == 0), "mostly looks at the start"),
                (is_sharp & (distances == usual), f"mostly looks {where}"),
            ):
                if holds.mean() > _MOSTLY:
                    return f"On this word it {text}"
        return "On this word it has no simple pattern"

    def as_json(self, head: int, pool: Pool) -> dict[str, Any]:
        """Return JSON data. A band's row has the weight of place 0, then the nearest places'."""
        return {
            "band": _shades(self.band[head]),
            "overview": _shades(self.overview[head]) if len(self.seen) > WINDOW else None,
            "step": self.step,
            "top": pool.numbers(self.top[head]),
            "total": pool.numbers(self.total[head]),
            "ties": pool.numbers(self.ties[head]),
        }


def _shades(weights: Array) -> str:
    return packed(np.round(255 * weights).astype(np.uint8))
