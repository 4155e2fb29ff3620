"""The manual's snippets and the example scripts run, and say what the manual says they do.

The blocks of a page run in order, in one empty folder. A block after ``<!-- file: NAME -->`` is
saved under that name, a `python` block must not raise, and an `sh` block must succeed.

A `console` block shows each command after ``$``, as a person types it, and then what it prints.

- The exit status must be the one that the first word shown stands for (see `EXIT_STATUS`). It is 2
  if a line starts with ``error:``, and 0 otherwise.
- A line of just ``…`` stands for any number of lines, and ``…`` within a line for any text.
- After the comment ``<!-- varies: numbers -->``, each number in the block stands for any number.
  Any other text that differs between machines goes in that comment between backticks, as in
  ``<!-- varies: numbers, `(()(` -->``. The reader still sees one real run.
- Standard error may be left out, since progress goes there. Warnings and errors must be shown,
  unless the output has a line of ``…``.
"""

import inspect
import os
import re
import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

import tallyformer
from tests.languages.standard import STANDARD

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?:^<!-- (?:file: (\S+)|varies: ([^\n]+)) -->\n+)?^```(\w*)\n(.*?)^```$", re.M | re.S
)
LINK = re.compile(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)")
NUMBER = r"[-−]?\d+(?:[,.]\d+)*(?:e[-+]?\d+)?"
EXIT_STATUS = {"counterexample": 1, "inexpressible": 1, "differs": 1, "unknown": 3, "improved": 3}
CUT = re.compile(r"\| *(?:head|tail|cut|sed|grep)\b|/dev/null|\|\| *(?:true|echo|test)\b")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-ec", command],
        env={**os.environ, "PATH": path, "COLUMNS": "100"},
        capture_output=True,
        text=True,
        check=False,
    )


def line_pattern(line, varies):
    """Return the expression for all that a line of the manual stands for."""
    wild = {re.escape(text): ".*" for text in [*re.findall("`(.+?)`", varies), "…"]}
    if "numbers" in re.sub("`.+?`", "", varies):
        wild |= {NUMBER: NUMBER, " +": " +"}  # a column is as wide as its numbers
    pieces = re.split(f"({'|'.join(wild)})", line)
    for at, piece in enumerate(pieces):
        if at % 2:
            pieces[at] = next(wild[form] for form in wild if re.fullmatch(form, piece))
        else:
            pieces[at] = re.escape(piece)
    return "".join(pieces)


def expected_status(shown):
    if re.search("^error: ", shown, re.M):
        return 2
    first = re.search(r'^(?!warning: )(?:{\s*"status": ")?(\w*)', shown, re.M)
    return EXIT_STATUS.get(first[1], 0)


def check_exchange(command, shown, varies=""):
    done = shell(command)
    printed = f"$ {command}\n{done.stderr}{done.stdout}"
    lines = shown.rstrip().splitlines()
    unshown = done.stderr.splitlines()
    output = ""
    for line in lines:
        pattern = line_pattern(line, varies)
        messages = [message for message in unshown if re.fullmatch(pattern, message)]
        if line == "…":
            output += r"(?:.*\n)*?"
        elif messages:
            unshown.remove(messages[0])
        else:
            output += pattern + r"\n"
    assert re.fullmatch(output + r"\n*", done.stdout.rstrip() + "\n"), printed
    assert done.returncode == expected_status(shown), printed
    hidden = [message for message in unshown if message.startswith(("warning: ", "error: "))]
    assert "…" in lines or not hidden, printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for name, varies, language, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("sh", "console"):
            assert not CUT.search(text), f"show commands as a person types them:\n{text}"
        if name:
            Path(name).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(compile(text, page.name, "exec"), namespace)
        elif language == "sh":
            done = shell(text)
            assert done.returncode == 0, done.stdout + done.stderr
        elif language == "console":
            for exchange in re.split(r"^\$ ", text, flags=re.M)[1:]:
                command, _, shown = exchange.partition("\n")
                check_exchange(command, shown, varies)


@pytest.mark.parametrize(
    ("command", "shown", "varies", "passes"),
    [
        ("echo differs: ab; exit 1", "differs: ab", "", True),
        ("echo differs: ab", "differs: ab", "", False),
        ("echo proved; exit 3", "proved", "", False),
        ("echo differs: ab; exit 1", "differs: ba", "", False),
        ("echo differs: ab; exit 1", "differs: ba", "`ba`", True),
        ("echo loss -0.5 in 1,200 steps", "loss 0.25 in 9 steps", "numbers", True),
        ("echo loss 0.5", "loss 0.25", "", False),
        ("echo loss 0.5", "gain 0.5", "numbers", False),
        ("seq 5", "1\n…\n5", "", True),
        ("seq 5", "1\n…\n4", "", False),
        ("echo step 1 >&2; echo trained", "trained", "", True),
        ("echo warning: odd >&2; echo trained", "trained", "", False),
        ("echo error: no >&2; exit 2", "error: no", "", True),
    ],
)
def test_what_shown_output_stands_for(command, shown, varies, passes):
    with nullcontext() if passes else pytest.raises(AssertionError):
        check_exchange(command, shown, varies)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in LINK.findall(page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_each_result_names_a_real_function_and_test():
    rows = re.findall(
        r"\| `([\w.]+)` \| `([\w/.]+)::(\w+)` \|",
        (ROOT / "docs/theory/results.md").read_text("utf-8"),
    )
    assert len(rows) > 20
    for function, file, test in rows:
        module, _, name = function.rpartition(".")
        source = ROOT / "src/tallyformer" / module.replace(".", "/")
        text = (source / "__init__.py" if source.is_dir() else source.with_suffix(".py")).read_text(
            "utf-8"
        )
        assert re.search(rf"\b{name}\b", text), function
        assert f"def {test}(" in (ROOT / "tests" / file).read_text("utf-8"), test


def test_the_reference_has_every_public_name_and_the_release_has_one_number():
    reference = (ROOT / "docs/reference/python.md").read_text("utf-8")
    for name in tallyformer.__all__:
        assert re.search(rf"`{name}[`(]", reference), name
        public = getattr(tallyformer, name)
        if inspect.isfunction(public) and not public.__module__.endswith("syntax"):
            assert all(f"{part}:" in public.__doc__ for part in ("Args", "Returns", "Raises")), name
    assert f"version: {tallyformer.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")
    newest = re.search("^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)[1]
    assert newest.split()[0] in (tallyformer.__version__, "Unreleased")


def test_the_patching_example(capsys):
    runpy.run_path(f"{ROOT}/examples/patching.py", run_name="__main__")
    unpatched, patched, predicted = (
        line.split()[1:] for line in capsys.readouterr().out.splitlines()[-3:]
    )
    assert unpatched != patched == predicted


def test_the_study_goes_on_where_it_stopped(capsys, monkeypatch, tmp_path):
    def study(*more):
        monkeypatch.setattr(
            "sys.argv", ["", str(tmp_path), "--seeds=1", "--languages=Tomita 1", *more]
        )
        runpy.run_path(f"{ROOT}/examples/length_generalisation.py", run_name="__main__")
        return capsys.readouterr().out

    assert study("--only", "train").count("train, trained") == 2
    rest = study("--timeout=3")
    assert "train, trained" not in rest and (tmp_path / "table.md").read_text("utf-8") in rest
    assert re.search(r"\| Tomita 1 \| none \| expressible \| 1 of 1 \| 100% .*\| 10⁶ \(", rest)
    assert (tmp_path / "horizons.png").read_bytes().startswith(b"\x89PNG")


def test_the_study_of_depth_ends_in_a_table_and_a_figure(capsys, monkeypatch, tmp_path):
    def briefly(language, folder, **options):
        return train(language, folder, **options | {"steps": 1, "length": (1, 3), "width": 4})

    train = tallyformer.train
    monkeypatch.setattr(tallyformer, "train", briefly)
    monkeypatch.chdir(tmp_path)
    runpy.run_path(f"{ROOT}/examples/depth_study.py", run_name="__main__")
    assert (
        len(re.findall(r"(?m)^ +[123] +[12] +[01] +False +[\d.]+%$", capsys.readouterr().out)) > 9
    )
    assert (tmp_path / "depth_study.pdf").read_bytes().startswith(b"%PDF")


def test_every_benchmark_can_be_imported():
    names = ", ".join(f"benchmarks.{path.stem}" for path in (ROOT / "benchmarks").glob("*.py"))
    result = subprocess.run(
        [sys.executable, "-c", f"import {names}"], cwd=ROOT, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()


def test_the_attribution_example(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", "examples:majority"])
    runpy.run_path(f"{ROOT}/examples/attribution.py", run_name="__main__")
    assert "activation patching: 3 in its top 3" in capsys.readouterr().out
    assert (tmp_path / "attribution.png").read_bytes().startswith(b"\x89PNG")


def test_the_matrices_example(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    drawn = runpy.run_path(f"{ROOT}/examples/matrices.py", run_name="__main__")
    assert drawn["rows"]["layer 1: value reads"][:6].tolist() == [-1, 0, 0, 0, 2, -2]
    assert (tmp_path / "matrices.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_of_standard_languages_is_what_its_script_prints(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["", "8"])
    script = runpy.run_path(f"{ROOT}/examples/standard_languages.py", run_name="__main__")
    assert capsys.readouterr().out in (ROOT / "docs/theory/expressiveness.md").read_text("utf-8")
    for pattern, language in zip(script["LANGUAGES"].values(), STANDARD.values(), strict=True):
        assert tallyformer.prove(f"regex:{pattern}", equals=language)
