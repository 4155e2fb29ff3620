"""The `tallyformer` command: one thin file a subcommand, importing only what it runs."""

# Each is the click command of that name in the module of that name.
COMMANDS = (
    "eval",
    "run",
    "compile",
    "info",
    "trace",
    "prove",
    "sample",
    "express",
    "learn",
    "audit",
    "decompile",
    "generate",
    "circuit",
    "export",
    "translate",
    "hard",
    "latex",
    "examples",
)
