"""Does a language that needs more depth need more layers? Needs torch and matplotlib.

Each model labels every prefix of a word: is it in the language? It is trained on words of up to
30 symbols and tested on longer ones. Run `python examples/depth_study.py` in an empty folder.
"""

from itertools import product

from matplotlib.figure import Figure

import tallyformer

LANGUAGES = {1: "regex:a+", 2: "regex:a+b+", 3: "regex:a+b+a+"}  # by the least depth of a program
LAYERS, SEEDS = (1, 2), (0, 1)
TRAINING = {"length": (1, 30), "readout": "labels", "positions": "none", "steps": 1000}

figure = Figure(figsize=(12, 3), layout="constrained")
print("depth  layers  seed  converged  balanced accuracy")
for ax, (depth, name) in zip(figure.subplots(1, 3), LANGUAGES.items(), strict=True):
    language = tallyformer.read_language(name, alphabet="ab")
    assert tallyformer.express(language, plain=True).least_depth == depth
    test_words = tallyformer.sample(language, count=1000, length=(31, 60))
    runs = list(product(LAYERS, SEEDS))
    trainings = [
        tallyformer.train(
            language, f"d{depth}-l{layers}-s{seed}", layers=layers, seed=seed, **TRAINING
        )
        for layers, seed in runs
    ]
    result = tallyformer.audit([each.output for each in trainings], against=test_words)
    for (layers, seed), training, audit in zip(runs, trainings, result.audits, strict=True):
        accuracy = audit.total.balanced_accuracy
        print(f"{depth:5}  {layers:6}  {seed:4}  {training.converged!s:>9}  {accuracy:17.1%}")
    result.plot(ax).set_title(f"{name.removeprefix('regex:')}, depth {depth}")
figure.savefig("depth_study.pdf")
