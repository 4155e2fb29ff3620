"""Finding a short program that behaves like a model, by asking the model about words.

`driver` has `decompile`. `evidence` keeps the model's answers, `learners` turn those into an
automaton or a program, and `candidates` tests the best guess on new words and guesses again.
"""
