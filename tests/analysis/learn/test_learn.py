import json
import random
from pathlib import Path

import pytest

from tallyformer import learn, prove, sample
from tests.analysis.learn.blocks import bounded_data


@pytest.mark.parametrize("name", ["dyck1", "tomita4", "aa-star", "shuffle-dyck", "anbncn"])
def test_a_learned_program_is_proved_equal_to_its_source(name):
    lesson = learn(sample(f"examples:{name}", count=1000, length=(0, 24)), timeout=120)
    assert prove(lesson.program, equals=f"examples:{name}")


@pytest.mark.parametrize(
    ("condition", "sizes"),
    [
        ("a + b == c", lambda n, m: (n, m, n + m)),
        ("a <= b", lambda n, m: (n, n + m)),
        ("a == b && b == c", lambda n, m: (n, n, n)),
    ],
)
def test_the_greatest_counts_in_the_data_are_not_learned(condition, sizes):
    pairs, language = bounded_data(condition, sizes, 900, seed=0)
    assert prove(learn(pairs, timeout=120).program, equals=language)


def test_flare_gives_a_program_that_is_right_at_every_length(flare):
    assert prove(learn(flare, timeout=120).program, equals=f"examples:{flare.name}")


@pytest.mark.parametrize("name", ["dyck1", "majority"])
def test_flipped_labels_are_listed(name):
    flipped = set(random.Random(0).sample(range(1000), 20))
    data = sample(f"examples:{name}", count=1000, length=(0, 24))
    pairs = [(word, label != (k in flipped)) for k, (word, label) in enumerate(data)]
    lesson = learn(pairs, noise=0.02, timeout=120)
    assert prove(lesson.program, equals=f"examples:{name}")
    assert {each.number for each in lesson.mislabelled} == flipped


def test_random_labels_are_not_memorised():
    rng = random.Random(0)
    lesson = learn([(f"{k:b}", rng.random() < 0.5) for k in range(100, 160)], timeout=3)
    assert (lesson.status, lesson.mislabelled) == ("unknown", ())


def test_the_command(cli):
    cli("sample", "examples:majority", "-o", "data")
    status, output, errors = cli("learn", "data", "-o", "p.crasp", "--json")
    assert (status, json.loads(output)["held_out_accuracy"]) == (0, 1)
    assert "depth 1" in errors
    assert prove("p.crasp", equals="examples:majority")
    status, output, _ = cli("learn", "data", "-o", "q.crasp", "--timeout", "0.000001")
    assert (status, output.split()[0], Path("q.crasp").exists()) == (3, "unknown", False)
    assert "best try" in output
    assert cli("learn", "data", "-o", "data/labels.txt")[0] == 2
    Path("data/labels.txt").write_text("1\n0\n")
    assert "main.tok:3: main.tok has 1,000 lines" in cli("learn", "data")[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("word,label\na,1\nb,1", "every label is 1"),
        ("word,label\nab,1\nb,0\na b,0", "x.csv:4: this word has the other label at x.csv:2"),
        ("word,label\na,1\nb,", "x.csv:3: this word has no label"),
    ],
)
def test_bad_tables(cli, text, message):
    Path("x.csv").write_text(text)
    status, _, errors = cli("learn", "x.csv", "-o", "p.crasp")
    assert (status, message in errors) == (2, True)
