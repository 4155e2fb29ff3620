"""The true mechanism of a compiled model, and a score for what `explain` says of it.

The truth shares no code with `explain`. In the compiler's own basis a part writes each value to one
dimension, which is *used* if putting in another word's changes an answer. That gives the heads of
`circuit`, in a small part of its time.

- A head is used if one of its dimensions is. Its counts are what its keys add to those.
- A claim that a part holds and uses a value is right if the part's used dimensions give the value.
- A value is to be found if it is a used dimension, and a value of the program but no bare symbol.
"""

import itertools
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

import tallyformer
from tallyformer.analysis.sampling.hard_words import hard_rows
from tallyformer.circuits.parts import layout
from tallyformer.runtime.batched import Batched
from tallyformer.temporal.evaluator import Evaluator
from tallyformer.temporal.nodes import Compare
from tallyformer.transformer.wiring import named_steps
from tests.random_programs import EVERYTHING, PLAIN, random_program

LENGTH = 24
KINDS = ("heads", "counts", "values")
_FORMS = [PLAIN, ("named counts",), ("prev", "mod"), EVERYTHING]
_WORDS = 600
_NODES = 60  # in a program, at most; the truth of a larger one takes minutes
_USED = 0.25  # the lead of a swap over its control, from which `explain` says "partly used"
_CLOSE = 0.05  # of the largest weight of a count


def programs(first_seed=0):
    """Yield seeds with their programs, of depths 1, 2 and 3 in turn.

    Those are left out that are large, or whose verdict hardly depends on the word.
    """
    depth = 1
    for seed in itertools.count(first_seed):
        program = random_program(seed, depth, _FORMS[seed % 4], name_everything=seed % 5 < 3)
        if len(program.nodes) > _NODES:
            continue
        rows = np.random.default_rng(0).integers(3, size=(200, LENGTH), dtype=np.int32)
        verdicts = _values(program, rows)[program.formula]
        shares = [verdicts[rows[:, k] == a, k].mean() for k in range(LENGTH) for a in range(3)]
        if np.mean([min(share, 1 - share) for share in shares]) > 0.01:
            depth = 1 + depth % 3
            yield seed, program


def compiled(program, construction, rotate=None):
    if construction == "faithful":
        return tallyformer.compile(program, faithful=True)
    return tallyformer.compile(program, construction="smooth", length=LENGTH, rotate=rotate)


class _Pass(Batched):
    def __init__(self, model, tokens, added=None):
        super().__init__(tokens)
        self.model, self.kept, self.added = model.acceptor, {}, added or {}

    def answers(self, first, x):
        """Return the verdict at each place, from the stream that enters a block."""
        transformer, rule = self.model.transformer, self.model.rule
        for k, block in list(enumerate(transformer.blocks))[first:]:
            self.kept[k] = x
            x = self.through(named_steps(k, block.steps), x)
        logits = self.unembedded(transformer, x)
        return logits[..., rule.accept] > logits[..., rule.reject]

    def keep(self, name, x):
        self.kept[name] = x = x + self.added[name] if name in self.added else x
        return x


@dataclass
class Truth:
    program: tallyformer.Program
    rows: np.ndarray
    heads: set
    by_place: set
    """Heads whose output is the same in all words. `circuit` cannot judge them."""
    counts: dict
    """By head, what each of its used counts adds at each position, with a largest step of ±1."""
    dimensions: dict
    """By part, the used dimensions that it writes, each as [word, position]."""


def truth_of(program, construction):
    model = compiled(program, construction)
    rng = np.random.default_rng(0)
    rows = rng.permutation(hard_rows(program, LENGTH, _WORDS, rng))
    tokens = np.array([model.acceptor.tokens(row) for row in rows])
    plain = _Pass(model, tokens)
    answers = plain.answers(0, plain.embedded(model.acceptor.transformer))
    truth = Truth(program, rows, set(), set(), defaultdict(list), defaultdict(list))
    counting = {head for part in layout(model).parts if part.counts for head in part.heads}

    def changed(k, name, output, dimensions, words):
        """Return those of the words in which another's values in these dimensions tell."""
        added = np.zeros_like(output)
        for dimension in dimensions:
            own = output[:, 1:, dimension]
            added[:, 1:, dimension] = np.roll(own, 1, axis=1 if _by_place(own) else 0) - own
        patched = _Pass(model, tokens[words], {name: added[words]})
        return words[(patched.answers(k, plain.kept[k][words]) != answers[words]).any(axis=1)]

    def used(k, name, output):
        """Yield the used dimensions. Those that few words need are first tried together."""
        dimensions, words = np.flatnonzero(np.ptp(output[:, 1:], axis=(0, 1))), np.arange(_WORDS)
        doubtful = [x for x in dimensions if not len(changed(k, name, output, [x], words[:30]))]
        suspect = changed(k, name, output, doubtful, words)[:100] if doubtful else ()
        for x in dimensions:
            if x not in doubtful or (len(suspect) and len(changed(k, name, output, [x], suspect))):
                yield x, output[:, 1:, x].astype(float)

    for k, block in enumerate(model.acceptor.transformer.blocks):
        down = f"block{k}_down"
        truth.dimensions[k, None] = [own for _, own in used(k, down, plain.kept[down])]
        for head in range(block.attention.heads):
            columns = block.attention.columns(head)
            writes = block.attention.output.weight[:, columns].T
            output = plain.kept[f"block{k}_mixed"][..., columns] @ writes
            values = plain.kept[f"block{k}_value"][:, 1:, columns] @ writes
            if output.any() and _by_place(output):
                truth.by_place.add((k, head))
            for dimension, own in used(k, f"block{k}_output", output):
                truth.dimensions[k, head].append(own)
                truth.heads |= set() if _by_place(own) else {(k, head)}
                steps = values[..., dimension] / (abs(values[..., dimension]).max() or 1)
                known = truth.counts[k, head]
                if (k, head) in counting and not any(_alike(steps, x) for x in known):
                    known.append(steps)
    return truth


def _by_place(output):
    return np.ptp(output, axis=0).max() <= 0.01 * np.ptp(output, axis=(0, 1)).max()


def _values(program, rows):
    lengths = np.tile(np.arange(1, LENGTH + 1), len(rows))
    values = Evaluator(program).read(rows.ravel(), lengths)
    return {node: column.reshape(rows.shape) for node, column in values.items()}


def _named_values(program, rows):
    """Return by name each value of the program, and the difference in each comparison."""
    values = _values(program, rows)
    named = {program.spell(node): column for node, column in values.items()}
    for node in (node for node in values if isinstance(node.op, Compare)):
        left, right = (values[side].astype(float) for side in node.operands)
        named[f"the difference in {program.spell(node)}"] = left - right
    return named


def _alike(steps, others):
    return min(abs(steps - others).max(), abs(steps + others).max()) < _CLOSE


def _same(first, second):
    """Return whether two formulas are equal or opposite, or two counts say the same."""
    if first.dtype == bool or second.dtype == bool:
        return first.dtype == second.dtype and len(np.unique(first ^ second)) == 1
    first, second = (x.astype(float) - x.mean(axis=0) for x in (first, second))
    return first.any() and second.any() and abs(np.corrcoef(first.flat, second.flat)[0, 1]) > 0.999


def _readings(dimension):
    """Return a dimension as the count that it is a mean of, and as truth values."""
    middle = (dimension.min() + dimension.max()) / 2
    return [dimension * np.arange(2, LENGTH + 2), dimension > 0, dimension > middle]


def _gives(dimensions, value):
    """Return whether a value is a function of these dimensions."""
    if not dimensions:
        return False
    counts, *signs = (np.array([_readings(x)[k].ravel() for x in dimensions]).T for k in range(3))
    if value.dtype == bool:
        _, kinds = np.unique(np.hstack(signs), axis=0, return_inverse=True)
        return len(set(zip(kinds, value.flat, strict=True))) == kinds.max() + 1
    places = np.tile(np.eye(LENGTH), (len(value), 1))
    known, value = (
        np.hstack([counts / abs(counts).max(axis=0), places]),
        value.ravel().astype(float),
    )
    return (value - known @ np.linalg.lstsq(known, value)[0]).var() < 1e-3 * value.var()


def _evaluated(truth, text):
    """Return the values of a formula or a count, from its text in an explanation."""
    lines = [line for line in str(truth.program).splitlines() if re.match(r"alphabet|\w+ = ", line)]
    program = tallyformer.parse("\n".join([*lines, f"asked = {text}", "true"]))
    return _values(program, truth.rows)[program.definitions["asked"]]


def _steps(truth, count):
    texts = {key: key[1:-1] if key.startswith("`") else f'"{key}"' for key in count}
    steps = sum(weight * _evaluated(truth, texts[key]) for key, weight in count.items())
    return steps / (abs(steps).max() or 1)


def score(truth, said):
    """Return how many claims of each kind were right or wrong, and truths found or missed.

    ``said`` is an explanation's JSON. The faults are listed too.
    """
    totals, faults = Counter(), []

    def note(kind, outcome, what):
        totals[kind, outcome] += 1
        if outcome in ("wrong", "missed"):
            faults.append(f"{kind}, {outcome}: {what}")

    for head in said["heads"]:
        name = head["block"], head["head"]
        if name in truth.by_place:
            continue
        if head["form"] != "unused":
            note("heads", "right" if name in truth.heads else "wrong", name)
        if name in truth.heads:
            note("heads", "missed" if head["form"] == "unused" else "found", name)
        claimed, true = [_steps(truth, count) for count in head["counts"]], truth.counts[name]
        for count, steps in zip(head["counts"], claimed, strict=True):
            is_right = any(_alike(steps, each) for each in true)
            note("counts", "right" if is_right else "wrong", (name, count))
        for steps in true:
            note("counts", "found" if any(_alike(steps, x) for x in claimed) else "missed", name)

    held = defaultdict(list)
    for holding in filter(_is_used, said["holdings"]):
        block, *head = map(int, re.findall(r"\d+", holding["part"]))
        names = [(block, head[0] if head else None)]
        if "attention" in holding["part"]:
            names = [name for name in truth.dimensions if name[0] == block and name[1] is not None]
        for text in holding["scores"] if truth.by_place.isdisjoint(names[-1:]) else ():
            value = _evaluated(truth, text.split("`")[1])
            is_right = _gives([x for name in names for x in truth.dimensions[name]], value)
            note("values", "right" if is_right else "wrong", (holding["part"], text))
            for name in names:
                held[name].append(value)
    values = _named_values(truth.program, truth.rows)
    inputs = [truth.rows == symbol for symbol in range(3)]
    for name, dimensions in truth.dimensions.items():
        for readings in map(_readings, [x for x in dimensions if not _by_place(x)]):
            own = [text for text, value in values.items() if _is_among(readings, [value])]
            if own and not _is_among(readings, inputs):
                note(
                    "values",
                    "found" if _is_among(readings, held[name]) else "missed",
                    (name, own[0]),
                )
    return totals, faults


def _is_among(readings, values):
    return any(_same(reading, value) for reading in readings for value in values)


def _is_used(holding):
    swapped, control = holding["swapped"], holding["control"]
    if not (swapped and swapped["cases"]):
        return False
    return (swapped["followed"] - control["followed"]) / swapped["cases"] >= _USED


def precision_and_recall(totals, kind):
    right, wrong, found, missed = (totals[kind, x] for x in ("right", "wrong", "found", "missed"))
    return right / max(1, right + wrong), found / max(1, found + missed)
