"""The search for a short program that fits some answers, behind `learn`, `decompile` and `express`.

A *rule* joins *tests* of a whole word, such as `#["a"] > 1`, with `&&`, `||` and `!`. Its *size* is
about its number of tests, and of the counts in them. Rules and tests are `clauses`, which `printer`
spells.

`loop` tests guesses and feeds their mistakes back. `rule_learner` runs it on `labelled` words, with
the tests that `features` offers and `rules` joins. Some tests come from `patterns` in the words,
and some from `regression` on their counts.
"""
