import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tallyformer
from tallyformer.cli import COMMANDS

COMMAND = Path(sys.executable).with_name("tallyformer")


@pytest.mark.parametrize("command", ["eval", "run"])
def test_the_published_labels(cli, flare, command):
    labels = (flare / "labels.txt").read_text().replace("1", "accept").replace("0", "reject")
    assert cli(command, f"examples:{flare.name}", "--input", flare / "main.tok") == (0, labels, "")


def test_compile_then_info_then_run(cli):
    status, out, _ = cli("compile", "examples:dyck1", "-o", "m")
    assert status == 0 and "8,388,607" in out
    facts = json.loads(cli("info", "m", "--json")[1])
    model = tallyformer.load("m")
    assert (facts["layers"], facts["width"], facts["modal_depth"]) == (model.layers, model.width, 2)
    assert facts["guarantee"]["float32"]["sum_first"] == 8_388_607
    assert list(facts["definitions"]) == ["dipped", "balanced"]
    assert "dipped" in cli("info", "m")[1]
    assert cli("run", "m", "(())", "", ") (") == (0, "accept\naccept\nreject\n", "")


def test_a_model_without_a_proved_length_says_so(cli):
    assert (
        "no length is proved"
        in cli("compile", "examples:dyck1", "-o", "m", "--construction", "textbook")[1]
    )
    status, out, err = cli("run", "m", "()")
    assert (status, out) == (0, "accept\n") and err.startswith("warning: no length is proved")


def test_generate_trace_and_export(cli, tmp_path):
    assert cli("generate", "examples:anbncn-lm", "--prompt", "ab", "--count", 2)[1] == "a b c\n" * 2
    assert cli("generate", "examples:dyck1-lm", "--max-length", 1)[1] == "ε\n"
    assert "the model accepts" in cli("trace", "examples:dyck1", "()")[1]
    assert cli("trace", "examples:dyck1", "()", "--html", "t.html")[0] == 0
    assert cli("export", "examples:dyck1", "--to", "onnx", "-o", "m.onnx")[0] == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.onnx", "t.html"]


def test_a_cr_file_keeps_its_meaning_in_a_compiled_folder(cli, tmp_path):
    (tmp_path / "p.cr").write_text('either(x) = x || "c"\nx = !"a" && either("b")\n')
    assert cli("compile", "p.cr", "-o", "m")[0] == 0
    for command in (["eval", "p.cr"], ["eval", "m"], ["run", "m"]):
        assert cli(*command, "a", "d") == (0, "accept\naccept\n", "")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["eval", "missing.crasp", "a"], "missing.crasp: cannot read it"),
        (["run", "latin.crasp", "a"], "latin.crasp:2: this is not UTF-8"),
        (["run", "examples:dyck1", "()", "(x"], 'word 2, symbol 2: "x" is not in the alphabet'),
        (["eval", "examples:dyck1", "--input", "latin.crasp"], "latin.crasp:2"),
        (["run", "examples:dyck1"], "give some words"),
        (["run", ".", "a"], "not a model"),
        (["info", "nowhere"], "nowhere: cannot read it"),
        (["compile", "examples:dyck1", "-o", "."], "work from outside it"),
        (["compile", "examples:dyck1", "-o", "latin.crasp/m"], "cannot write it"),
        (
            ["compile", "examples:copy", "-o", "m", "--construction", "textbook"],
            "use the exact one",
        ),
        (["trace", "examples:dyck1", "()", "--html", "."], "cannot write it"),
    ],
)
def test_bad_input_exits_2_with_one_message(cli, tmp_path, arguments, message):
    (tmp_path / "latin.crasp").write_bytes('\n"é"'.encode("latin-1"))
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "") and err.count("error:") == 1 and message in err
    assert [path.name for path in tmp_path.iterdir()] == ["latin.crasp"]


def test_standard_input_and_a_light_start():
    command = [
        sys.executable,
        "-X",
        "importtime",
        COMMAND,
        "eval",
        "examples:dyck1",
        "--input",
        "-",
    ]
    done = subprocess.run(
        command, input=b"\xef\xbb\xbf()\r\n(\r\n", capture_output=True, check=True
    )
    assert done.stdout.split() == [b"accept", b"reject"]
    imported = {line.split()[-1] for line in done.stderr.decode().splitlines()}
    assert "numpy" in imported and not imported & {"llvmlite", "torch", "z3", "rich", "lark"}


def test_a_pipe_is_not_replaced_by_a_file(cli, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    status, _, err = cli("trace", "examples:dyck1", "()", "--html", "pipe")
    assert status == 2 and "a device or a pipe" in err and (tmp_path / "pipe").is_fifo()


def test_a_page_shows_bytes_that_are_not_utf8_as_escapes(cli, tmp_path):
    (tmp_path / "open.crasp").write_text('"a"')
    assert cli("trace", "open.crasp", "a\udcff", "--html", "page.html")[0] == 0
    assert "a\\udcff" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_every_command_has_json(cli):
    assert all("--json" in cli(name, "--help")[1] for name in COMMANDS)
    assert json.loads(cli("examples", "--json")[1])["dyck1"] == cli("examples", "dyck1")[1]
    latex = json.loads(cli("latex", "examples:first", "--json")[1])["latex"]
    assert latex == cli("latex", "examples:first")[1]
    _, output, _ = cli("export", "examples:first", "--to", "onnx", "-o", "m.onnx", "--json")
    assert json.loads(output) == {"output": "m.onnx", "format": "onnx"}
