"""The definitions that a `.fo` file can import."""

from __future__ import annotations

from tallyformer.firstorder import syntax as s

NAME = "arithmetic"


def definitions() -> dict[str, s.Function | s.Relation]:
    from tallyformer import arithmetic  # it is built from this package, so it is read last

    public = {name: getattr(arithmetic, name) for name in arithmetic.__all__}
    return {name: x for name, x in public.items() if isinstance(x, s.Function | s.Relation)}
