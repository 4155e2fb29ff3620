"""The parser, the printer and the builder."""

import unicodedata

import pytest

from tallyformer import firstorder as fo
from tallyformer.core.errors import TallyformerError
from tests.firstorder.random_formulas import Generator

VERSION_1 = """version 1
alphabet "a" "("

half(a) = least q < a + 1. a < (q + 1) * 2
pairs = #i < 2, j < |w|. i < j && Q["("](j)
size(x) = let y = x + 1 in y if BIT[y, 0] else 0
main = (most x. Q_a(x)) || (exists x, y. x != y <-> (forall z < pairs. size(z) <= half(y)))
"""


def digest(text):
    return fo.parse(text).definitions[-1].digest


def test_a_version_1_file_prints_as_it_was_written():
    assert str(fo.parse(VERSION_1)) == VERSION_1


@pytest.mark.parametrize("seed", range(100))
def test_printing_and_parsing_keep_every_digest(seed):
    document = Generator(seed).document(depth=4, helpers=3)
    reread = fo.parse(str(document))
    assert [d.digest for d in reread.definitions] == [d.digest for d in document.definitions]
    assert str(fo.parse(str(reread))) == str(reread)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("∃x. ∀y. ¬Q_a(x) ∧ x ≤ y ∨ ⊥", "exists x. (forall y. (((!Q_a(x)) && x <= y) || false))"),
        ("not Q_a(0) and true or Q_b(0)", "((!Q_a(0)) && true) || Q_b(0)"),
        ("true -> false → true", "true -> (false -> true)"),
        ("true -> false <-> true", "(true -> false) ↔ true"),
        ("1 + 2 × 3 == 7", "1 + (2 * 3) = 7"),
        ("0 < 1 <= 2 ≠ 3", "0 < 1 && 1 <= 2 && 2 != 3"),
        ("2 > 1", "1 < 2"),
        ("!1 < 2", "!(1 < 2)"),
        ("1 < #x. Q_a(x) && Q_b(x)", "1 < (#x. (Q_a(x) && Q_b(x)))"),
        ("exists[>= 2] x. Q_a(x)", "(#x. Q_a(x)) >= 2"),
        ("∃[= 1] x. Q_a(x)", "(#x. Q_a(x)) = 1"),
        ("exists x < 5, y < x. true", "exists x < 5. exists y < x. true"),
        ("Q_((0) && Q_{)}(1)", 'Q["("](0) && Q["\\u0029"](1)'),
        ("true &&\n  (false\n || true) // why\n", "true && (false || true)"),
        ("0x10 = 16", "16 = 16"),
    ],
)
def test_spellings_and_precedence(written, meant):
    assert digest(f"main = {written}") == digest(f"main = {meant}")


def test_digests_tell_structure_apart_but_not_names():
    assert digest("f(x, y) = exists z. x < z + y") == digest("g(a, b) = exists c. a < c + b")
    assert digest("f(x, y) = exists z. x < z + y") != digest("f(x, y) = exists z. y < z + x")
    assert digest("f = exists x, y. x < y") != digest("f = exists x, y. y < x")


def test_the_last_definition_without_parameters_decides():
    document = fo.parse("first = false\nsecond = !first\nlater(x) = first")
    assert document.sentence.name == "second"
    assert document.accepts("")


def test_a_file_as_people_save_it(tmp_path):
    clean = 'alphabet "é" "b"\nhas(x) = Q_é(x)\nmain = exists x. has(x)\n'
    messy = unicodedata.normalize("NFD", clean).replace(" ", "\t").replace("\n", "  \r\n\r\n")
    (tmp_path / "f.fo").write_bytes(b"\xef\xbb\xbf" + messy.encode())
    assert str(fo.load(tmp_path / "f.fo")) == str(fo.parse(clean)) == str(fo.parse(messy))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("main = exists x. x < y", "1:22: `y` is unbound"),
        ("main = (exists x. true) && Q_a(x)", "1:32: `x` is unbound"),
        ("odd(x) = true\nmain = odd(1, 2)", "2:8: `odd` takes 1 argument, not 2"),
        ("odd(x) = true\nmain = odd", "2:8: `odd` takes 1 argument, not 0"),
        ("odd(x) = true\nmain = od(1)", "2:8: `od` is not defined; did you mean `odd`"),
        ("f(x) = x = 0 || f(x + 1)", "1:17: `f` is defined in terms of itself"),
        ("f(x) = g(x)\ng(x) = f(x)", "1:8: `g` is defined further down"),
        ("f(x, x) = true", "1:6: `x` is listed twice"),
        ("f(x) = x(1)", "1:8: `x` is a variable"),
        ("main = #z. Q_0(z) < #z. Q_1(z)", "1:12: expected a number.*brackets around a count"),
        ("main = exists x. x + 1", "1:18: expected a formula"),
        ("main = Q_a", "1:8: `Q_a` needs a position"),
        ("main = 2 - 1 = 1", "1:10: there is no subtraction"),
        ("main = (true\nother = false", "2:1: expected an operator"),
        ("main = (true", "1:8: this bracket is never closed"),
        ("main = BIT[1]", "1:13: expected `,`"),
        ("main = true)", "1:12: expected"),
        ("main = true &&", "1:15: expected a term or a formula"),
        ("main = exists x true", "1:17: expected `.`"),
        ("exists x. true\nmain = true", "1:8: only the last line can be a bare formula"),
        ("main = most x < 3. true", "1:13: `most` ranges over positions"),
        ("f = least x, y. true", "1:14: `least` binds one variable"),
        ('alphabet "a"\nmain = Q_b(0)', '2:8: "b" is not in the alphabet'),
        ('alphabet "a"\nalphabet "b"', "2:1: the alphabet is already declared"),
        ('main = Q["a b"](0)', "1:10: .*cannot be a symbol"),
        ('main = Q["\\q"](0)', "1:10: this is not a JSON string"),
        ("version 2\nmain = @", "1:1: this release reads `.fo` files up to version 1"),
        ("main = " + "9" * 5000 + " = 0", "1:8: write a numeral"),
        ("// nothing", " there is no definition"),
        ("main = " + "!" * 10_001 + "true", r"1:\d+: .*limit of 10,000 on nesting"),
        ("main = " + "(" * 25_000 + "true" + ")" * 25_000, r"1:\d+: .*limit of 10,000 on nesting"),
        ("main = " + "0 < (#x. " * 30 + "true" + ") < 1" * 30, r"1:\d+: .*limit of 5,000,000"),
        (" " * 10_000_001, " the text is past the limit of 10 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_gets_a_message_with_its_place(text, message):
    with pytest.raises(TallyformerError, match=f"^f.fo:{message}"):
        fo.parse(text, name="f.fo")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("odd(x) = true", "nothing decides words"),
        ("ones = #z. Q_1(z)", "`ones`.*is a number"),
        ("big = #x < |w| * |w|. true\nmain = big = 0", r"`big` may range over n\^2"),
        (
            "f0(x) = x * x\n"
            + "".join(f"f{k + 1}(x) = f{k}(f{k}(x))\n" for k in range(40))
            + "main = f40(2) = 0",
            "may pass the limit",
        ),
    ],
)
def test_documents_that_cannot_decide_say_why(text, message):
    with pytest.raises(TallyformerError, match=message):
        fo.parse(text).accepts("a")


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("f = exists x. Q_a(x) && x = 3", "FO"),
        ("f(x) = exists y. y + y = x", "FO[+]"),
        ("g(x) = x * x\nf(x) = g(x) < x + 1", "FO[+,×]"),
        ("f = exists[= 2] x. true", "FOC"),
        ("f = most x. x * x < x", "FOM[×]"),
        ("f(x) = BIT[x, 0]", "FO[BIT]"),
        ("f = exists x < |w|. true", "FO[+,×]"),
        ("f = #x < 2. true", "FOC[+,×]"),
    ],
)
def test_the_logic_of_a_definition_includes_what_it_calls(text, name):
    assert str(fo.logic_of(fo.parse(text)["f"])) == name


def test_the_builder_makes_what_the_parser_makes():
    @fo.relation
    def odd(x):
        return ~fo.exists(lambda y: fo.equal(y + y, x))

    built = fo.at_least(2, lambda x: odd(x) & fo.symbol("a", x)) | fo.exactly(0, lambda x: fo.TRUE)
    text = """odd(x) = !(exists y. y + y = x)
              main = (exists[>= 2] x. odd(x) && Q_a(x)) || (exists[= 0] x. true)"""
    assert fo.Document.of(built).sentence.digest == digest(text)


def test_clashing_and_unwritable_names_are_renamed_without_capture():
    def below(term):
        return fo.count(lambda x: x < term)

    first, second = (fo.function(lambda k=k: k, name="x") for k in (1, 2))
    keyword = fo.function(lambda x: below(x + first()) + second(), name="if")
    document = fo.Document.of(fo.relation(lambda: fo.equal(keyword(1), 4), name="1 <b>"))
    assert fo.parse(str(document)).sentence.digest == document.sentence.digest
    assert document.accepts("abc")
    assert fo.to_text(below(fo.Var("x"))) == "#x_2. x_2 < x"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: 0 < x < 3, "no truth value"),
        (lambda x: (x == 1) & (x < 1), r"equal\(a, b\)"),
        (lambda x: x + -1, "natural number"),
        (lambda x: fo.relation(lambda y: x < y, name="f"), "`x` is unbound in the definition of"),
        (lambda x: fo.function(lambda y: y, name="f")(x, x), "takes 1 argument, not 2"),
        (lambda x: fo.count(lambda a, b: a < b), "1 variable"),
        (lambda x: fo.Document.of(fo.symbol("c", 0), alphabet="ab"), "not in the alphabet"),
        (lambda x: fo.Document.of(x < 1), "`x` is unbound"),
        (lambda x: fo.Budget(seconds=0), "above 0"),
    ],
)
def test_the_builder_refuses_mistakes(build, message):
    with pytest.raises(TallyformerError, match=message):
        build(fo.Var("x"))
