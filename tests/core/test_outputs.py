"""We replace only what we wrote, unchanged: the one rule, through every command that writes."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest

import tallyformer
from tallyformer import TallyformerError, firstorder
from tallyformer.core import outputs
from tallyformer.formats.folder import storage
from tests.packaged import compiled

STORED = Path(__file__).parents[1] / "formats"
ASKED = "m --against examples:majority --length 0:3"

# Each command, with the destination that ends it, and a file in that destination if it is a folder.
COMMANDS = [
    ("compile examples:majority -o out", "model.safetensors"),
    ("compile examples:majority -o out", "generation_config.json"),
    (
        "train regex:a*b --length 0:3 --steps 2 --width 4 --positions none -o out",
        "model.safetensors",
    ),
    ("sample examples:majority --count 4 -o out", "labels.txt"),
    ("export m --to onnx -o out.onnx", ""),
    ("export m --to gguf -o out.gguf", ""),
    ("translate m -o out.fo", ""),
    ("circuit faithful -o out.json", ""),
    ("hard examples:majority -o out.json", ""),
    ("trace m 01 --html out.html", ""),
    ("express regex:a*b -o out.crasp", ""),
    ("learn words.csv -o out.crasp", ""),
    (f"audit {ASKED} --html out.html", ""),
    (f"verify {ASKED} --html out.html", ""),
    (f"explain {ASKED} --html out.html", ""),
    ("decompile m --length 0:6 -o out.crasp", ""),
]


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def append(path, text=b" "):
    with Path(path).open("ab") as file:
        file.write(text)


@pytest.fixture
def refuses(cli):
    compiled("majority").save("m")
    compiled("majority", faithful=True).save("faithful")
    Path("words.csv").write_text("word,label\na,1\nb,0\naa,1\nbb,0\n")

    def check(command, cause):
        before = contents()
        status, output, error = cli(*command.split())
        assert (status, output) == (2, "") and cause in error, error
        assert contents() == before

    return check


@pytest.mark.parametrize(("command", "part"), COMMANDS)
def test_a_command_replaces_its_own_output_until_it_is_changed(command, part, cli, refuses):
    file = Path(command.split()[-1], part)
    assert cli(*command.split())[0] != 2 and file.exists()
    assert cli(*command.split())[0] != 2
    append(file, b"mine")
    refuses(command, "it was changed after Tallyformer wrote it")
    assert cli(*command.split(), "--force")[0] != 2 and not file.read_bytes().endswith(b"mine")


@pytest.mark.parametrize(("command", "part"), COMMANDS)
def test_a_bad_destination_is_refused_before_anything_is_read(command, part, refuses):
    name, _, *options, output = command.split()
    start = " ".join([name, "missing", *options])  # whose absence would be the error otherwise
    Path(output, part).parent.mkdir(exist_ok=True)
    Path(output, part).write_text("mine")
    refuses(f"{start} {output}", "not known to be Tallyformer's")
    refuses(f"{start} words.csv/{output} --force", "cannot write it")
    refuses(f"{start} {'x' * 300}{output} --force", "cannot write it")
    Path(output, part).unlink()
    Path(output, part).mkdir()
    refuses(f"{start} {output} --force", "it is a folder")


@pytest.mark.parametrize("force", ["", "--force"])
def test_not_even_force_replaces_an_input(force, refuses):
    Path("m/notes.txt").write_text("mine")
    Path("link").symlink_to("m/tokenizer.json")
    for name in ("m/tokenizer.json", "m/README.md", "m/notes.txt", "link"):
        refuses(f"audit faithful {ASKED} --html {name} {force}", "this is an input")
    refuses(f"learn words.csv -o words.csv {force}", "this is an input")
    refuses(f"compile m -o m {force}", "this is an input")
    refuses(f"train m -o m {force}", "this is an input")
    refuses(f"train examples:majority -o . {force}", "work from outside it")


def test_a_report_may_stay_in_the_folder_that_it_is_about(cli, refuses):
    for _ in range(2):
        assert cli("trace", "m", "01", "--html", "m/page.html")[0] == 0
    refuses("trace m 01 --html faithful/tokenizer.json", "not known to be")  # it is a model's part


def test_a_fine_tuned_model_stays_and_force_keeps_the_users_other_files(cli, refuses):
    transformers = pytest.importorskip("transformers")
    model = transformers.AutoModelForCausalLM.from_pretrained("m")
    model.lm_head.weight.data += 1
    model.save_pretrained("m")
    Path("m/adapter_config.json").write_text("{}")
    Path("m/notes.txt").write_text("mine")
    refuses("compile examples:dyck1 -o m", "--force")
    refuses("train examples:dyck1 -o m", "--force")
    assert cli("compile", "examples:dyck1", "-o", "m", "--force")[0] == 0
    assert tallyformer.load("m").guarantee.runtime and Path("m/notes.txt").read_text() == "mine"


def test_weights_that_cannot_be_compiled_again_are_replaced_only_by_their_own_kind(refuses):
    for _ in range(2):
        with storage.replacing_model("m", "", "a repaired model") as fresh:
            (fresh / "weights-1-of-1.bin").write_text("repaired")
        Path("m/README.md").unlink()
    refuses("compile examples:dyck1 -o m", "it holds a repaired model")
    compiled("dyck1").save("m", force=True)
    assert not Path("m/weights-1-of-1.bin").exists()


@pytest.mark.parametrize(
    "stored", ["version1/exact", "version1/textbook", "version2/smooth", "version2/textbook"]
)
def test_an_earlier_releases_compiled_model_is_replaced_unless_changed(stored, cli, refuses):
    for name in ("same", "edited", "set"):
        shutil.copytree(STORED / stored, name)
    assert cli("compile", "examples:dyck1", "-o", "same")[0] == 0
    weights = Path("edited/model.safetensors")
    weights.write_bytes(weights.read_bytes()[:-4] + b"\1\0\0\0")
    refuses("compile examples:dyck1 -o edited", "--force")
    if stored != "version1/textbook":  # whose fingerprint covers no setting
        config = Path("set/config.json")
        config.write_text(json.dumps({**json.loads(config.read_text()), "use_cache": False}))
        refuses("compile examples:dyck1 -o set", "--force")


def test_an_earlier_releases_trained_model_cannot_be_told_from_a_fine_tuned_one(refuses):
    shutil.copytree(STORED / "version2_trained", "old")
    refuses("train examples:dyck1 -o old", "--force")


def test_an_earlier_releases_data_set_is_replaced_unless_changed(cli, refuses):
    command = "sample examples:dyck1 --count 4 -o old"

    def as_it_was_written():
        assert cli(*command.split(), "--force", "--definitions")[0] == 0
        Path("old/tallyformer-sample.json").write_text(
            '{"version":1,"files":["next-symbols.jsonl"]}'
        )

    as_it_was_written()
    assert cli(*command.split())[0] == 0 and not Path("old/definitions.jsonl").exists()
    as_it_was_written()
    os.utime("old/main.tok", (2**32, 2**32))
    refuses(command, "--force")
    as_it_was_written()
    Path("old/labels.txt").write_text("1\n1\n1\n1\n")
    os.utime("old/labels.txt", (0, 0))
    refuses(command, "--force")


@pytest.mark.parametrize("command", [command for command, _ in COMMANDS[4:11]])
def test_a_file_without_a_digest_is_replaced_only_by_the_same_bytes(command, cli, refuses):
    file = Path(command.split()[-1])
    cli(*command.split())
    written = file.read_bytes()
    for content in (written, written + b"mine"):
        file.unlink()
        Path(f".{file}.tallyformer").unlink(missing_ok=True)
        file.write_bytes(content)
        if content == written:
            assert cli(*command.split())[0] == 0
    refuses(command, "not known to be")


def test_methods_follow_the_rule(tmp_path):
    program = tallyformer.read_program("examples:majority")
    path = tmp_path / "mine"
    for save in (
        firstorder.parse("exists x. Q_a(x)").save,
        tallyformer.compile_hard(program).save,
        tallyformer.circuit(compiled("majority", faithful=True)).save,
        lambda path, **force: compiled("majority").export(path, to="onnx", **force),
        compiled("majority").save,
    ):
        path.write_text("mine")
        with pytest.raises(TallyformerError, match="--force"):
            save(path)
        assert path.read_text() == "mine"
        save(path, force=True)
        save(path)


def test_a_change_made_during_the_work_is_kept(tmp_path):
    outputs.write_text(tmp_path / "rows.csv", "a,b\n")
    with (
        pytest.raises(TallyformerError, match="was changed"),
        outputs.new_file(tmp_path / "rows.csv") as fresh,
    ):
        fresh.write_text("c,d\n")
        append(tmp_path / "rows.csv", b"mine")
    assert (tmp_path / "rows.csv").read_text() == "a,b\nmine"


def test_the_rule_holds_without_extended_attributes(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOTSUP, "not supported")

    monkeypatch.setattr("os.setxattr", unsupported, raising=False)
    for text in ("a,b\n", "c,d\n"):
        outputs.write_text(tmp_path / "rows.csv", text)
        assert (tmp_path / "rows.csv").read_text() == text
    append(tmp_path / "rows.csv")
    with pytest.raises(TallyformerError, match="was changed"):
        outputs.require_file(tmp_path / "rows.csv")
