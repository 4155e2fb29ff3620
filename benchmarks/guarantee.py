"""Try to refute the proved lengths, and print each beside the first failure seen.

Run from the checkout: python -m benchmarks.guarantee
"""

import random
import tempfile

import numpy as np

import tallyformer
from tallyformer.compiler.exact.guarantee import Values
from tallyformer.compiler.schedule import Schedule
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.normal import NormalForm

PROGRAMS = {
    "dyck1": tallyformer.examples.text("dyck1"),
    "3a + 5 > 2b": 'alphabet "a" "b"\nx = 3*#["a"] + 5 > 2*#["b"]',
}


def proved_lengths(program, bits):
    """What the compiler's argument gives for an accumulator of so many significant bits."""
    form = NormalForm(program)
    schedule = Schedule(form, form.literals.values(), llama=False)
    sums = [Values.of(schedule.channel(number), schedule) for number in schedule.channels]
    return {
        "sum first": min(each.sum_first(bits) for each in sums),
        "any order": min(each.any_order(bits) for each in sums),
    }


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
    tower = tallyformer.read_program("examples:tower")
    for construction in ("printed", "textbook"):
        model = tallyformer.compile(tower, construction=construction)
        report(f"tower, {construction}, float32 runtime", None, first_wrong_length(model))


if __name__ == "__main__":
    main()
