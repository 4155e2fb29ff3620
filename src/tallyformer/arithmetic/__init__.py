"""Arithmetic defined inside first-order logic. Every operation is a formula, the same for all n."""

from tallyformer.arithmetic.large_powers import large_power, modular_power
from tallyformer.arithmetic.long import (
    Long,
    digit_count,
    iterated_sum,
    long_add,
    long_integer,
    long_less,
    long_maximum,
    long_multiply,
    long_select,
    long_subtract,
)
from tallyformer.arithmetic.modular import PrimeFields, small_power
from tallyformer.arithmetic.products import iterated_product, long_divide
from tallyformer.arithmetic.radix import Radix
from tallyformer.arithmetic.remainders import Remainders
from tallyformer.arithmetic.sums import word_sum
from tallyformer.firstorder.library.binary import bit_length, log_scale, power_of_two
from tallyformer.firstorder.library.from_bit import ADD, MUL
from tallyformer.firstorder.library.positions import BIT, DIV, MAJORITY, ODD, PARITY, POW, SUB
from tallyformer.firstorder.library.short import (
    div,
    divides,
    is_prime,
    isqrt,
    maximum,
    minimum,
    mod,
    scale,
    sub,
)

__all__ = [
    "ADD",
    "BIT",
    "DIV",
    "MAJORITY",
    "MUL",
    "ODD",
    "PARITY",
    "POW",
    "SUB",
    "Long",
    "PrimeFields",
    "Radix",
    "Remainders",
    "bit_length",
    "digit_count",
    "div",
    "divides",
    "is_prime",
    "isqrt",
    "iterated_product",
    "iterated_sum",
    "large_power",
    "log_scale",
    "long_add",
    "long_divide",
    "long_integer",
    "long_less",
    "long_maximum",
    "long_multiply",
    "long_select",
    "long_subtract",
    "maximum",
    "minimum",
    "mod",
    "modular_power",
    "power_of_two",
    "scale",
    "small_power",
    "sub",
    "word_sum",
]
