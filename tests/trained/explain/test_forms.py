"""Fitting a table to a head, and running a model with one."""

import numpy as np
import pytest

from tallyformer.formats.importers.conventions import Options
from tallyformer.trained.explain.examples import laid_out
from tallyformer.trained.explain.forms import Attended, Cells, Table, fitted
from tallyformer.trained.explain.passes import Ablation, Edit, Part, Pass, run
from tallyformer.trained.sources import Source
from tests.trained.checkpoints import FAMILIES, TOKENS, logits_of, random_model

START = 3
SCORES = {
    Cells("key", (4,)): lambda w, i, j: [1.5, -1, 0, 2][w[j]],
    Cells("both symbols", (4, 4)): lambda w, i, j: 2.0 * (w[i] < w[j]),
    Cells("distance", (20,)): lambda w, i, j: 3.0 * (i - j == 2),
    Cells("query and distance", (4, 20)): lambda w, i, j: 3.0 * (i - j == w[i]),
    Cells("match", (3,), 1): lambda w, i, j: 3.0 * (j > 0 and w[j - 1] == w[i]),
    Cells("remainders", (3, 4), 3): lambda w, i, j: 2.0 * (j > 0 and (i - j) % 3 == 1),
    Cells("places", (15, 15)): lambda w, i, j: np.sin(i * j),
}


def attended(score):
    tokens = np.random.default_rng(0).integers(3, size=(60, 15))
    tokens[:, 0] = START
    places = range(15)
    weights = np.array(
        [[[(j <= i) * np.exp(score(w, i, j)) for j in places] for i in places] for w in tokens]
    )
    weights /= weights.sum(axis=2, keepdims=True)
    return Attended(tokens, weights, np.broadcast_to(np.tri(15, dtype=bool), weights.shape))


@pytest.mark.parametrize("cells", SCORES, ids=lambda cells: cells.by)
def test_a_table_fits_a_head_of_its_own_form_and_no_simpler_table_does(cells):
    example = attended(SCORES[cells])
    table = fitted(cells, example)
    weights = np.tril(np.exp(table.scores[cells.of(example.tokens)]))
    assert np.allclose(weights / weights.sum(axis=2, keepdims=True), example.weights, atol=0.02)
    assert table.fit > 0.99
    simpler = list(SCORES)[: list(SCORES).index(cells)]
    assert all(fitted(other, example).fit < 0.9 for other in simpler)


def both(folder, family):
    module = random_model(folder, family)
    return module, Source(folder, Options(tokens=TOKENS, readout="sets"), range(9)).open(None)


WORD = np.array([0, 1, 1, 0, 0, 1])


def logits(model, word, ablation, **more):
    return Pass(model.model, laid_out(model, [word]), ablation, **more).kept["logit"][0]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_pass_without_an_ablation_is_the_model(tmp_path, family):
    module, model = both(tmp_path, family)
    assert np.allclose(logits(model, WORD, Ablation()), logits_of(module, [2, *WORD]), atol=2e-4)


def test_a_uniform_table_is_a_head_without_queries(tmp_path):
    module, model = both(tmp_path, "Llama")
    module.model.layers[1].self_attn.q_proj.weight.data[4:8] = 0
    table = Table(Cells("nothing", (1,)), np.zeros(1), np.ones(1, bool), 0)
    uniform = logits(model, WORD, Ablation(tables={Part(1, 1): table}))
    assert np.allclose(uniform, logits_of(module, [2, *WORD]), atol=1e-4)
    assert not np.allclose(uniform, logits(model, WORD, Ablation()), atol=1e-3)


def test_an_edit_changes_nothing_before_its_place(tmp_path):
    _, model = both(tmp_path, "GPT2")
    edit = Edit(Part(0, 1).site(model.model), lambda words, x: x[:, 3].fill(1))
    edited, plain = (run(model, laid_out(model, [WORD]), Ablation(), x)[0] for x in ([edit], []))
    assert (abs(edited - plain)[0].max(axis=1) > 1e-6).tolist() == [False] * 3 + [True] * 4
