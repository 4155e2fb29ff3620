import random
import unicodedata

import pytest

from tallyformer import TallyformerError
from tallyformer.core.words import Alphabet, whole_words


def read(alphabet, path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return [ids.tolist() for ids in whole_words(alphabet.read(path))]


def test_spaces_are_optional_only_between_single_characters():
    assert Alphabet(("a", "t"), closed=False).encode("cat a").tolist() == [2, 0, 1, 0]
    assert Alphabet(("a", "cat"), closed=False).encode("cat a at").tolist() == [1, 0, 2]


@pytest.mark.parametrize("seed", range(40))
def test_each_character_gets_its_number_whichever_way_it_is_looked_up(seed, monkeypatch):
    monkeypatch.setattr("tallyformer.core.words._CACHED", 5)
    rng, pool = random.Random(seed), [*map(chr, range(33, 127)), *map(chr, range(0x4E00, 0x4F00))]
    first, size = rng.randrange(90), rng.choice([1, 2, 3, 127, 128, 200])
    symbols = pool[first : first + size] if seed % 2 else rng.sample(pool[: size + 9], size)
    for others in ([], [" ", "\t"], pool[:94], pool):
        word = "".join(rng.choices(symbols[:3] * (1 + len(others)) + others, k=40))
        expected = [symbols.index(a) if a in symbols else size for a in "".join(word.split())]
        for narrow in (False, True):
            batch = Alphabet(tuple(symbols), closed=False).encode_one(word, narrow=narrow)
            assert batch.ids.tolist() == expected and (narrow or batch.ids.itemsize == 4)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ["", "\n"])
def test_files_as_people_save_them(newline, last, tmp_path):
    text = "\ufeff" + unicodedata.normalize("NFD", f"é b \n\n\tb\u00a0é{last}").replace(
        "\n", newline
    )
    assert read(Alphabet(("é", "b")), tmp_path / "w", text) == [[0, 1], [], [1, 0]]


def test_an_empty_line_is_a_word_and_an_empty_file_has_none(tmp_path):
    assert read(Alphabet(("a",)), tmp_path / "w", "") == []
    assert read(Alphabet(("a",)), tmp_path / "w", "\n\n") == [[], []]


@pytest.mark.parametrize("symbols", [("é", "e", "한"), ("é", "ée", "한e")])
@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 50])
def test_chunk_boundaries_change_nothing(symbols, chunk, tmp_path, monkeypatch):
    monkeypatch.setattr("tallyformer.core.words._CHUNK", chunk)
    rng, alphabet = random.Random(chunk), Alphabet(symbols)
    words = [rng.choices(range(3), k=rng.randrange(12)) for _ in range(30)]
    text = "".join(alphabet.join(symbols[k] for k in word) + "\r\n" for word in words)
    assert read(alphabet, tmp_path / "w", unicodedata.normalize("NFD", text)) == words
    with pytest.raises(TallyformerError, match='w:31: symbol 10: "x" is not'):
        read(alphabet, tmp_path / "w", text + "é " * 9 + "x é")


def test_other_encodings_are_refused_with_the_line(tmp_path):
    with pytest.raises(TallyformerError, match="w:2: this is not UTF-8"):
        read(Alphabet(("a",), closed=False), tmp_path / "w", "a\né\n".encode("latin-1"))


def test_a_word_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("tallyformer.core.words.MAX_WORD_LENGTH", 3_000_000)
    with pytest.raises(TallyformerError, match="w:2: past the limit"):
        read(Alphabet(("a",)), tmp_path / "w", "a\n" + "a" * 3_000_001)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("closed", [True, False])
@pytest.mark.parametrize("symbol", ["a", "if"])
def test_the_empty_word_reads_back_as_it_is_printed(symbol, closed, tmp_path):
    alphabet, text = Alphabet((symbol,), closed), f"{symbol}\n ε \r\nε"
    assert read(alphabet, tmp_path / "w", text) == [[0], [], []]
    assert read(alphabet, tmp_path / "w.csv", text) == [[0], [], []]
    assert alphabet.split("ε") == [] and len(alphabet.encode("ε")) == 0
    assert read(Alphabet((symbol, "ε"), closed), tmp_path / "w", text) == [[0], [1], [1]]


def test_the_letter_epsilon_at_the_end_of_a_long_word_is_a_symbol(tmp_path, monkeypatch):
    monkeypatch.setattr("tallyformer.core.words._CHUNK", 4)
    assert read(Alphabet(("a",), closed=False), tmp_path / "w", "aaaε\n") == [[0, 0, 0, 1]]


def test_numbers_are_refused_as_symbols():
    with pytest.raises(TallyformerError, match="a symbol is text"):
        Alphabet((0, 1))
    with pytest.raises(TallyformerError, match="a symbol is text"):
        Alphabet(("0", "1")).encode([0, 1])


@pytest.mark.parametrize("character", ["\ufeff", "\0", "\u200b", "\u00ad", "\x1a"])
@pytest.mark.parametrize("symbols", [("a",), ("a", "cat")])
def test_an_invisible_character_is_no_further_symbol(character, symbols, tmp_path):
    alphabet = Alphabet(symbols, closed=False)
    with pytest.raises(TallyformerError, match=rf"w:2: symbol 3: .* U\+{ord(character):04X}"):
        read(alphabet, tmp_path / "w", f"a\tx\na x {character}a\n")
    with pytest.raises(TallyformerError, match="symbol 2 of the word"):
        alphabet.encode(["a", character])
    naming = Alphabet((character, *symbols), closed=False)
    assert naming.encode(f"{character} x").tolist() == [0, naming.other]


@pytest.mark.parametrize("word", [None, 3, float("nan")])
def test_what_is_no_word_is_refused(word):
    with pytest.raises(TallyformerError, match="word 2: a word is text"):
        Alphabet(("a",)).encode_batch(["a", word])
