"""LTL[#,+]: the operators that look ahead, and tests of counts."""

import pickle
import random

import pytest

import tallyformer
from tallyformer import Program, TallyformerError, ahead, count, count_ahead, parse, symbol
from tallyformer import firstorder as fo
from tallyformer.firstorder.from_temporal import from_temporal
from tallyformer.temporal.semantics import decide
from tests.oracle import all_words, hard_words
from tests.random_programs import LTL, PAST, SYMBOLS, random_program
from tests.temporal.test_semantics import check_against_the_definition

WITH_HERE = """alphabet "a" "b" "c"
even = mod(#[here], 2, 0)
third = mod(2*#[prev(here)] - #>["a"] + 1, 3, 2)
more = #[here] > #>["b"]
even <-> third <-> more
"""


def short_and_hard_words(seed, length=9):
    return [[], ["a"], ["c", "b"], *hard_words(random.Random(seed), SYMBOLS, length)[2:4]]


@pytest.mark.parametrize("seed", range(80))
def test_the_evaluator_follows_the_definition(seed):
    program = random_program(seed, seed % 4, LTL)
    assert parse(str(program)) == program == pickle.loads(pickle.dumps(program))
    for word in short_and_hard_words(seed):
        check_against_the_definition(program, word)


@pytest.mark.parametrize("seed", range(16))
def test_no_word_sees_its_neighbours(seed, monkeypatch):
    monkeypatch.setattr("tallyformer.temporal.semantics._CELLS", 1)  # stretches of 64
    rng, program = random.Random(seed), random_program(seed, 2, LTL if seed % 2 else PAST)
    words = [rng.choices(SYMBOLS, k=rng.choice([0, 0, 1, 3, 7, 70])) for _ in range(30)]
    expected = [program.accepts(word) for word in words]
    assert next(decide(program, [program.alphabet.encode_batch(words)])) == expected
    word = max(words, key=len)[:9]
    assert program.prefixes(word) == [program.accepts(word[:n]) for n in range(len(word) + 1)]


def test_a_long_word_is_read_whole_when_the_program_looks_ahead(cli, tmp_path):
    (tmp_path / "p.crasp").write_text('initially(("a" until "b") && #>["a"] == 3000000)')
    (tmp_path / "words").write_text("".join(f"{'a' * 3_000_000}{end}\n" for end in ("b", "cb")))
    assert cli("eval", "p.crasp", "--input", "words") == (0, "accept\nreject\n", "")


def test_a_count_may_be_given_any_predicate():
    def is_square(number):
        return round(abs(number) ** 0.5) ** 2 == number

    a, b = symbol("a"), symbol("b")
    square = (count(a) - count_ahead(ahead(b))).satisfies(is_square).named("square")
    for word in all_words("ab", 6):
        expected = [
            is_square(word[: i + 1].count("a") - word[i + 1 :].count("b")) for i in range(len(word))
        ]
        assert Program(square).evaluate(word)["square"] == expected
    with pytest.raises(TallyformerError, match="no first-order formula"):
        from_temporal(Program(square))


@pytest.mark.parametrize("seed", range(41))
def test_the_first_order_formula_agrees_at_every_position(seed):
    program = random_program(seed, 1 + seed % 3, LTL) if seed else parse(WITH_HERE)
    document = fo.parse(str(from_temporal(program)))
    assert str(document.logic) in ("FOC[+]", "FOC") and not document.logic.kernel
    checker = fo.Checker(document.alphabet)
    for word in short_and_hard_words(seed):
        structure = checker.on(word)
        assert structure.evaluate(document.sentence) == program.accepts(word)
        for name, values in program.evaluate(word).items():
            assert [structure.evaluate(document[name], i) for i in range(len(word))] == values


def test_a_tagger_has_no_sentence():
    with pytest.raises(TallyformerError, match="end a program with its condition"):
        from_temporal(tallyformer.read_program("examples:dyck-tagging"))


@pytest.mark.parametrize(
    ("text", "logic"),
    [
        ('initially("a") && %["a"] > 1/2', "C-RASP"),
        ('#[prev("a") && odd] > 0', "C-RASP, with mod and prev"),
        ('"a" since "b"', "past LTL, with since"),
        ('#["a" since "b"] > 1', "past LTL[#,+], with since"),
        ('mod(#["a"], 2, 1)', "past LTL[#,+], with mod on counts"),
        ('"a" until ahead("b")', "LTL, with until and ahead"),
        ('#>["a"] > 1', "LTL[#,+], with #>"),
    ],
)
def test_a_program_knows_its_logic_and_what_compiles(text, logic):
    program = parse(text)
    assert str(program.logic) == logic
    if program.logic.has_softmax_model:
        assert tallyformer.compile(program).accepts("ba") == program.accepts("ba")
    else:
        with pytest.raises(TallyformerError, match=r"(?s)1:\d+: .*`eval`.*`tallyformer hard`"):
            tallyformer.compile(program)


def test_parity_is_proved_sampled_and_shown_to_be_outside_c_rasp():
    assert tallyformer.prove("examples:parity", regex="0*1(0*10*1)*0*")
    assert tallyformer.prove("examples:parity", regex="0*10*").counterexample == ("1",) * 3
    assert tallyformer.express("examples:parity").status == "inexpressible"
    data = tallyformer.sample("examples:parity", count=40, length=(0, 30))
    assert [word.count("1") % 2 for word in data.words] == [*data.labels]


@pytest.mark.parametrize("seed", range(12))
def test_proofs_about_mod_on_counts_agree_with_the_evaluator(seed):
    rng = random.Random(seed)

    def test():
        total = f'{rng.randint(1, 3)}*#[{rng.choice(["", "!"])}"a"] - #["{rng.choice("bc")}"]'
        return f"mod({total}, {rng.randint(2, 3)}, {rng.randint(0, 2)})"

    shapes = ['#[{}] > #["b"] + 1', 'prev({}) && "a"', '{} since "c"', "#[!{}] == 0", "{}"]
    first, second = (parse(rng.choice(shapes).format(test())) for _ in "12")
    result = tallyformer.prove(first, implies=second, timeout=2)
    breaches = (w for w in all_words("abcx", 4) if first.accepts(w) > second.accepts(w))
    if (word := next(breaches, None)) is not None:
        assert len(result.counterexample) == len(word)
    else:
        assert result.counterexample is None or len(result.counterexample) > 4


@pytest.mark.parametrize("text", ['ahead("a")', '#>["a"] > 1', 'mod(#[prev("a")], 2, 1)'])
def test_what_cannot_be_proved_or_sampled_is_refused_with_its_place(text):
    for ask in (
        lambda: tallyformer.prove(parse(text), empty=True),
        lambda: tallyformer.sample(parse(text), count=4, length=4),
        lambda: tallyformer.express(parse(text)),
    ):
        with pytest.raises(TallyformerError, match=r"1:1: .* once from the left"):
            ask()
