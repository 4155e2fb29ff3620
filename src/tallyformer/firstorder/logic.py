"""Which logic a formula lies in, and which variables it leaves free."""

from __future__ import annotations

from dataclasses import dataclass

from tallyformer.firstorder import syntax as s


@dataclass(frozen=True)
class Logic:
    """What a formula uses beyond FO[<]. Numerals belong to every logic.

    A derived form counts as what it lowers to: + and ×, and counting only if it counts.
    """

    counting: bool = False
    majority: bool = False
    addition: bool = False
    multiplication: bool = False
    bit: bool = False
    kernel: bool = False
    """Whether it has derived forms."""

    def __str__(self) -> str:
        """Return the usual name, such as ``FO``, ``FOM`` or ``FOC[+,×]``."""
        family = "FO" + ("C" if self.counting else "") + ("M" if self.majority else "")
        used = {"+": self.addition, "×": self.multiplication, "BIT": self.bit}
        extras = ",".join(name for name, present in used.items() if present)
        return f"{family}[{extras}]" if extras else family


def logic_of(*subjects: s.Node | s.Definition) -> Logic:
    """Return the least logic that holds the subjects and every definition that they reach."""
    definitions = s.dependencies(map(as_definition, subjects))
    kinds = {type(node) for definition in definitions for node in s.walk(definition.body)}
    derived = not kinds.isdisjoint(s.DERIVED_FORMS)
    return Logic(
        counting=s.Count in kinds or s.CountBelow in kinds,
        majority=s.Most in kinds,
        addition=derived or s.Sum in kinds,
        multiplication=derived or s.Product in kinds,
        bit=s.Bit in kinds,
        kernel=derived,
    )


def free_variables(node: s.Node) -> tuple[str, ...]:
    """Return the names of the free variables, sorted."""
    return tuple(parameter.name for parameter in as_definition(node).parameters)


def as_definition(subject: s.Node | s.Definition) -> s.Definition:
    """Return a definition itself, or a node as one of its free variables, sorted."""
    if isinstance(subject, s.Definition):
        return subject
    return s.define("main", sorted(subject.free, key=lambda v: (v.name, v.serial)), subject)
