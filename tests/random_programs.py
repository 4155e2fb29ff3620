"""Seeded random programs, as text, so that they exercise the parser too."""

import random

import tallyformer

PLAIN = ()
TEXTBOOK = ("cases", "average", "mod")
EVERYTHING = (*TEXTBOOK, "prev")
PAST = (*EVERYTHING, "since", "count mod")
LTL = (*PAST, "future")
SYMBOLS = ("a", "b", "c")


def random_program(seed, depth, forms=EVERYTHING, name_everything=True):
    """With name_everything, each subformula is a definition, so a model must show them all."""
    return tallyformer.parse(_Writer(seed, forms, name_everything).program(depth))


class _Writer:
    def __init__(self, seed, forms, name_everything):
        self.rng, self.forms, self.name_everything = random.Random(seed), forms, name_everything
        self.lines = ['alphabet "a" "b" "c"']
        self.known = {}

    def program(self, depth):
        last = f"{self.comparison(depth)} <-> {self.formula(depth, 2)}" if depth else "true"
        self.lines.append(f"verdict = {last} <-> {self.formula(0, 2)}")
        return "\n".join(self.lines)

    def chance(self, form, probability):
        return form in self.forms and self.rng.random() < probability

    def define(self, text, depth):
        if not self.name_everything and self.rng.random() < 0.75:
            return f"({text})"
        name = f"f{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        self.known.setdefault(depth, []).append(name)
        return name

    def formula(self, depth, size):
        rng = self.rng
        if self.known.get(depth) and rng.random() < 0.45:
            return rng.choice(self.known[depth])
        if size and rng.random() < 0.7:
            left = self.formula(depth, size - 1)
            right = self.formula(rng.randint(0, depth), size - 1)
            text = f"{left} {rng.choice(['&&', '||', '->', '<->', '&& !'])} {right}"
        elif self.chance("prev", 0.15):
            text = f"prev({rng.choice(['', '!'])}{self.formula(depth, 0)}, {rng.randint(1, 5)})"
        elif self.chance("since", 0.2):
            stays, goal = self.formula(depth, 0), self.formula(rng.randint(0, depth), 0)
            text = rng.choice([f"{stays} since {goal}"] * 3 + [f"initially({stays})"])
        elif self.chance("future", 0.3):
            stays, goal = self.formula(depth, 0), self.formula(rng.randint(0, depth), 0)
            text = rng.choice([f"{stays} until {goal}", f"ahead({stays}, {rng.randint(1, 3)})"])
        elif depth:
            return self.comparison(depth)
        elif self.chance("mod", 0.3):
            text = rng.choice(["odd", f"mod({rng.randint(1, 12)}, {rng.randint(0, 11)})"])
        else:
            text = rng.choice(['"a"', '"b"', '"c"', '"a"', '"b"', '!"a"', "true"])
        return self.define(text, depth)

    def comparison(self, depth):
        rng = self.rng
        mark = "%" if self.chance("average", 0.2) else "#"
        if self.chance("count mod", 0.3):
            total = f"{self.term(depth, '#')} + {rng.randint(-2, 2)}"
            return self.define(f"mod({total}, {rng.randint(1, 5)}, {rng.randint(0, 4)})", depth)
        offset = rng.choice(["0", "1/2", "-1/3"]) if mark == "%" else rng.randint(-2, 2)
        if rng.random() < 0.25:  # most counts in real programs are only compared with 0
            test = rng.choice(["> 0", "== 0"])
            return self.define(f"#[{self.formula(depth - 1, 2)}] {test}", depth)
        left, right = self.term(depth, mark), self.term(rng.randint(1, depth), mark)
        relation = rng.choice(["==", "!=", "<", "<=", ">", ">="])
        return self.define(f"{left} {relation} {right} + {offset}", depth)

    def term(self, depth, mark):
        text = self.unnamed_term(depth, mark)
        if mark == "#" and self.chance("named counts", 0.7):
            self.lines.append(f"c{len(self.lines)} = {text}")
            return f"c{len(self.lines) - 1}"
        return text

    def unnamed_term(self, depth, mark):
        rng = self.rng
        first = "#>" if mark == "#" and self.chance("future", 0.4) else mark
        text = f"{rng.choice(['', '', '', '2*', '-', '3*'])}{first}[{self.formula(depth - 1, 1)}]"
        other = f'{mark}["{rng.choice(SYMBOLS)}"]'
        if self.chance("cases", 0.15):
            return f"{rng.choice(['min', 'max'])}({text}, {other})"
        if self.chance("cases", 0.15):
            return f"({text} if {self.formula(rng.randrange(depth), 0)} else {other} - 1)"
        return f"{text} - {other}" if rng.random() < 0.3 else text
