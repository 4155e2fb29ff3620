import csv
import io
import json
import random
import sys

import pytest
from matplotlib.figure import Figure

import tallyformer
from tallyformer import TallyformerError
from tallyformer.core.columns import short_names
from tallyformer.pages.figures import draw
from tallyformer.pages.plots import Axis, least_margins

MAJORITY = "examples:majority"


def test_an_axis_holds_its_values_with_a_few_distinct_ticks():
    rng = random.Random(0)
    for _ in range(2000):
        sizes = [10 ** rng.uniform(-12, 9) for _ in range(rng.randint(1, 2))]
        values = [rng.choice([0, 1, 1, -1]) * rng.choice(sizes) * rng.random() for _ in range(3)]
        axis = Axis.over("", values)
        assert min(axis.ticks) - 1e-20 <= min(values) <= max(values) <= max(axis.ticks) + 1e-20
        assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 10
        assert max(map(len, axis.ticks.values())) <= 8, axis


def test_lengths_have_round_ticks_that_are_logarithmic_if_they_range_widely():
    assert [*Axis.over("", [0, 1, 149], whole=True).ticks.values()] == ["0", "50", "100", "150"]
    assert [*Axis.over("", [0, 1, 2], whole=True).ticks.values()] == ["0", "1", "2"]
    wide = Axis.over("", [0, 1, 10**9], whole=True)
    assert wide.ticks[max(wide.ticks)] in ("10⁹", "10¹⁰") and 0.5 < wide.share(10**5) < 0.6


def test_the_least_margin_never_rises_and_its_first_failure_is_marked():
    zigzag = {1: 3.0, 2: 1.0, 3: 2.5, 4: -0.5, 5: 2.0, 6: -1.0}
    plot = least_margins({"_a $x$": zigzag, "none": {}})
    assert [point.value for point in plot.curves["_a $x$"]] == [3, 1, 1, -0.5, -0.5, -1]
    draw(plot, ax := Figure().add_subplot())
    curve, failures = ax.lines
    assert list(curve.get_ydata()) == [3, 1, 1, -0.5, -0.5, -1]
    assert failures.get_xydata().tolist() == [[4, -0.5]]
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_a $x$", "a word fails"]


def test_the_figure_and_the_page_put_a_point_at_the_same_place():
    plot = least_margins({"m": {0: 9.0, 1: 2.0, 5000: 1e-3, 10**9: -1e-7}})
    draw(plot, ax := Figure().add_subplot())
    for point in plot.curves["m"]:
        drawn = (ax.transData + ax.transAxes.inverted()).transform(point[:2])
        assert drawn == pytest.approx([plot.x.share(point.length), plot.y.share(point.value)])


def test_names_lose_the_folders_that_they_share():
    assert short_names(["/a/b/seed1/last", "/a/b/seed12/last/"]) == ["seed1", "seed12"]
    assert short_names(["runs/a", "runs/a/b"]) == ["a", "a/b"]
    assert short_names(["one", "two"]) == ["one", "two"]


def test_the_commands_write_figures_and_a_row_for_each_model_and_bin(cli, tmp_path):
    for name in ("=a", "b"):
        tallyformer.compile(MAJORITY).save(tmp_path / name)
    asked = ["audit", "=a", "b", "--against", MAJORITY, "--bins", "5,9", "--count", "200"]
    starts = {"f.pdf": b"%PDF", "f.PNG": b"\x89PNG", "f.svg": b"<?xml"}
    for name, start in starts.items():
        status, output, _ = cli(*asked, "--plot", name, "--csv", "f.csv", "--json")
        assert status == 0 and (tmp_path / name).read_bytes().startswith(start)
    rows = list(csv.DictReader(io.StringIO((tmp_path / "f.csv").read_text())))
    assert [(row["model"], row["longest"]) for row in rows] == [
        (model, end) for model in ("'=a", "b") for end in "59"
    ]
    by_length = json.loads(output)["models"][1]["by_length"]
    assert [int(row["words"]) for row in rows[2:]] == [score["words"] for score in by_length]


def test_a_figure_that_cannot_be_written_is_refused_before_the_work(cli, tmp_path, monkeypatch):
    asked = ["verify", "missing", "--against", MAJORITY, "--length", "0:5", "--plot"]
    (tmp_path / "mine.pdf").write_text("mine")
    assert "ends in .pdf, .svg or .png" in cli(*asked, "f.jpg")[2]
    assert "--force" in cli(*asked, "mine.pdf")[2]
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "the `plot` extra" in cli(*asked, "f.pdf")[2]


def test_a_result_draws_on_the_axes_given():
    result = tallyformer.verify(tallyformer.compile(MAJORITY), MAJORITY, length=(0, 6))
    ax = Figure().add_subplot()
    assert result.plot(ax) is ax and ax.get_xlabel() == "length of the word"
    assert ax.lines[0].get_ydata()[-1] == result.least_margin
    with pytest.raises(TallyformerError, match="has no plot"):
        tallyformer.prove(MAJORITY, equals=MAJORITY).plot(ax)
