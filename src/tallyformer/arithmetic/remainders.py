"""Chinese-remainder form: a number X given by a function ``(*context, q) ↦ X mod q`` on primes.

Everything rests on one identity. If M is a product of distinct primes q, and
c_q = X·(M/q)⁻¹ mod q, then X/M and Σ c_q/q have the same fractional part. The digits of c_q/q
are short numbers, so iterated addition gives the digits of that fraction.

To get back to digits of X itself, multiply X by a number Y for which Y/M is barely above 2^-b.
Cut the primes into blocks with huge products A, and let Y = Π⌈A/2^16⌉ (Hesse, Allender and
Barrington halve each block instead). The first b bits of the fraction XY/M are then those of X.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

from tallyformer.arithmetic.long import Long, from_columns, long_integer, long_less
from tallyformer.arithmetic.modular import PrimeFields, small_power
from tallyformer.arithmetic.radix import Radix
from tallyformer.arithmetic.sums import Size, context_of, side, size_at, word_sum
from tallyformer.firstorder import choose, count, equal, function, least, let
from tallyformer.firstorder.library.binary import bit_length, bits_for, power_of_two
from tallyformer.firstorder.library.short import div, is_prime, minimum, mod, sub
from tallyformer.firstorder.syntax import Function, Relation, Term, TermLike, as_term

_SHIFT = 16  # bits by which one block scales a number down
_UNIT = 2**_SHIFT


def _constant(name: str, term: TermLike) -> Term:
    return function(lambda: term, name=name)()


class Remainders:
    """Chinese-remainder arithmetic for numbers of at most ``digits`` digits in the radix.

    ``power(limit)`` supplies powers modulo the primes below a limit. The default,
    `small_power`, is right if the numbers in fact have polylogarithmic length.
    """

    def __init__(
        self,
        radix: Radix,
        digits: TermLike,
        *,
        power: Callable[[Term], Function] = lambda _: small_power(),
    ) -> None:
        self.radix, self.most_digits = radix, _constant("most_digits", digits)
        bits = self.most_digits * radix.bits
        self._most_blocks = _constant("most_blocks", bits + 1)
        self._most_in_block = _constant("most_in_block", 2 * bits + _SHIFT + 5)
        self._most_primes = _constant("most_primes", self._most_blocks * self._most_in_block)
        last = _constant("last_prime_index", self._most_primes + bits + 3)
        limit = _constant("prime_limit", 2 * last * bit_length(*bits_for(last))(last))
        self._bit_length = bit_length(*bits_for(limit))
        self.fields = PrimeFields(power(limit), limit)

    def residues(self, name: str, number: Long) -> Function:
        """Put a long integer in Chinese-remainder form: the sum of digit·(base^j mod q)."""

        def summand(*at: Term) -> Term:
            *c, j, q = at
            return number.digit(*c, j) * self.fields.raised(q, number.base, j)

        terms = function(summand, name=f"{name}_term", parameters=[*number.context, "j", "q"])
        return self.fields.total(name, terms, terms=number.size, at_most=self.most_digits)

    def less(self, name: str, x: Function, y: Function, *, digits: Size) -> Relation:
        """Define X < Y, for numbers of at most this many digits in Chinese-remainder form.

        One block's product M exceeds both, and the fractions are right to within 1/M.
        """

        def basis(*c: Term) -> tuple[Term, Term, Term]:
            size = size_at(digits, *c)
            first, primes = self._first(size), self._in_block(size)
            needed = primes * self._bit_length(self.prime(first + primes))
            return first, primes, div(needed + self._bit_length(primes), self.radix.bits) + 1

        left = self._fraction(f"{name}_left", x, basis)
        return long_less(name, left, self._fraction(f"{name}_right", y, basis))

    def to_long(self, name: str, x: Function, *, digits: Size) -> Long:
        """Return the digits of a number in Chinese-remainder form that has at most this many."""
        context = context_of(x)
        size = function(lambda *c: size_at(digits, *c), name=f"{name}_digits", parameters=context)

        def scaled(*at: Term) -> Term:
            *c, q = at
            return x(*at) * self._scaling(size(*c), q)

        def basis(*c: Term) -> tuple[Term, Term, Term]:
            return self._first(size(*c)), self._primes(size(*c)), size(*c) + self._guard(size(*c))

        product = function(scaled, name=f"{name}_scaled", parameters=[*context, "q"])
        fraction = self._fraction(f"{name}_fraction", product, basis)
        return long_integer(
            name,
            lambda *at: fraction.digit(*at[:-1], at[-1] + self._guard(size(*at[:-1]))),
            size=size,
            base=self.radix.base,
            context=context,
        )

    def modulo(self, name: str, x: Function, *, digits: Size, below: TermLike) -> Function:
        """Define X mod p, for the prime p < ``below`` that opens the context, however large p is.

        Divide X by p modulo M. The quotient is (X + k·M)/p for some k < p, which its fraction
        shows, and k ≡ -X/M modulo p. The same for X = 1 takes M out again.
        """
        context = context_of(x)

        def steps(p: Term, *c: Term) -> Term:
            """Return the number of parts in which the fraction is measured."""
            return 2 * p * self._in_block(size_at(digits, p, *c))

        def part(*at: Term) -> Term:
            *c, of_one, i = at
            p, size = c[0], size_at(digits, *c)
            primes = self._in_block(size)
            avoids_p = self.prime(self._first(size) + primes) <= p

            def of(first: Term) -> Term:
                q = self.prime(first + i)
                number = choose(equal(of_one, 1), 1, x(*c, q))
                c_q = mod(number * self.fields.inverse(q, p) * self._weight(first, primes, q), q)
                return div(c_q * steps(*c), q) + 1

            clear = avoids_p | (p < self.prime(self._first(size)))
            return let(self._first(size) + choose(~clear, primes), of)

        fraction = word_sum(
            f"{name}_fraction",
            function(part, name=f"{name}_part", parameters=[*context, "of_one", "i"]),
            terms=lambda *at: self._in_block(size_at(digits, *at[:-1])),
            below=2 * self._most_in_block * below + 1,
            at_most=self._most_in_block,
        )

        def remainder(*c: Term) -> Term:
            p = c[0]
            k, unit = (div(p * mod(fraction(*c, one), steps(*c)), steps(*c)) for one in (0, 1))
            return least(lambda r: equal(mod(r * unit, p), k), below=p)

        return function(remainder, name=name, parameters=context)

    @cached_property
    def prime(self) -> Function:
        """Return the function j ↦ the prime that has j others below it."""
        s, limit = side(), self.fields.below

        @function
        def primes_in_row(row: Term, end: Term) -> Term:
            return count(lambda u: (u < end) & is_prime(row * s + u), below=s)

        full_rows = word_sum(
            "primes_in_rows",
            function(lambda rows, row: primes_in_row(row, s), name="primes_in_full_row"),
            terms=lambda rows: rows,
            below=s,
            at_most=limit,
        )

        @function
        def primes_below(q: Term) -> Term:
            return full_rows(div(q, s)) + primes_in_row(div(q, s), mod(q, s))

        def nth_prime(j: Term) -> Term:
            return least(lambda q: is_prime(q) & equal(primes_below(q), j), below=limit)

        return function(nth_prime)

    def _fraction(
        self, name: str, x: Function, basis: Callable[..., tuple[Term, Term, Term]]
    ) -> Long:
        """Return the fractional part of X/M, too large by at most one last place for each prime.

        ``basis(*context)`` gives the first prime's index, the number of primes, and the places.
        """
        context, base = context_of(x), self.radix.base
        first, primes, places = (
            function(lambda *c, k=k: basis(*c)[k], name=f"{name}_{part}", parameters=context)
            for k, part in enumerate(["first", "primes", "places"])
        )

        def numerator(*at: Term) -> Term:
            *c, q = at
            return mod(x(*at) * self._weight(first(*c), primes(*c), q), q)

        c_q = function(numerator, name=f"{name}_numerator", parameters=[*context, "q"])

        def digit(*at: Term) -> Term:
            *c, j, i = at

            def of(q: Term) -> Term:
                rest = mod(c_q(*c, q) * self.fields.raised(q, base, sub(places(*c), j + 1)), q)
                return div(rest * base, q) + choose(equal(j, 0), 1)

            return let(self.prime(first(*c) + i), of)

        columns = word_sum(
            f"{name}_column",
            function(digit, name=f"{name}_digit", parameters=[*context, "j", "i"]),
            terms=lambda *at: primes(*at[:-1]),
            below=base + 1,
            at_most=self._most_primes,
        )
        pieces = 1 + self.radix.digits_for(self._most_primes)
        total = from_columns(f"{name}_sum", columns, size=places, base=base, pieces=pieces)
        return long_integer(name, total.digit, size=places, base=base, context=context)

    @cached_property
    def _primes_product(self) -> Function:
        """Define (first, primes, q) ↦ the product of that run of primes, without q, mod q."""

        def other_prime(first: Term, primes: Term, i: Term, q: Term) -> Term:
            return let(self.prime(first + i), lambda p: choose(equal(p, q), 1, p))

        return self.fields.product(
            "primes_product",
            function(other_prime),
            terms=lambda first, primes: primes,
            at_most=self._most_primes,
        )

    def _weight(self, first: Term, primes: Term, q: Term) -> Term:
        return self.fields.inverse(q, self._primes_product(first, primes, q))

    # The basis for numbers of a given size, with b = size·(bits in a digit).

    def _first(self, size: TermLike) -> Term:
        """Return the first prime's index. Any above 0 is right; small primes only waste places."""
        return div(size * self.radix.bits, 4) + 1

    def _blocks(self, size: TermLike) -> Term:
        return div(size * self.radix.bits, _SHIFT) + 1

    @cached_property
    def _in_block(self) -> Function:
        """Count enough primes for A ≥ 4·blocks·2^(b+16), so Y/M errs by under 1 in 2^(b+1)."""

        def primes_in_block(size: Term) -> Term:
            needed = size * self.radix.bits + _SHIFT + 2 + self._bit_length(self._blocks(size))
            return div(needed, sub(self._bit_length(self.prime(self._first(size))), 1)) + 1

        return function(primes_in_block)

    def _primes(self, size: Term) -> Term:
        return self._blocks(size) * self._in_block(size)

    @cached_property
    def _guard(self) -> Function:
        """Count the places past the last digit that keep the fraction's error under half of it."""

        def guard_places(size: Term) -> Term:
            return div(self._bit_length(self._primes(size)), self.radix.bits) + 1

        return function(guard_places)

    @cached_property
    def _scaling(self) -> Function:
        """Define (size, q) ↦ Y mod q, with Y doubled until Y/M is just above 2^-b."""
        low_bits = _product_modulo_unit(self.prime, self._most_in_block)

        def block_rounded_up(size: Term, block: Term, q: Term) -> Term:
            def of_run(first: Term, primes: Term) -> Term:
                inside = (self.prime(first) <= q) & (q < self.prime(first + primes))
                product = choose(~inside, self._primes_product(first, primes, q))
                multiple = product + sub(_UNIT, low_bits(first, primes))
                return mod(multiple * self.fields.inverse(q, _UNIT), q)

            primes = self._in_block(size)
            return let([self._first(size) + block * primes, primes], of_run)

        product = self.fields.product(
            "blocks_product",
            function(block_rounded_up),
            terms=self._blocks,
            at_most=self._most_blocks,
        )

        def scaling(size: Term, q: Term) -> Term:
            excess = sub(_SHIFT * self._blocks(size), size * self.radix.bits)
            return mod(product(size, q) * power_of_two(0, _SHIFT)(minimum(excess, _SHIFT)), q)

        return function(scaling)


def _product_modulo_unit(prime: Function, at_most: TermLike) -> Function:
    """Define (first, primes) ↦ the product of that run of odd primes, modulo 2^16.

    Each odd residue is ±5^e, so signs and exponents are added.
    """
    order, power = _UNIT // 4, small_power()

    def flipped(negative: Term, a: Term) -> Term:
        return choose(equal(negative, 1), sub(_UNIT, a), a)

    def sign(first: Term, primes: Term, i: Term) -> Term:
        return div(mod(prime(first + i), 4), 2)

    def exponent(first: Term, primes: Term, i: Term) -> Term:
        positive = flipped(sign(first, primes, i), mod(prime(first + i), _UNIT))
        return least(lambda e: equal(power(_UNIT, 5, e), positive), below=order)

    signs, exponents = (
        word_sum(
            f"low_bits_{part.__name__}s",
            function(part, name=f"low_bits_{part.__name__}"),
            terms=lambda first, primes: primes,
            below=order,
            at_most=as_term(at_most),
        )
        for part in (sign, exponent)
    )

    def low_bits(first: Term, primes: Term) -> Term:
        size = power(_UNIT, 5, mod(exponents(first, primes), order))
        return flipped(mod(signs(first, primes), 2), size)

    return function(low_bits)
