import pytest

from tallyformer import firstorder as fo
from tallyformer.core.errors import TallyformerError
from tallyformer.firstorder.transforms import circuits
from tests.firstorder.random_formulas import KERNEL, Generator, words

PARITY = "main = exists x. Q_b(x) && (#z. z < x && Q_b(z)) = (#z. x < z && Q_b(z))"
SQUARES = "main = forall x. (exists y. y * y = x) <-> (exists z. x <= z && z < x + 2 && Q_a(z))"


@pytest.mark.parametrize("seed", range(80))
@pytest.mark.parametrize("counting", [True, False])
def test_random_circuits_decide_as_their_sentences(seed, counting):
    features = [f for f in KERNEL if counting or f not in ("count", "most", "tuples")]
    document = Generator(seed, features).document()
    for n in range(5):
        circuit = fo.circuit(document, n)
        assert counting or circuit.threshold_gates == 0
        assert all(k < at for at, gate in enumerate(circuit.gates) for k in gate.inputs)
        for word in words(n, n):
            assert circuit.accepts(word) == fo.evaluate_naively(document.sentence(), word)


@pytest.mark.parametrize(("text", "degree"), [(PARITY, 2), (SQUARES, 1)])
def test_depth_is_constant_and_size_polynomial(text, degree):
    built = {n: fo.circuit(fo.parse(text), n) for n in (8, 16, 32, 64)}
    assert len({circuit.depth for circuit in built.values()}) == 1
    assert all(circuit.size <= 5 * n**degree for n, circuit in built.items())
    assert (built[64].threshold_gates > 0) == (text == PARITY)


def test_parity_of_long_words():
    circuit = fo.circuit(fo.parse(PARITY), 33)
    assert [circuit.accepts("b" * k + "a" * (33 - k)) for k in range(34)] == [False, True] * 17


def test_a_majority_is_one_gate():
    circuit = fo.circuit(fo.parse("main = most x. Q_a(x)"), 9)
    assert (circuit.size, circuit.depth, circuit.wires, circuit.gates[-1].least) == (1, 1, 9, 5)


def test_refusals(monkeypatch):
    document = fo.parse(f'alphabet "a" "b"\n{PARITY}')
    with pytest.raises(TallyformerError, match="reads 3 symbols, not 2"):
        fo.circuit(document, 3).accepts("ab")
    with pytest.raises(TallyformerError, match="not in the alphabet"):
        fo.circuit(document, 1).accepts("c")
    with pytest.raises(TallyformerError, match="a length is a whole number"):
        fo.circuit(document, -1)
    with pytest.raises(TallyformerError, match="past the limit"):
        fo.circuit(fo.parse("main = exists x < 1000000000000. Q_a(x)"), 2)
    monkeypatch.setattr(circuits, "MAX_WIRES", 1000)
    with pytest.raises(TallyformerError, match="limit of 1,000 wires"):
        fo.circuit(document, 30)
