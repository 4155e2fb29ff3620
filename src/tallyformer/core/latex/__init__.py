"""LaTeX as papers print formulas, to and from the plain spellings that the parsers read."""
