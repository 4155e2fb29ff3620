"""The checker's second pass: planned definitions become Python functions.

The source is made of generated names, integers and quoted symbols; nothing else from the
formula reaches it. It runs in a namespace that `checker.Structure` fills with:

    n, w            the word's length and symbols
    NAME_table      the memo table of the function NAME
    load            has a definition's function written, and returns it
    fuel, tick      steps left before ``tick()`` must be called; ``paced`` is a ticking range
    widest, reach   the derived bounds, and ``broken()`` to report that one failed
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from tallyformer.firstorder import syntax as s
from tallyformer.firstorder.evaluation import planning
from tallyformer.firstorder.evaluation.planning import Scan
from tallyformer.firstorder.evaluation.solving import ONE, Polynomial, polynomial, thresholds

_NESTING = 20  # levels in one expression; Python's own parser stops near 200 brackets
_CHAIN = 40  # operands of + or * beyond which one call replaces the operators

_MEMOISED = """\
def SELF({parameters}):
    global fuel
    key = {key}
    r = TABLE.get(key)
    if r is None:
        fuel -= 1
        if fuel < 0: tick()
        r = TABLE[key] = {value}
        {check}
    return r
"""
_CONSTANT = """\
SELF_value = 0
def SELF():
    global SELF_value
    r = TABLE.get(0)
    if r is None:
        r = TABLE[0] = {value}
    SELF_value = r
    return r
"""
_BISECTION = """\
    a, b = lo, hi
    while a < b:
        fuel -= 1 + (b.bit_length() >> 7)
        if fuel < 0: tick()
        x = (a + b) >> 1
        if {reached}: b = x
        else: a = x + 1
    {end} = a
"""
_LOOP = """\
    fuel -= hi - lo
    total = 0
    for x in range(lo, hi) if fuel > 0 else paced(lo, hi):
        if {test}: {action}
    return total
"""
_INDEXED_LOOP = """\
    key = ({key})
    seen = TABLE.get(key)
    if seen is None: seen = TABLE[key] = {{-1: 0}}
    target = {target}
    x = seen.get(target)
    if x is not None: return {found} if x < hi else 0
    for x in range(seen[-1], hi):
        fuel -= 1
        if fuel < 0: tick()
        seen[-1] = x
        if {test}:
            value = {value}
            if value not in seen: seen[value] = x
            if value == target: return {found}
    return 0
"""


@dataclass
class _Frame:
    """One Python function being written."""

    parameters: Sequence[s.Var]
    names: dict[s.Var, str] = field(default_factory=dict)
    looping: bool = False  # whether what is written now runs once for each number in a range
    hoisted: list[str] = field(default_factory=list)
    temporaries: int = 0

    def __post_init__(self) -> None:
        self.names = {parameter: f"p{k}" for k, parameter in enumerate(self.parameters)}
        self.signature = ", ".join(self.names.values())

    def temporary(self) -> str:
        self.temporaries += 1
        return f"v{self.temporaries}"

    def extreme(self, comparison: str, values: Sequence[str]) -> str:
        """Write the greatest (``>``) or least (``<``) of the values, without the cost of a call."""
        result = values[0]
        for value in values[1:]:
            a, b = self.temporary(), self.temporary()
            result = f"({a} if ({a} := {result}) {comparison} ({b} := {value}) else {b})"
        return result


class CodeWriter:
    """Accumulates the source of the functions for one checker."""

    def __init__(self, opaque: Container[str]) -> None:
        self.functions: dict[str, str] = {}  # from a definition's digest to its Python name
        self.tables: list[tuple[str, bool]] = []  # each table, and whether it depends on the word
        self.pending: list[str] = []  # source that has not been compiled yet
        self._planner = planning.ScanPlanner(opaque)
        self._units: dict[str, str] = {}

    def declare(self, definition: s.Definition) -> str:
        """Name the definition's function, and write a stub that has it written on first call."""
        name = self.functions[definition.digest] = f"d{len(self.functions)}"
        signature = _Frame(definition.parameters).signature
        stub = f"def {name}({signature}): return load('{name}')({signature})\n"
        self.pending.append(stub if signature else f"{name}_value = 0\n{stub}")
        return name

    def define(self, definition: s.Definition, native: str | None = None) -> None:
        """Write the definition's function, or one that remembers the results of a native one."""
        frame = _Frame(definition.parameters)
        if native:
            value = f"{native}({frame.signature})"
        else:
            value = self._compound(self._planner.body(definition), frame, 0)
        if definition.parameters:
            source = self._memoised(definition.body, frame, value)
        else:
            source = _CONSTANT.format(value=value)
        self._write(self.functions[definition.digest], source, definition.body)

    def _unit(self, template: str, node: s.Node) -> str:
        """Return the name of the function with this source, which is written only once."""
        if template not in self._units:
            self._units[template] = f"f{len(self._units)}"
            self._write(self._units[template], template, node)
        return self._units[template]

    def _write(self, name: str, template: str, node: s.Node) -> None:
        if "TABLE" in template:
            self.tables.append((f"{name}_table", node.reads_word))
        self.pending.append(template.replace("SELF", name).replace("TABLE", f"{name}_table"))

    def _memoised(self, node: s.Node, frame: _Frame, value: str) -> str:
        check = "" if isinstance(node, s.Formula) else "if r >= widest: broken()"
        return _MEMOISED.format(
            parameters=frame.signature, key=frame.signature, value=value, check=check
        )

    def _expression(self, node: s.Node, frame: _Frame, depth: int) -> str:
        """Write the node in Python. What does not change is computed once, when first needed."""
        if not node.children:
            return self._compound(node, frame, depth)
        if not node.free:
            value = self._compound(node, _Frame(()), 0)
            name = self._unit(_CONSTANT.format(value=value), node)
            return f"({name}_value or {name}())"
        worth_keeping = node.size > 3 or isinstance(node, s.Call)
        if frame.looping and worth_keeping and node.free.issubset(frame.parameters):
            frame.looping = False
            kept, value = frame.temporary(), self._expression(node, frame, depth + 1)
            frame.looping = True
            frame.hoisted.append(kept)
            return f"({kept} if {kept} is not None else ({kept} := {value}))"
        if depth > _NESTING:
            inner = _Frame(s.ordered(node.free))
            source = f"def SELF({inner.signature}):\n    return {self._compound(node, inner, 0)}\n"
            return _call(self._unit(source, node), inner, frame)
        return self._compound(node, frame, depth)

    def _compound(self, node: s.Node, frame: _Frame, depth: int) -> str:
        if isinstance(node, Scan):
            if planning.searches(node):
                return self._search(node, frame)
            return self._solved(node, frame, depth)
        if isinstance(node, s.LetTerm | s.LetFormula):
            frame.names[node.variable] = frame.temporary()
        parts = [self._expression(child, frame, depth + 1) for child in node.children]
        match node:
            case s.Var():
                return frame.names[node]
            case s.Numeral(value):
                return hex(value)
            case s.Truth(value):
                return repr(value)
            case s.Length():
                return "n"
            case s.Sum() | s.Product() if len(parts) > _CHAIN:
                return f"{'sum' if isinstance(node, s.Sum) else 'prod'}(({', '.join(parts)}))"
            case s.Not():
                return f"(not {parts[0]})"
            case s.Symbol(symbol):
                at, text = frame.temporary(), "".join(f"\\U{ord(c):08x}" for c in symbol)
                return f"(({at} := {parts[0]}) < n and w[{at}] == '{text}')"
            case s.Bit():
                return f"({parts[0]} >> {parts[1]} & 1 == 1)"
            case s.Choice():
                return f"({parts[1]} if {parts[0]} else {parts[2]})"
            case s.LetTerm(variable) | s.LetFormula(variable):
                return _after([f"{frame.names[variable]} := {parts[0]}"], parts[1])
            case planning.BoundedCount():
                return f"({parts[1]} if {parts[0]} <= reach else broken())"
            case s.Call(definition):
                name = self.functions[definition.digest]
                return f"{name}({', '.join(parts)})" if parts else f"({name}_value or {name}())"
        return f"({_OPERATORS[type(node)].join(parts)})"

    def _interval(
        self, scan: Scan, frame: _Frame, depth: int
    ) -> tuple[list[str], Polynomial, list[tuple[bool, Polynomial, Polynomial]]]:
        """Return assignments to make first, the limit, and each linear threshold as a quotient."""
        named: dict[str, str] = {}
        written: dict[int, str] = {}

        def name(term: s.Term) -> str:
            if id(term) not in written:
                written[id(term)] = self._expression(term, frame, depth + 2)
            code = written[id(term)]
            return code if code.isidentifier() else named.setdefault(code, frame.temporary())

        limit = polynomial(scan.limit, name)
        ends = [
            (threshold.lower, *threshold.quotient(scan.variable, name))
            for comparison in scan.filter.linear
            for threshold in thresholds(comparison, scan.variable)
        ]
        return [f"{temporary} := {code}" for code, temporary in named.items()], limit, ends

    def _solved(self, scan: Scan, frame: _Frame, depth: int) -> str:
        """Write a scan whose range is its answer, as one expression."""
        assignments, limit, ends = self._interval(scan, frame, depth)
        t = frame.temporary()
        low, high = _range(limit, ends, frame)
        if scan.kind == "least" and len(ends) == 1 and ends[0][0]:
            _, dividend, slope = ends[0]
            value = _quotient(dividend, slope, "0")
            if not (dividend.never_negative and (limit - dividend).always_positive):
                value = f"({t} if 0 < ({t} := {value}) < {limit} else 0)"
        elif scan.kind == "least":
            value = f"({t} if ({t} := {low}) < {high} else 0)"
        elif scan.kind == "exists":
            value = f"({low} < {high})"
        else:
            value = f"({t}{self._weight(scan, frame, depth)} if ({t} := {high} - {low}) > 0 else 0)"
        value = _after(assignments, value)
        for condition in scan.filter.fixed:
            empty = "False" if scan.kind == "exists" else "0"
            value = f"({value} if {self._expression(condition, frame, depth + 1)} else {empty})"
        return value

    def _weight(self, scan: Scan, frame: _Frame, depth: int) -> str:
        summand = scan.filter.summand
        return "" if summand.size == 1 else f" * {self._expression(summand, frame, depth + 2)}"

    def _search(self, scan: Scan, outer: _Frame) -> str:
        """Return a call of a function that narrows the range and then tries what is left of it."""
        frame, parts = _Frame(s.ordered(scan.free)), scan.filter
        source = f"def SELF({frame.signature}):\n    global fuel\n"
        for condition in parts.fixed:
            source += f"    if not {self._expression(condition, frame, 0)}: return 0\n"
        assignments, limit, ends = self._interval(scan, frame, 0)
        source += "".join(f"    ({assignment})\n" for assignment in assignments)
        source += "    lo, hi = {}, {}\n".format(*_range(limit, ends, frame))
        source += "    if hi > widest: broken()\n"
        frame.names[scan.variable], frame.looping = "x", True
        search = ""
        for comparison in parts.monotone:
            for end in thresholds(comparison, scan.variable):
                reached = end.rising > end.target if end.strict else end.rising >= end.target
                test = self._expression(reached, frame, 0)
                search += _BISECTION.format(reached=test, end="lo" if end.lower else "hi")
        search += "    if lo >= hi: return 0\n"
        if lookup := planning.inversion(scan):
            search += self._indexed_loop(scan, lookup, frame)
        elif planning.enumerates(scan):
            test = " and ".join([self._expression(each, frame, 0) for each in parts.tested])
            add = f"total += {self._expression(parts.summand, frame, 0)}"
            action = {"exists": "return True", "least": "return x", "sum": add}[scan.kind]
            search += _LOOP.format(test=test or "True", action=action)
        else:
            size = f"(hi - lo){self._weight(scan, frame, 0)}"
            answer = {"exists": "True", "least": "lo", "sum": size}[scan.kind]
            search += f"    return {answer}\n"
        source += "".join(f"    {kept} = None\n" for kept in frame.hoisted)
        name = self._unit(source + search, scan)
        if planning.enumerates(scan) and 0 < len(scan.free) < len(outer.parameters) + outer.looping:
            name = self._unit(self._memoised(scan, frame, f"{name}({frame.signature})"), scan)
        return _call(name, frame, outer)

    def _indexed_loop(self, scan: Scan, lookup: planning.Inversion, frame: _Frame) -> str:
        """Write a search that notes where it first saw each value, and goes on where it stopped."""
        return _INDEXED_LOOP.format(
            key="".join(f"{frame.names[variable]}, " for variable in s.ordered(lookup.context)),
            target=self._expression(lookup.target, frame, 0),
            test=" and ".join([self._expression(t, frame, 0) for t in lookup.tests]) or "True",
            value=self._expression(lookup.value, frame, 0),
            found="x" if scan.kind == "least" else "True",
        )


_OPERATORS: dict[type, str] = {
    s.Sum: " + ",
    s.Product: " * ",
    s.Equal: " == ",
    s.Iff: " == ",
    s.Less: " < ",
    s.And: " and ",
    s.Or: " or ",
}


def _range(
    limit: Polynomial, ends: Iterable[tuple[bool, Polynomial, Polynomial]], frame: _Frame
) -> tuple[str, str]:
    """Return the first number of a scan's range, and the first past it."""
    lows, highs = ["0"], [str(limit)]
    for lower, dividend, slope in ends:
        if_flat = f"(0 if {dividend} < 0 else {limit})"
        (lows if lower else highs).append(_quotient(dividend, slope, if_flat))
    return frame.extreme(">", lows), frame.extreme("<", highs)


def _quotient(dividend: Polynomial, slope: Polynomial, if_flat: str) -> str:
    if slope == ONE:
        return str(dividend)
    if not slope.terms:
        return if_flat
    if slope.always_positive:
        return f"({dividend} // {slope})"
    return f"({dividend} // {slope} if {slope} else {if_flat})"


def _after(assignments: Sequence[str], value: str) -> str:
    """Return the value, once the assignments are made."""
    return "(" + "".join(f"({each}) is None or " for each in assignments) + value + ")"


def _call(name: str, callee: _Frame, caller: _Frame) -> str:
    return f"{name}({', '.join([caller.names[parameter] for parameter in callee.parameters])})"
