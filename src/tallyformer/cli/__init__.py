"""The `tallyformer` command. Each subcommand imports only what it runs, when it runs."""

GROUPS = {
    "programs": (
        "I have a program",
        "compile info run trace circuit generate export hard latex examples",
    ),
    "languages": ("I have a language or data", "eval express learn prove sample"),
    "trained": (
        "I have a trained model, or want one",
        "train audit verify repair explain decompile translate",
    ),
}
"""By module: the heading in `--help`, and the commands that the module defines."""

COMMANDS = {name: module for module, (_, names) in GROUPS.items() for name in names.split()}
