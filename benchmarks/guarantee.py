"""Try to refute the proved lengths, and print each beside the first failure seen.

Run from the checkout: python -m benchmarks.guarantee
"""

import random
import tempfile

import numpy as np

import tallyformer
from tallyformer.compiler.exact.construction import schedule_exact
from tallyformer.compiler.exact.guarantee import guarantee
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.normal import NormalForm
from tallyformer.temporal.semantics import table

PROGRAMS = {
    "dyck1": tallyformer.examples.text("dyck1"),
    "3a + 5 > 2b": 'alphabet "a" "b"\nx = 3*#["a"] + 5 > 2*#["b"]',
}
# Comparisons for `textbook`, each with the numbers of a and of b that balance it.
STEEP = {
    '#["a"] >= #["b"]': (1, 1),
    '30*#["a"] > 29*#["b"]': (29, 30),
    '1000*#["a"] >= 999*#["b"]': (999, 1000),
    '1000000*#["a"] > 999999*#["b"]': (999_999, 1_000_000),
}


def proved_lengths(program, bits):
    """What the compiler's argument gives for an accumulator of so many significant bits."""
    schedule = schedule_exact(NormalForm(program), "float32")
    lengths = guarantee(schedule, "float32", accumulator=bits).float32
    return {"sum first": lengths.sum_first, "any order": lengths.any_order}


def rounded(x, bits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(np.ldexp(fraction, bits)), exponent - bits)


def hostile_sums(model, lengths):
    """The values that the model's heads add up on words at a threshold, in hostile orders."""
    blocks = model.acceptor.transformer.blocks
    probes = [(layer, k) for layer in range(len(blocks)) for k in range(model.width)]
    runtime = Runtime(model.acceptor, probes)
    for n in lengths:
        for firsts in {min(n, n * share // 10 + k) for share in (4, 5) for k in (-1, 0, 1)}:
            ids = (np.arange(n) >= firsts).astype(np.int32)
            residuals = runtime.record(ids).reshape(n + 1, len(blocks), -1).astype(float)
            for layer, block in enumerate(blocks):
                for values in block.attention.value.weight @ residuals[:, layer].T:
                    if values.any():
                        ascending = np.sort(values)
                        for order in (values, values[::-1], ascending, ascending[::-1]):
                            yield n, order


def first_narrow_failure(program, bits, kernel, longest):
    """The least length at which an emulated accumulator gets a comparison's sign wrong."""
    model = tallyformer.compile(program)
    for start in range(1, longest + 1, 32):
        cases = list(hostile_sums(model, range(start, min(start + 32, longest + 1))))
        lengths = np.array([n for n, _ in cases])
        values = np.zeros((lengths.max() + 1, len(cases)))
        for column, (n, order) in enumerate(cases):
            values[: n + 1, column] = order
        weight = 1 if kernel == "sum first" else rounded(1 / (lengths + 1), bits)
        total = np.zeros(len(cases))
        for row in rounded(values * weight, bits):
            total = rounded(total + row, bits)
        wrong = np.sign(total) != np.sign(values.sum(axis=0))
        if wrong.any():
            return int(lengths[wrong].min())
    return None


def split_mean(values, size):
    """In float32, as a kernel that averages parts of the keys and merges them by log-sum-exp."""
    parts = np.split(values.astype(np.float32), range(size, len(values), size))
    sizes = np.array([len(part) for part in parts], np.float32)
    means = np.array([np.cumsum(part)[-1] for part in parts]) / sizes
    weights = np.exp(np.log(sizes) - np.log(np.exp(np.log(sizes)).sum()))
    return np.cumsum(weights * means)[-1]


def positions_are_right(llama, model, last):
    """In `transformers`, on a short word that is told that it ends at this place."""
    import torch

    period = 420  # a multiple of every modulus used here
    word = random.Random(last).choices("ab", k=period + last % period)
    places = torch.tensor([[0, *range(last - len(word) + 1, last + 1)]])
    tokens = torch.tensor([model.tokens(word)])
    with torch.no_grad():
        logits = llama(tokens, attention_mask=torch.ones_like(tokens), position_ids=places).logits
    accept, reject = model.acceptor.rule.accept, model.acceptor.rule.reject
    return (logits[0, 1:, accept] > logits[0, 1:, reject]).tolist() == model.program.evaluate(word)[
        "x"
    ]


def latest_is_right(llama, model, last):
    """In `transformers`, at the end of a word whose start is one cached place, repeated."""
    import torch

    word = "1" + "01" * 4 + "0212" * 2  # neighbouring events with opposite values are hardest
    tokens = torch.tensor([model.tokens(word)])
    with torch.no_grad():
        cache = llama(tokens[:, :2], use_cache=True).past_key_values
        places = torch.arange(last - len(word) + 2).clamp(max=1)
        for layer in cache.layers:
            layer.keys, layer.values = layer.keys[:, :, places], layer.values[:, :, places]
        top = llama(tokens[:, 2:], past_key_values=cache).logits[0].argmax(-1)
    return (top == model.acceptor.rule.accept).tolist() == model.program.prefixes(word)[2:]


def stock_llama(model, dtype):
    from transformers import AutoModelForCausalLM

    with tempfile.TemporaryDirectory() as folder:
        model.save(folder)
        return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)


def first_wrong_length(model):
    """The first power of two at which some definition is wrong on blocks or an alternation."""
    first, second = model.alphabet.symbols
    for n in (2**k for k in range(2, 23)):
        for word in (first * (n // 2) + second * (n // 2), (first + second) * (n // 2)):
            values = model.program.evaluate(word)
            if any(((x > 0) != values[name]).any() for name, x in model.activations(word).items()):
                return n
    return None


def balanced(a, b, length):
    """Words that stay at a : b all along, and that come to it at the end from either side."""
    so_far = np.arange(length + 1) * a // (a + b)
    even = "".join(np.where(np.diff(so_far), "a", "b"))
    return [even, "".join(sorted(even)), "".join(sorted(even, reverse=True)), even[::-1]]


def is_right(model, words):
    """By the runtime, on every prefix."""
    program, rule = model.program, model.acceptor.rule
    runtime = Runtime(model.acceptor, [(model.layers + 1, k) for k in (rule.accept, rule.reject)])
    for ids in map(model.alphabet.encode, words):
        accept, reject = runtime.record(ids)[-len(ids) :].T
        if (accept > reject).tolist() != table(program, ids, [program.formula])[0]:
            return False
    return True


def report(case, proved, failure):
    proved = "none" if proved is None else f"{proved:,}"
    print(
        f"{case:48}{proved:>12}{'none seen' if failure is None else f'{failure:,}':>16}", flush=True
    )


def main():
    print(f"{'':48}{'proved':>12}{'first failure':>16}")
    for name, text in PROGRAMS.items():
        program = tallyformer.parse(text)
        for bits in (8, 11):
            for kernel, proved in proved_lengths(program, bits).items():
                failure = first_narrow_failure(program, bits, kernel, 2**bits + 64)
                report(f"{name}, {bits}-bit accumulator, {kernel}", proved, failure)
    for text in ("odd", "mod(7, 3)", 'prev("a", 3)'):
        model = tallyformer.compile(tallyformer.parse(f'alphabet "a" "b"\nx = {text}'))
        for dtype in ("float32", "bfloat16"):
            llama = stock_llama(model, dtype)
            places = (round(2 ** (k / 4)) for k in range(40, 108))
            failure = next((n for n in places if not positions_are_right(llama, model, n)), None)
            report(
                f"{text}, transformers, {dtype}", model.guarantee.lengths(dtype).sum_first, failure
            )
    model = tallyformer.compile(tallyformer.parse('alphabet "0" "1" "2"\n"2" since "0"'))
    llama = stock_llama(model, "float32")
    places = (round(2 ** (k / 4)) for k in range(40, 97))
    failure = next((n for n in places if not latest_is_right(llama, model, n)), None)
    report('"2" since "0", transformers, float32', model.guarantee.float32.sum_first, failure)
    for text, (a, b) in STEEP.items():
        model = tallyformer.compile(tallyformer.parse(text), construction="textbook")
        lengths = (round(2 ** (k / 4)) for k in range(4, 90))
        failure = next((n for n in lengths if not is_right(model, balanced(a, b, n))), None)
        report(f"{text}, textbook (estimate)", model.notes.estimate, failure)
    tower = tallyformer.read_program("examples:tower")
    for construction in ("printed", "textbook"):
        model = tallyformer.compile(tower, construction=construction)
        report(f"tower, {construction} (estimate)", model.notes.estimate, first_wrong_length(model))


if __name__ == "__main__":
    main()
