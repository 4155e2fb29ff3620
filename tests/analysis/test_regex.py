import random
import re

import pytest

from tallyformer.analysis.system import InState
from tallyformer.core.errors import TallyformerError, TallyformerWarning
from tallyformer.core.words import Alphabet
from tallyformer.languages.regex import Regex
from tests.oracle import all_words

ABC = Alphabet(("a", "b", "c"))


def random_regex(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "a", "b", "c", ".", "[ab]", "[^a]", "()"])
    left, right = random_regex(rng, depth - 1), random_regex(rng, rng.randrange(depth))
    repeat = rng.choice(["*", "+", "?", "{2}", "{0,2}", "{2,}", "{1,3}", "{0}", "{0,}"])
    return rng.choice([left + right, f"({left}|{right})", f"{left}|{right}", f"({left}){repeat}"])


def test_matching_and_automata_agree_with_python():
    for seed in range(150):
        text = random_regex(random.Random(seed), 3)
        regex = Regex(text, ABC)
        automaton = regex.automaton("abc")
        automaton = automaton.minimal() if seed % 2 else automaton
        fates = InState(automaton, automaton.accepting).fates
        for word in all_words("abc", 4):
            expected, state = bool(re.fullmatch(text, "".join(word))), 0
            for symbol in word:
                assert fates[state] in (None, expected)
                state = automaton.moves[state]["abc".index(symbol)]
            assert regex.matches(word) == automaton.accepting[state] == expected, (text, word)


def test_quoted_and_escaped_symbols():
    regex = Regex(r'("(0" | \*)+ "\"" ε | ∅', Alphabet(("(0", "*", '"')))
    assert regex.matches(["*", "(0", '"'])
    assert not regex.matches([])


@pytest.mark.filterwarnings("error")
def test_a_plus_written_as_a_union_is_warned_of():
    with pytest.warns(TallyformerWarning, match=r"1:4: this `\+` means one or more"):
        assert Regex("(a + b)*", ABC).matches("aab")
    for text in ["a+ b", "a +b", "a+b+", 'a "+" b', "[a + b]", r"a \+ b"]:
        Regex(text, Alphabet(("a", "b", "+")))


def test_deep_nesting_needs_no_recursion():
    assert Regex("(" * 20_000 + "a" + ")" * 20_000, ABC).matches("a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a(b", "1:2: this is never closed"),
        ("ab)", "1:3: this closes no group"),
        ("a|*", "1:3: there is nothing here to repeat"),
        ("ad", '1:2: "d" is not in the alphabet'),
        ("a{3,2}", "1:2: expected {n}"),
        ("a{", "1:2: expected {n}"),
        ('a"b', "1:2: this quoted symbol is unclosed"),
        ('""', "1:1: .* empty"),
        ("[a-c]", "1:3: ranges are not supported"),
        ("[ab", "1:1: this is never closed"),
        (r"\d", "1:1: a backslash"),
        ("^a", "1:1: unexpected"),
        ("(a{200}){200}", "1:9: written out"),
        ("(){999999999}", "1:3: written out"),
        (".*a.{20}", "limit of 50,000 states"),
    ],
)
def test_bad_expressions_name_their_place(text, message):
    with pytest.raises(TallyformerError, match=message):
        Regex(text, ABC).automaton("ab")
