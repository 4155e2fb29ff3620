"""Data on languages such as aⁿbᵐcⁿ⁺ᵐ, as a person would make it: with n and m bounded."""

import random

from tallyformer import parse


def bounded_data(condition, sizes, count, seed):
    """Return labelled words and their language. ``sizes`` gives each block's from n and m.

    Half the words are members as drawn, which so keep recurring, and half have an edit or two.
    """
    rng, symbols, most = random.Random(seed), "abcd"[: len(sizes(0, 0))], (5, 7, 4)[seed % 3]
    lines = ["alphabet " + " ".join(f'"{x}"' for x in symbols)]
    lines += [f'{x} = #["{x}"]' for x in symbols]
    late = [f'"{x}" && {" + ".join(symbols[k + 1 :])} > 0' for k, x in enumerate(symbols[:-1])]
    language = parse("\n".join([*lines, f"{condition} && #[{' || '.join(late)}] == 0"]))
    pairs = []
    for _ in range(count):
        blocks = zip(symbols, sizes(rng.randint(0, most), rng.randint(0, most)), strict=True)
        word = [symbol for symbol, size in blocks for _ in range(size)]
        for _ in range(rng.choice([0, 0, 1, 2])):
            at = rng.randint(0, len(word))
            word[at : at + rng.randint(0, 1)] = rng.choices(symbols, k=rng.randint(0, 1))
        pairs.append((word, language.accepts(word)))
    return pairs, language
