import re

import pytest

import tallyformer
from tests import packaged
from tests.oracle import all_words


def reduces(word, pairs, deepest=99):
    stack = []
    for symbol in word:
        if symbol in pairs:
            stack.append(pairs[symbol])
        elif not stack or stack.pop() != symbol:
            return False
        if len(stack) > deepest:
            return False
    return not stack


def matches(pattern):
    return lambda word: bool(re.fullmatch(pattern, "".join(word)))


LANGUAGES = {
    "a-star-b-star": matches("a*b*"),
    "a-star-b-star-a-star": matches("a*b*a*"),
    "aa-star": lambda w: len(w) % 2 == 0,
    "abab-star": matches("(abab)*"),
    "alternating-blocks": matches("a+b+a+b+"),
    "anbncn": lambda w: w == sorted("abc" * (len(w) // 3)),
    "bounded-dyck": lambda w: reduces(w, {"(": ")"}, 3),
    "contains-ab": lambda w: "ab" in "".join(w),
    "copy": matches(r"(...)\1"),
    "dyck-2-3": lambda w: reduces(w, {"(0": ")0", "(1": ")1"}, 3),
    "dyck1": lambda w: reduces(w, {"(": ")"}),
    "even-pairs": lambda w: w[:1] == w[-1:],
    "first": lambda w: w[:1] == ["1"],
    "hello": matches("hello"),
    "majority": lambda w: 2 * w.count("1") > len(w),
    "repeat-01": matches("(01)*"),
    "repeat-01-odd": matches("(01)*"),
    "shuffle-dyck": lambda w: all(
        reduces([s for s in w if s in pair], {pair[0]: pair[1]}) for pair in ("()", "[]")
    ),
    "tomita1": matches("1*"),
    "tomita2": matches("(10)*"),
    "tomita4": lambda w: "000" not in "".join(w),
    "tomita7": matches("0*1*0*1*"),
    "tower": lambda w: w.count("a") == w.count("b"),
}


@pytest.mark.parametrize("name", packaged.LANGUAGES)
def test_each_example_and_its_model_define_the_language(name):
    program = tallyformer.read_program(f"examples:{name}")
    symbols = program.alphabet.symbols
    words = list(all_words(symbols, {1: 20, 2: 10, 3: 6, 4: 5}[len(symbols)]))
    expected = list(map(LANGUAGES[name.removesuffix("-lm")], words))
    assert [program.accepts(word) for word in words] == expected
    assert tallyformer.compile(program).accepts_batch(words).tolist() == expected


def test_an_unknown_example_suggests_a_near_one():
    with pytest.raises(tallyformer.TallyformerError, match="did you mean `majority`"):
        tallyformer.read_program("examples:majorty")
