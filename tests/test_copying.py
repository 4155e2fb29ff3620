import copy
import pickle

import pytest

import tallyformer
from tallyformer import Program, count, firstorder, symbol
from tests.packaged import example
from tests.random_programs import random_program

COPIERS = [copy.copy, copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))]


def programs():
    shared = count(symbol("b")) > 0
    for k in range(12):
        shared = shared | (count(symbol("a")) > k)
    deep = symbol("a")
    for _ in range(3000):
        deep = ~deep
    yield Program(shared & ~shared.iff(symbol("c")))  # whose text names the shared part
    yield Program(deep)
    yield tallyformer.parse('x = "b"\nx = !x\nunused = "c"\nx && "a"')
    yield from map(example, ("dyck1-lm", "copy"))
    yield from (random_program(seed, 3) for seed in range(5))


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copied_program_is_equal(copier):
    for program in programs():
        twin, word = copier(program), program.alphabet.symbols * 2
        assert twin == program and hash(twin) == hash(program) and twin != example("tower")
        assert list(twin.definitions) == list(program.definitions)
        assert (twin.evaluate(word), twin.accepts(word)) == (
            program.evaluate(word),
            program.accepts(word),
        )


@pytest.mark.parametrize("copier", COPIERS)
def test_a_copied_document_is_equal(copier):
    text = "early(x) = forall y. (y < x -> Q_a(y))\nmain = exists x. (Q_b(x) && early(x))"
    parsed = firstorder.parse(text)
    deep = firstorder.parse("main = " + "!" * 3000 + "exists x. Q_b(x)")
    assert parsed.accepts("ab")  # which leaves generated code in the original
    for document in (
        parsed,
        deep,
        firstorder.Document(parsed.definitions, parsed.alphabet, "mine"),
    ):
        twin = copier(document)
        assert twin == document and hash(twin) == hash(document) and str(twin) == str(document)
    assert [copier(parsed).accepts(word) for word in ("aab", "aa", "cb")] == [True, False, False]
    assert parsed != firstorder.parse(text.replace("y < x", "x < y"))
