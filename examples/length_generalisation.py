"""Do transformers that are trained on short words hold on long ones just where the logic says?

This repeats the study of Huang et al. (2025) on 17 regular languages. Each model is trained on
words of up to 50 symbols, with `train`'s default size and steps, and tested up to 150.
Then its horizon is sought, and it is repaired if it has no positions and a program exists.

    python examples/length_generalisation.py FOLDER [--seeds 3] [--only train]

FOLDER keeps every model and every result, so a run that is stopped goes on where it was. It gets
table.md, accuracies.png and horizons.png, which show what has been done so far. Needs the extras
`torch` and `plot`.
"""

import argparse
import json
import runpy
import time
from pathlib import Path

from matplotlib.figure import Figure

import tallyformer

LANGUAGES = runpy.run_path(str(Path(__file__).with_name("standard_languages.py")))["LANGUAGES"]
POSITIONS = {"none": "no positions", "learned": "learned positions"}
BINS = 50, 100, 150
MILLION = 10**6
WORDS = 2000  # for each audit


def language_of(name):
    symbols = "01" if name.startswith("Tomita") else ()
    return tallyformer.read_language(f"regex:{LANGUAGES[name]}", alphabet=symbols)


def express(language, model, options):
    """Counts alone stand for no positions, and with `mod` and `prev` for learned ones."""
    plain = model.name.startswith("none")
    return {"status": tallyformer.express(language, next=True, plain=plain).status}


def train(language, model, options):
    positions, seed = model.name.split("-")
    settings = {"positions": positions, "seed": int(seed), "steps": options.steps}
    return tallyformer.train(language, model, length=(1, BINS[0]), **settings).as_json()


def audit(language, model, options):
    result = tallyformer.audit(model, language, bins=BINS, count=WORDS)
    return {"accuracies": [score.fair_accuracy for score in result.by_length], **result.as_json()}


def verify(language, model, options):
    longest = MILLION if model.name.startswith("none") else BINS[-1]
    result = tallyformer.verify(model, language, length=(1, longest), timeout=options.timeout)
    return {"status": result.status, "proved_to": result.proved_to, "fails_at": result.fails_at}


def repair(language, model, options):
    if (
        not model.name.startswith("none")
        or express(language, model, options)["status"] != "expressible"
    ):
        return {"status": "not tried"}
    repaired = model.with_name(f"{model.name}-repaired")
    result = tallyformer.repair(
        model, language, repaired, length=(1, MILLION), timeout=10 * options.timeout
    )
    return {"status": result.status, "proved_to": result.proved_to, "change": result.change}


STAGES = {stage.__name__: stage for stage in (express, train, audit, verify, repair)}


def folder_of(options, name, positions, seed):
    return options.folder / f"{list(LANGUAGES).index(name) + 1:02}" / f"{positions}-{seed}"


def record_of(model, stage):
    """Return the file for one result. What `express` says is the same for every seed."""
    name = model.name.split("-")[0] if stage == "express" else model.name
    return model.with_name(f"{name}.{stage}.json")


def run(options):
    for seed in range(options.seeds):
        for name in options.languages:
            for positions in POSITIONS:
                model = folder_of(options, name, positions, seed)
                model.parent.mkdir(parents=True, exist_ok=True)
                for stage in options.only:
                    record = record_of(model, stage)
                    if record.exists() or not (stage in ("express", "train") or model.exists()):
                        continue
                    start = time.process_time()
                    result = STAGES[stage](language_of(name), model, options)
                    result["cpu_seconds"] = round(time.process_time() - start, 1)
                    record.with_suffix(".part").write_text(json.dumps(result), encoding="utf-8")
                    record.with_suffix(".part").replace(record)  # so that it is whole or missing
                    print(name, model.name, stage, result["status"], sep=", ", flush=True)


def results(options, name, positions, stage):
    """Return the results that there are, by seed."""
    models = (folder_of(options, name, positions, seed) for seed in range(options.seeds))
    records = (record_of(model, stage) for model in models)
    return [json.loads(each.read_text("utf-8")) for each in records if each.exists()]


def spelled(length):
    return "10⁶" if length == MILLION else f"{length or 0:,}"


def horizon(proof):
    """Return the length proved, and that of a failure if one was found."""
    failure = "" if proof["fails_at"] is None else f" ✗{proof['fails_at']:,}"
    return spelled(proof["proved_to"]) + failure


def outcome(repaired):
    return f"{spelled(repaired['proved_to'])} ({repaired['change']:.0%})"


def row(options, name, positions):
    found = {stage: results(options, name, positions, stage) for stage in STAGES}
    means = [sum(x) / len(x) for x in zip(*(a["accuracies"] for a in found["audit"]), strict=True)]
    proofs = (horizon(each) for each in found["verify"])
    return [
        f"`{name}`" if name == LANGUAGES[name] else name,
        positions,
        found["express"][0]["status"] if found["express"] else "",
        f"{sum(each['converged'] for each in found['train'])} of {len(found['train'])}",
        *([f"{int(100 * mean + 1e-9)}%" for mean in means] or [""] * len(BINS)),
        f"{sum(each['status'] == 'agrees' for each in found['audit'])} of {len(found['audit'])}",
        "; ".join(proofs),
        "; ".join(outcome(each) for each in found["repair"] if "change" in each),
    ]


def table(options):
    spans = [f"{low + 1}–{high}" for low, high in zip((0, *BINS), BINS, strict=False)]
    heading = ["Language", "Positions", "`express`", "Converged", *spans, "Flawless"]
    rows = [[*heading, "`verify`", "`repair`"], [*["---"] * 3, *["--:"] * 5, "---", "---"]]
    rows += [row(options, name, each) for name in options.languages for each in POSITIONS]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in rows)


def accuracies(options):
    """Return the accuracy of each model on the longest words, coloured by what the logic says."""
    drawing = Figure(figsize=(8, 1.5 + 0.25 * len(options.languages)), layout="constrained")
    styles = {"expressible": ("tab:blue", "o"), "inexpressible": ("tab:orange", "x")}
    legend = {}
    for axes, positions in zip(drawing.subplots(1, 2, sharey=True), POSITIONS, strict=True):
        for height, name in enumerate(options.languages):
            said = [each["status"] for each in results(options, name, positions, "express")]
            status = said[0] if said else "unknown"
            colour, marker = styles.get(status, ("tab:gray", "s"))
            shares = [100 * a["accuracies"][-1] for a in results(options, name, positions, "audit")]
            heights = [height + 0.2 * (k - (len(shares) - 1) / 2) for k in range(len(shares))]
            legend[status] = axes.scatter(shares, heights, 22, colour, marker=marker)
        axes.set(title=POSITIONS[positions], xlim=(-4, 104), ylim=(len(options.languages), -1))
        axes.set_xlabel(f"balanced accuracy at {BINS[-2] + 1}–{BINS[-1]}, in %")
        axes.set_yticks(range(len(options.languages)), options.languages)
        axes.grid(axis="y", color="0.92")
        axes.set_axisbelow(True)
    drawing.legend(legend.values(), legend, loc="outside lower center", ncols=3)
    return drawing


def horizons(options):
    """Return how far each model that `repair` was tried on is proved, before and after."""
    tried = {}
    for name in options.languages:
        both = zip(*(results(options, name, "none", x) for x in ("verify", "repair")), strict=False)
        if pairs := [(before, after) for before, after in both if "change" in after]:
            tried[name] = pairs
    drawing = Figure(figsize=(8, 1.3 + 0.4 * len(tried)), layout="constrained")
    axes, legend = drawing.subplots(), {}
    for row, pairs in enumerate(tried.values()):
        for seed, (before, after) in enumerate(pairs):
            y, ends = (
                row + 0.25 * (seed - (len(pairs) - 1) / 2),
                [before["proved_to"] or 1, after["proved_to"] or 1],
            )
            axes.plot(ends, [y, y], color="0.85", linewidth=1, zorder=1)
            legend["as trained, proved to"] = axes.scatter(
                ends[0], y, 26, "white", edgecolors="0.3"
            )
            if before["fails_at"]:
                legend["as trained, wrong at"] = axes.scatter(
                    before["fails_at"], y, 24, "tab:red", marker="x"
                )
            legend["repaired, proved to"] = axes.scatter(ends[1], y, 12, "tab:blue")
    axes.axvline(BINS[0], color="0.5", linestyle=":")
    axes.annotate(
        "trained to here",
        (BINS[0], 1),
        (0, 3),
        ("data", "axes fraction"),
        "offset points",
        ha="center",
    )
    axes.set(
        xscale="log",
        xlim=(8, 2 * MILLION),
        xlabel="length of the word",
        ylim=(len(tried) - 0.4, -0.6),
    )
    axes.set_yticks(range(len(tried)), list(tried))
    drawing.legend(legend.values(), legend, loc="outside lower center", ncols=3, frameon=False)
    return drawing


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=2000, help="of training, at most")
    parser.add_argument("--timeout", type=float, default=10, help="of verify; repair has tenfold")
    parser.add_argument("--only", nargs="*", choices=STAGES, default=STAGES, help="stages to run")
    parser.add_argument("--languages", nargs="+", choices=LANGUAGES, default=list(LANGUAGES))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    run(options)
    (options.folder / "table.md").write_text(table(options), encoding="utf-8")
    for figure in (accuracies, horizons):
        figure(options).savefig(options.folder / f"{figure.__name__}.png", dpi=120)
    print(table(options), end="")


if __name__ == "__main__":
    main()
