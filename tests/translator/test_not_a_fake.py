"""What would give away a formula that does not itself compute the transformer."""

import ast
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tallyformer
from tallyformer import firstorder, precision
from tallyformer.arithmetic import floats_shortcuts
from tallyformer.firstorder import Checker, syntax
from tallyformer.firstorder.transforms import lowering
from tests.precision.networks import network, random_word, words_up_to
from tests.translator.comparison import compare_activations, quietly_translated

OFFSET = 4
PRIMITIVES = {
    *("Var", "Numeral", "Sum", "Product", "Count", "Symbol", "Equal", "Less", "Truth"),
    *("Not", "And", "Or", "Iff", "Exists", "Forall", "Apply", "Holds"),
}
CHECKER_ALONE = """
import json, sys
for part in ("transformer", "precision", "arithmetic", "translator", "model"):
    sys.modules["tallyformer." + part] = None  # importing it is now an error
from tallyformer.firstorder import load
print(json.dumps(list(map(load(sys.argv[1]).accepts, sys.argv[2:]))))
"""


@pytest.fixture(scope="module")
def model():
    return network(5, layers=1, bos=True)


@pytest.fixture(scope="module")
def document(model):
    return quietly_translated(model, OFFSET)


def test_one_text_serves_every_length(model, document):
    assert list(inspect.signature(tallyformer.translate).parameters) == ["model", "offset", "exp"]
    assert str(quietly_translated(model, OFFSET)) == str(document)


def test_the_checker_alone_decides_words_from_the_file(model, document, tmp_path):
    document.save(tmp_path / "model.fo")
    words = [*words_up_to(3), random_word(8, 0), random_word(17, 0)]
    command = [sys.executable, "-c", CHECKER_ALONE, tmp_path / "model.fo", *words]
    verdicts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert verdicts == [precision.accepts(model, word, offset=OFFSET) for word in words]
    assert set(verdicts) == {True, False}


def test_the_lowered_file_has_only_primitives_and_no_cycle(cli, monkeypatch):
    seen, reading, stream = set(), set(), lowering.stream_lowered

    def inspected(document):
        for definition in stream(document):
            nodes = list(syntax.walk(definition.body))
            assert {type(node).__name__ for node in nodes} <= PRIMITIVES
            assert {used.name for used in definition.uses} <= seen
            assert definition.name not in seen
            seen.add(definition.name)
            if any(isinstance(node, syntax.Symbol) for node in nodes):
                reading.add(definition.name.split("'")[0])
            yield definition

    monkeypatch.setattr(lowering, "stream_lowered", inspected)
    tallyformer.Model(network(0, layers=1, width=2, heads=1)).save("model")
    status, _, errors = cli("translate", "model", "-o", "m.fo", "--lowered", "--offset", 2)
    assert (status, errors.startswith("warning: offset 2 is too small")) == (0, True)
    assert {"token"} <= reading <= {"token", "main"}  # `main` lists the words of lengths 0 and 1
    assert len(re.findall(r"^\S+(?:\(| =)", Path("m.fo").read_text("utf-8"), re.M)) == len(seen)


def test_the_two_arithmetics_share_no_code():
    def imports(package):
        trees = (
            ast.parse(p.read_text("utf-8")) for p in Path(package.__file__).parent.glob("*.py")
        )
        nodes = [node for tree in trees for node in ast.walk(tree)]
        modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        return {module.split(".")[1] for module in modules if module.startswith("tallyformer.")}

    assert imports(tallyformer.arithmetic).isdisjoint({"precision", "transformer"})
    assert imports(precision).isdisjoint({"arithmetic", "firstorder"})


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("2 * mod(m, unit) + mod(q, 2)", "2 * mod(m, unit)"),  # ties no longer go to even
        ("div(r * (exp_one", "div(0 * (exp_one"),  # exp loses its series
        ("is_power_of_two(u + 1)", "u < 3"),  # the logarithm of n stops growing at 2
    ],
)
def test_a_mutation_changes_the_activations(model, document, old, new):
    text = " ".join(str(document).split("\n    "))
    assert old in text
    mutant = firstorder.parse(text.replace(old, new))
    with pytest.raises(AssertionError, match=r"block0|embedding"):
        compare_activations(model, mutant, [random_word(8, 0)], OFFSET)


def test_the_derived_bounds_are_constants_and_no_shortcut_runs(document, monkeypatch):
    bounds = firstorder.document_bounds(document)
    assert bounds.width <= 80
    assert bounds.multiplier <= 80

    def stand_in(*_):
        raise RuntimeError("Python ran in place of a definition")

    monkeypatch.setattr(floats_shortcuts, "_Native", stand_in)
    assisted = Checker(document.alphabet, shortcuts=floats_shortcuts.float_shortcuts(document))
    with pytest.raises(RuntimeError, match="Python ran"):  # so a shortcut would be noticed
        assisted.on("ab").evaluate(document.sentence)
    document.accepts("ab")  # which asserts both bounds, at their worst length
    assert assisted.shortcuts_used and not document._by_thread.checker.shortcuts_used
