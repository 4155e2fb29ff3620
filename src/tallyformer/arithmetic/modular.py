"""Powers, discrete logarithms and iterated products modulo a prime."""

from __future__ import annotations

from functools import cache

from tallyformer.arithmetic.sums import Size, size_at, word_sum
from tallyformer.firstorder import choose, equal, exists, forall, function, implies, least, let
from tallyformer.firstorder.library.binary import log_scale, power_of_two, short_bit_length
from tallyformer.firstorder.library.short import div, divides, mod, sub
from tallyformer.firstorder.syntax import Formula, Function, Term, TermLike

CHAINS = 160
"""How many guessed chains `small_power` lays end to end."""

_pow2 = power_of_two(1, 6)


@function
def chain_length(q: Term) -> Term:
    """Return how many residues modulo q fit side by side in one number below n."""
    return div(log_scale(), short_bit_length(q))


@function
def squaring_chain(q: Term, a: Term, start: Term, bits: Term) -> Term:
    """Square and multiply from ``start``, over ``chain_length(q) + 1`` exponent bits.

    All the values in between are guessed at once, as the fields of one number.
    """
    width, length = short_bit_length(q), chain_length(q)

    def step(value: Term, bit: Term) -> Term:
        return mod(value * value * choose(equal(bit, 1), a, 1), q)

    def stored(guess: Term, k: Term) -> Term:
        return choose(k > 0, mod(div(guess, _pow2(sub(k, 1) * width)), _pow2(width)), start)

    def is_chain(guess: Term) -> Formula:
        def link(k: Term) -> Formula:
            bit = mod(div(bits, _pow2(sub(length, k))), 2)
            return equal(stored(guess, k + 1), let(stored(guess, k), lambda v: step(v, bit)))

        return forall(link, below=length)

    guessed = let(least(is_chain, below=_pow2(length * width)), lambda g: stored(g, length))
    return let(choose(length > 0, guessed, start), lambda value: step(value, mod(bits, 2)))


@function
def chain_base(q: Term) -> Term:
    """Return the base in which one chain reads one digit of the exponent."""
    return _pow2(chain_length(q) + 1)


@cache
def small_power() -> Function:
    """Return the function (q, a, e) ↦ a^e mod q, for any q ≥ 2 and an exponent no longer than q.

    It is right if q has at most ``CHAINS · (chain_length(q) + 1)`` bits. That holds below 2^160,
    and up to √(160·log₂ n) bits, so for every polylogarithmic q.
    """
    power = function(lambda q, a, e: 1, name="small_power0")

    def longer(q: Term, a: Term, e: Term) -> Term:
        def last_digit(base: Term) -> Term:
            return squaring_chain(q, a, power(q, a, div(e, base)), mod(e, base))

        return choose(e > 0, let(chain_base(q), last_digit), 1)

    for k in range(1, CHAINS + 1):
        power = function(longer, name="small_power" + (str(k) if k < CHAINS else ""))
    return power


class PrimeFields:
    """Arithmetic modulo every prime q less than ``below``, given ``power(q, a, e)`` for those.

    The attributes are functions whose first parameter is the prime:

    - ``generator(q)``: the least number whose powers are all the residues but 0
    - ``logarithm(q, a)``: the e < q - 1 with generator^e ≡ a, for a that q does not divide
    - ``antilogarithm(q, e)``: generator^e mod q
    - ``inverse(q, a)``, and ``raised(q, a, e)`` for an exponent of any size
    """

    def __init__(self, power: Function, below: TermLike) -> None:
        self.power, self.below = power, below

        @function
        def generator(q: Term) -> Term:
            def generates(g: Term) -> Formula:
                def order_not_cut_by(d: Term) -> Formula:
                    shorter = power(q, g, div(sub(q, 1), d))
                    return implies((d > 1) & divides(d, sub(q, 1)), ~equal(shorter, 1))

                return (g > 0) & forall(order_not_cut_by, below=q)

            return least(generates, below=q)

        @function
        def logarithm(q: Term, a: Term) -> Term:
            return least(lambda e: equal(power(q, generator(q), e), mod(a, q)), below=sub(q, 1))

        @function
        def antilogarithm(q: Term, e: Term) -> Term:
            return power(q, generator(q), mod(e, sub(q, 1)))

        @function
        def inverse(q: Term, a: Term) -> Term:
            return antilogarithm(q, sub(q, logarithm(q, a) + 1))

        @function
        def raised(q: Term, a: Term, e: Term) -> Term:
            unit = antilogarithm(q, logarithm(q, a) * e)
            return choose(divides(q, a), choose(equal(e, 0), 1), unit)

        self.generator, self.logarithm, self.antilogarithm = generator, logarithm, antilogarithm
        self.inverse, self.raised = inverse, raised

    def product(self, name: str, factor: Function, *, terms: Size, at_most: TermLike) -> Function:
        """Define ``(*context, q) ↦ Π_{i < terms} factor(*context, i, q)`` mod q, by logarithms."""
        *context, _, _ = [parameter.name for parameter in factor.parameters]

        def logarithm(*at: Term) -> Term:
            *c, q, i = at
            return self.logarithm(q, factor(*c, i, q))

        summand = function(logarithm, name=f"{name}_summand", parameters=[*context, "q", "i"])
        logarithms = self._sum(f"{name}_logarithm", summand, terms, at_most)

        def product(*at: Term) -> Term:
            *c, q = at
            zero = exists(lambda i: divides(q, factor(*c, i, q)), below=size_at(terms, *c))
            return choose(~zero, self.antilogarithm(q, logarithms(*at)))

        return function(product, name=name, parameters=[*context, "q"])

    def total(self, name: str, summand: Function, *, terms: Size, at_most: TermLike) -> Function:
        """Define ``(*context, q) ↦ Σ_{i < terms} summand(*context, i, q)`` mod q."""
        *context, _, _ = [parameter.name for parameter in summand.parameters]

        def reduced(*at: Term) -> Term:
            *c, q, i = at
            return mod(summand(*c, i, q), q)

        residue = function(reduced, name=f"{name}_summand", parameters=[*context, "q", "i"])
        total = self._sum(f"{name}_total", residue, terms, at_most)
        return function(lambda *at: mod(total(*at), at[-1]), name=name, parameters=[*context, "q"])

    def _sum(self, name: str, summand: Function, terms: Size, at_most: TermLike) -> Function:
        """Define ``(*context, q) ↦ Σ_{i < terms} summand(*context, q, i)``, for summands < q."""
        return word_sum(
            name,
            summand,
            terms=lambda *at: size_at(terms, *at[:-1]),
            below=self.below,
            at_most=at_most,
        )
