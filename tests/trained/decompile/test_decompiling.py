import json
import zlib

import pytest

import tallyformer
from tallyformer import Model, decompile, prove
from tallyformer.analysis.learn.lstar import ObservationTable
from tests.languages.standard import STANDARD
from tests.trained.checkpoints import published

SPECIAL = " <s> <sep> </s> <pad>"


def test_questions_find_the_smallest_automaton():
    def answer(word):
        return word.count(0) % 3 == 2 and word.count(1) % 2 == 1

    table = ObservationTable(lambda words: list(map(answer, words)), 2)
    words = [(0,) * a + (1,) * b + (0,) * c for a in range(4) for b in range(4) for c in range(4)]
    for _ in range(6):
        guess = table.hypothesis(10)
        wrong = [word for word in words if guess.answers[guess.path(word)[-1]] != answer(word)]
        assert not wrong or table.refute(guess, wrong[0])
    assert not wrong and len(guess.moves) == 6
    assert table.hypothesis(5) is None


@pytest.mark.parametrize("name", ["dyck1", "dyck1-lm", "anbncn"])
def test_a_compiled_program_is_recovered_from_its_weights_alone(name):
    program = tallyformer.read_program(f"examples:{name}")
    weights = Model(tallyformer.compile(program).acceptor)
    result = decompile(weights, length=(0, 20), timeout=120)
    assert result and result.audit and len(result.text.splitlines()) < 12
    assert prove(result.program, equals=program, stepwise=name.endswith("-lm"))


def test_a_few_slips_are_tolerated_and_reported():
    def careless(word):
        return ("ab" in word) != (len(word) > 8 and zlib.crc32(word.encode()) % 100 == 0)

    result = decompile(careless, length=(0, 30), alphabet="ab")
    assert result and prove(result.program, equals="regex:[ab]*ab[ab]*")
    assert 0 < result.audit.total.wrong < 60 and result.audit.status == "differs"
    assert not result.exact and result.reason.startswith("not exact: ")


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda word: word.count("a") % 2 == 0, "it is inexpressible"),
        (lambda word: zlib.adler32(word.encode()) * 7919 % 65521 % 2, "no program fitted"),
        (lambda word: False, "accepted none"),
    ],
)
def test_no_program_is_invented(function, reason):
    result = decompile(
        function, length=(0, 20), alphabet="ab", timeout=20 if "inexp" in reason else 2
    )
    assert not result and result.program is None and reason in result.reason


@pytest.mark.parametrize(
    ("name", "symbols", "language"),
    [
        ("dyck-depth-2", "a b", "dyck2"),
        ("tomita4", "0 1", "tomita4"),
        ("aaaa-star", "a", "(aaaa)*"),
    ],
)
def test_published_language_models_give_their_languages(name, symbols, language):
    result = decompile(published(name), length=(0, 40), tokens=symbols + SPECIAL, readout="sets")
    assert prove(result.program, equals=STANDARD[language], stepwise=True)


def test_the_published_majority_gives_one_comparison_and_tomita3_nothing():
    no_tie = tallyformer.parse('#["0"] != #["1"]')
    reading = {"tokens": "0 1" + SPECIAL, "readout": "verdict", "within": no_tie}
    result = decompile(published("majority"), length=(1, 40), **reading)
    assert result.audit and str(result.program).count("#[") == 2
    result = decompile(published("tomita3"), length=(0, 12), tokens="0 1" + SPECIAL, readout="sets")
    assert not result and "inexpressible" in result.reason
    assert result.automaton.moves == STANDARD["tomita3"].moves


def test_the_command(cli, tmp_path):
    cli("compile", "examples:contains-ab", "-o", "model")
    status, output, _ = cli("decompile", "model", "--length", "0:12", "-o", "found.crasp")
    assert status == 0 and output.startswith("decompiled\nexact: ")
    assert "not its mechanism" in output and "95% interval" in output
    assert "not its mechanism" in (tmp_path / "found.crasp").read_text(encoding="utf-8")
    assert cli("prove", "found.crasp", "--equals", "model")[0] == 0
    facts = json.loads(cli("decompile", "model", "--length", "0:6", "--json")[1])
    assert facts["status"] == "decompiled" and facts["audit"]["wrong"] == 0 and facts["exact"]

    nothing = ["--within", "regex:d", "-o", "none.crasp"]
    status, output, _ = cli("decompile", "model", "--length", "0:6", *nothing)
    assert (status, output.splitlines()[0]) == (3, "unknown")
    assert not (tmp_path / "none.crasp").exists()


@pytest.mark.parametrize("length", [(8, 8), (1, 20), (2, 40), (6, 30)])
def test_a_function_is_asked_only_within_the_lengths(length):
    def model(word):
        assert length[0] <= len(word) <= length[1]
        return "aba" in word

    result = decompile(model, length=length, alphabet="ab")
    assert result.exact and (length == (8, 8) or prove(result.program, regex=".*aba.*"))


@pytest.mark.parametrize(
    ("readout", "length"), [("verdict", (8, 8)), ("sets", (8, 8)), ("sets", (2, 12))]
)
def test_a_module_is_given_only_the_lengths_that_it_has_positions_for(readout, length):
    torch = pytest.importorskip("torch")

    def module(ids):
        assert length[0] <= ids.shape[1] - 1 <= length[1]
        logits = torch.ones(*ids.shape, 4)
        logits[:, :, 0] = 0.5 - (ids == 0).float()  # no 0 follows a 0
        logits[:, :, 1] = 0.1
        return logits

    assert decompile(module, length=length, tokens="0 1 <s> </s>", readout=readout).exact
