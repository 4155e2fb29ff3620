"""The constants of GELU, x·Φ(x), where Φ is the normal distribution function.

Its tanh form takes Φ(x) to be ``1 / (1 + exp(−x·(LINEAR + CUBIC·x²)))``. For the exact form, with
``t = 1 / (1 + STEP·|x|)``, the tail Φ(−|x|) is within 7.5·10⁻⁸ of ``exp(−x²/2)·t·P(t)``, where P
has the coefficients `TAIL` (Abramowitz and Stegun, 26.2.17). That is as near as float32 comes.
"""

import math

LINEAR = 2 * math.sqrt(2 / math.pi)
CUBIC = 0.044715 * LINEAR

STEP = 0.2316419
TAIL = tuple(
    coefficient / math.sqrt(math.tau)
    for coefficient in (1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530)
)
"""The highest power first."""
