"""A checker for the reasons that `express` gives. It shares no code with the search."""

from collections import Counter, defaultdict
from fractions import Fraction


def reduced(row, basis):
    """A sparse row, less all that the rows of an echelon basis can take away."""
    row = {k: a for k, a in row.items() if a}
    while row and (top := max(row)) in basis:
        factor = Fraction(row[top]) / basis[top][top]
        for k, a in basis[top].items():
            row[k] = row.get(k, 0) - factor * a
        row = {k: a for k, a in row.items() if a}
    return row


def check(automaton, obstacle, end_token=False):
    """The classes lie in one component, and every bounded count is equal on the two prefixes."""
    symbols, (modulus, distance) = automaton.alphabet.symbols, obstacle.operators
    columns = {a: [row[k] for row in automaton.moves] for k, a in enumerate(symbols)}
    symbols = [a for a in symbols if a == next(b for b in symbols if columns[b] == columns[a])]

    def node(word):
        """What decides all later answers, and what `mod` and `prev` show."""
        state = 0
        for symbol in word:
            state = columns[symbol][state]
        future = state if end_token else tuple(automaton.moves[state])
        return future, len(word) % modulus, word[::-1][:distance]

    (first, second), classes = obstacle.prefixes, obstacle.classes
    assert obstacle.suffix or end_token
    assert automaton.accepts(first + obstacle.suffix) != automaton.accepts(second + obstacle.suffix)
    words = {node(word): word for each in classes for word in each}
    kind = {node(word): k for k, each in enumerate(classes) for word in each}
    assert kind[node(first)] == kind[node(second)]
    assert all(len({node(word)[1:] for word in each}) == 1 for each in classes)
    edges = [(q, a, node((*word, a))) for q, word in words.items() for a in symbols]
    edges = [edge for edge in edges if edge[2] in words]

    def paths(arcs):
        """For each state, how often a path to it takes each kind of move."""
        leaving = defaultdict(list)
        for q, a, to in arcs:
            leaving[q].append((a, to))
        found, pending = {node(first): Counter()}, [node(first)]
        for q in pending:
            for a, to in leaving[q]:
                if to not in found:
                    found[to] = found[q] + Counter([(kind[q], a)])
                    pending.append(to)
        assert found.keys() == words.keys()
        return found

    def gap(left, right):
        return {k: left[k] - right[k] for k in left | right}

    paths([(to, a, q) for q, a, to in edges])
    path, cycles = paths(edges), {}
    for q, a, to in edges:
        if row := reduced(gap(path[q] + Counter([(kind[q], a)]), path[to]), cycles):
            cycles[max(row)] = row
    for each in classes:
        assert not any(reduced(gap(path[node(w)], path[node(each[0])]), cycles) for w in each)
