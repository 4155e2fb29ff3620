"""The checks on a request for words, which every command that draws some shares."""

from __future__ import annotations

from numbers import Integral

from tallyformer.core.answers import Answerer
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_SAMPLE_COUNT, MAX_SAMPLE_LENGTH, MAX_SAMPLE_SYMBOLS


def checked_lengths(
    length: int | tuple[int, int], seed: int, most: int = MAX_SAMPLE_LENGTH
) -> range:
    """Return the lengths from the shortest to the longest, or refuse them or the seed."""
    pair = tuple(length) if isinstance(length, tuple | list) else (length, length)
    if len(pair) != 2 or not all(isinstance(each, Integral) for each in pair):
        raise TallyformerError(f"the length is a number, or a pair such as (1, 50), not {length!r}")
    if not 0 <= pair[0] <= pair[1] <= most:
        raise TallyformerError(
            f"the lengths must rise, from 0 to at most {most:,}, not {pair[0]}:{pair[1]}"
        )
    if not (isinstance(seed, Integral) and 0 <= seed < 2**64):
        raise TallyformerError(f"the seed must be a whole number from 0 to below 2^64, not {seed}")
    return range(pair[0], pair[1] + 1)


def require_count(count: int, lengths: range) -> None:
    if not (isinstance(count, Integral) and 1 <= count <= MAX_SAMPLE_COUNT):
        raise TallyformerError(f"the count must be from 1 to {MAX_SAMPLE_COUNT:,}, not {count}")
    if count * (lengths[0] + lengths[-1]) > 2 * MAX_SAMPLE_SYMBOLS:
        raise TallyformerError(f"that is past the limit of {MAX_SAMPLE_SYMBOLS:,} symbols in all")


def require_symbols(language: Answerer) -> None:
    if not language.alphabet.symbols:
        raise TallyformerError("the program names no symbol; add an `alphabet` line")
