"""Whatever text a reader is given, it gives a result or one of our own errors."""

import contextlib
import random
import re
import warnings

import pytest

import tallyformer
from tallyformer import TallyformerError, examples
from tallyformer import firstorder as fo
from tallyformer.languages.att import parse_att

PROGRAMS = [
    *map(examples.text, ["dyck1", "dyck-tagging", "parity-chain", "interleaved-majority"]),
    'set s = "a".."c"\nf(p) = p until ahead(p, 2)\nmod(sum(x in s: #>[f(x)]), 3, 1) since "a"',
    'alphabet "a" "b"\n#import pred\nx = #[prev(here) && "a"] + #[pred] "b" if odd else 1\nx > 0',
    r"\phi_{1} &:= 2\#[Q_\lceil] \geq \overrightarrow{\#}[Q_\texttt{a\_b}] \\ $\neg \phi_1.$",
    r"\underbrace{\%[Q_{(}]}_{\text{x}} < \frac{1}{2} \mathbin{\text{since}} \texttt{\char92{}}",
]
FORMULAS = [
    'version 1\nalphabet "a" "b"\nf["a", 1](x) = exists y < x. y + y = x\n∀x∀y. f["a", 1](x * y)',
    "import ODD, SUB\nh(a) = least q < a + 1. BIT[a, q]\nlet x = h(|w|) in ODD(x if true else 0xf)",
    r"$\text{F}(x) = \exists^{\geq 2} y. Q_\lceil(y). \quad (7.1)$" '\n(#z. Q["a"](z)) < 2',
]
SENTENCES = [
    'version 1 alphabet "a"\n∃x∃y. (∃^{=x}p. Q_a(p) ∧ exists[< y/2] p. MOD^2_1(p) → 1/2 x < -y)',
    r'\forall p, q. \mathsf{MOD}_{0}^{3}(p) \iff Q["a"](q) \lor \neg [0.5 * 2 = 1 \land \bot].',
]
EXPRESSIONS = ['(a|"bc")*[^a]{2,3}', r"ε|∅|[ab]+.?\*a{2,}()"]
AUTOMATA = ["0\t1\ta\ta\n1 0 b b 0\n1 1 <eps> <eps>\n1\n", "0 0 a\n0 1 a\n1 2 @0@ @0@\n2 0\n"]
ODDITIES = [
    *"\\{}[]()\"$&#%^_.,:=-/*|!<>'\n\t \x00\ufeff\ud800²٣ſ∃∀σ",
    *("9" * 30, "9" * 5000, "0", "Q_", "\\char9999999{}", "\\char55296{}", "..", "\\\\", "^{"),
]


def use_program(program):
    assert tallyformer.parse(str(program)).alphabet.closed == program.alphabet.closed
    program.prefixes(program.alphabet.symbols[:3])
    program.to_latex()


def use_document(document):
    str(document), document.to_latex()


READERS = {
    "program": (PROGRAMS, lambda text: use_program(tallyformer.parse(text))),
    "fo": (FORMULAS, lambda text: use_document(fo.parse(text))),
    "foc": (SENTENCES, lambda text: use_program(tallyformer.parse_foc(text))),
    "regex": (EXPRESSIONS, lambda text: tallyformer.read_language(f"regex:{text}")),
    "att": (AUTOMATA, lambda text: parse_att(text, "a.att", ())),
}


def mutated(texts, rng):
    pieces, spare = (re.findall(r"\\?\w+|\s+|.", rng.choice(texts)) for _ in "12")
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(pieces) + 1), rng.randrange(len(spare))
        new = rng.choice([[], spare[other : other + rng.randint(1, 4)], [rng.choice(ODDITIES)]])
        pieces[at : at + rng.choice([0, 1, 1, 3, 99])] = new
    return "".join(pieces)


@pytest.mark.parametrize("kind", READERS)
def test_only_our_own_errors_come_out(kind):
    (texts, read), rng = READERS[kind], random.Random(0)
    for text in texts:
        read(text)
    for _ in range(500):
        text = mutated(texts, rng)
        with contextlib.suppress(TallyformerError), warnings.catch_warnings(action="ignore"):
            read(text)
