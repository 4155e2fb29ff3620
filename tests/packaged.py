"""The packaged examples, as programs and as models."""

import tallyformer


def example(name):
    return tallyformer.read_program(f"examples:{name}")


def compiled(name, **options):
    return tallyformer.compile(example(name), **options)


TASKS = (
    "dyck-tagging",
    "interleaved-majority",
    "majority-26",
    "parity-chain",
    "sort",
    "unique-copy",
)
"""The examples that give an answer to a question, where the others define a language."""
LANGUAGES = [name for name in tallyformer.examples.names() if name not in TASKS]
"""Those that define a language and have a softmax model."""
