"""From labelled words to a short program.

`reading` reads them, and `learner` runs the search, judges what it finds, and looks for a rival.
`unseen` narrows a rule that is wider than the data bears out.
`state_merging` guesses automata from the words, and `lstar` does so by asking a model.
"""
