import gc
import itertools
import pickle
import random
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import tallyformer
from tallyformer import TallyformerError
from tallyformer.core.words import Batch
from tallyformer.runtime import batched
from tallyformer.runtime.reading import Runtime
from tallyformer.temporal.semantics import decide
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Mask, map_arrays
from tests.oracle import all_words, hard_words
from tests.packaged import compiled
from tests.random_programs import SYMBOLS, random_program


def edited(model, folder, change):
    model.save(folder, force=True)
    tensors = load_file(folder / "model.safetensors")
    change(tensors)
    save_file(tensors, folder / "model.safetensors")
    return tallyformer.load(folder)


def dense_verdicts(model, words):
    return [dense.accepts(model.acceptor, model.alphabet.encode(word)) for word in words]


def test_near_misses_of_100_million_symbols():
    half = 50_000_000
    opens, closes = (Batch(np.full(half // 50, k, np.int32), np.empty(0, int)) for k in (0, 1))

    def stream(*tail):
        last = Batch(np.array(tail, np.int32), np.array([len(tail)]))
        return [*[opens] * 50, *[closes] * 49, Batch(closes.ids[1:], closes.ends), last]

    words = [*stream(1), *stream(), *stream(1, 1, 0)]
    verdicts = np.concatenate(list(Runtime(compiled("dyck1").acceptor).decide(words)))
    assert verdicts.tolist() == [True, False, False]


@pytest.mark.parametrize("name", ["dyck1", "contains-ab", "abab-star", "dyck1-lm"])
def test_an_edited_weight_changes_the_runtime_as_it_changes_the_dense_pass(name, tmp_path):
    model, rng, changed = compiled(name), random.Random(0), 0
    words = list(all_words(model.alphabet.symbols[:2], 6))
    before = model.accepts_batch(words).tolist()

    def change(tensors):
        weights = tensors[
            rng.choice([key for key in sorted(tensors) if tensors[key].any()])
        ].ravel()
        weights[rng.choice(np.flatnonzero(weights))] *= rng.choice([0, -1])

    for _ in range(30):
        mutant = edited(model, tmp_path / "m", change)
        after = mutant.accepts_batch(words).tolist()
        assert after == dense_verdicts(mutant, words)
        assert mutant.notes.edited and mutant.guarantee.runtime is None
        changed += after != before
    assert changed >= 5


@pytest.mark.parametrize("construction", ["exact", "textbook"])
@pytest.mark.parametrize("uniform", [True, False])
def test_random_weights_give_the_dense_passs_activations(construction, uniform):
    acceptor = compiled("repeat-01-odd", construction=construction, dtype="float64").acceptor
    rng = np.random.default_rng(0)
    model = map_arrays(acceptor.transformer, lambda array: rng.normal(size=array.shape) / 2)
    for block in model.blocks * uniform:
        for array in (block.attention.key.weight, block.attention.key.bias):
            if array is not None:
                array[:] = 0
    probes = [(len(model.blocks), k) for k in range(model.width)]
    runtime = Runtime(type(acceptor)(**{**vars(acceptor), "transformer": model}), probes)
    assert (runtime.guarded is not None) == uniform
    ids = rng.integers(2, size=700, dtype=np.int32)
    expected = dense.forward(model, acceptor.tokens(ids)).residuals[-1]
    np.testing.assert_allclose(runtime.record(ids), expected, atol=1e-8)


def test_activations_that_outgrow_the_anchor_fall_back_to_real_norms(tmp_path):
    def change(tensors):
        tensors["model.layers.0.self_attn.o_proj.weight"] *= 2.0**33

    mutant, words = edited(compiled("dyck1"), tmp_path / "m", change), list(all_words("()", 6))
    assert mutant.accepts_batch(words).tolist() == dense_verdicts(mutant, words)
    place = mutant.directions["balanced"]
    expected = mutant.forward("(())").residuals[place.layer][1:, place.dimension]
    np.testing.assert_allclose(mutant.activations("(())")["balanced"], expected, rtol=1e-2)
    assert "unguarded" in vars(mutant._runtime)


@pytest.mark.parametrize("seed", range(12))
def test_streams_and_threads_change_no_verdict(seed, monkeypatch):
    monkeypatch.setattr("tallyformer.runtime.reading._WORTH_A_THREAD", 1)
    monkeypatch.setattr("tallyformer.runtime.machine._WORTH_OPTIMISING", 0 if seed < 8 else 10**9)
    monkeypatch.setattr("tallyformer.runtime.machine._STRETCH", [1000, 37, 3][seed % 3])
    rng = random.Random(seed)
    program = random_program(seed, 2) if seed else tallyformer.read_program("examples:anbncn-lm")
    words = [
        [],
        *hard_words(rng, SYMBOLS, 1200),
        [],
        *(w[:n] for n in range(9) for w in hard_words(rng, SYMBOLS, 6)),
    ]
    whole = program.alphabet.encode_batch(words)
    cuts = [0, *sorted(rng.sample(range(1, len(whole.ids)), 9)), len(whole.ids) + 1]
    batches = [
        Batch(whole.ids[a:b], whole.ends[(a <= whole.ends) & (whole.ends < b)] - a)
        for a, b in itertools.pairwise(cuts)
    ]
    runtime = Runtime(tallyformer.compile(program).acceptor)
    for stream, threads in (([whole], 3), (batches, 1), (batches, 2)):
        verdicts = np.concatenate(list(runtime.decide(stream, threads)))
        assert verdicts.tolist() == [program.accepts(word) for word in words]


@pytest.mark.parametrize("name", ["dyck1", "dyck1-lm"])
def test_a_word_may_end_in_a_batch_that_adds_nothing_to_it(name):
    model = compiled(name)
    for word, following in itertools.product(all_words("()", 4), ["", "(", ")"]):
        unfinished = Batch(model.alphabet.encode(word), np.empty(0, int))
        stream = [unfinished, model.alphabet.encode_batch(["", following])]
        verdicts = np.concatenate(list(model._runtime.decide(stream)))
        assert verdicts.tolist() == [model.program.accepts(each) for each in (word, following)]


@pytest.mark.parametrize("construction", ["exact", "textbook"])
@pytest.mark.parametrize("name", ["dyck1", "anbncn", "dyck-2-3", "even-pairs"])
def test_generated_words_are_members(name, construction):
    model, language = compiled(f"{name}-lm", construction=construction), compiled(name).program
    words = list(model.generate(count=60, max_length=12, seed=1))
    assert all(map(language.accepts, words)) and max(map(len, words)) <= 12
    assert len(set(map(tuple, words))) > 3
    assert words == list(model.generate(count=60, max_length=12, seed=1))


def test_generation_starts_from_the_prompt_or_says_why_not():
    model = compiled("anbncn-lm")
    assert list(model.generate(prompt="aaab", count=2)) == [list("aaabbbccc")] * 2
    with pytest.raises(TallyformerError, match=r'symbol 3 of the prompt: .* "a"'):
        model.generate(prompt="aba")
    with pytest.raises(TallyformerError, match="ended within 5 symbols"):
        list(model.generate(prompt="aab", max_length=5))
    with pytest.raises(TallyformerError, match="only a language model"):
        compiled("dyck1").generate()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("text", "construction"),
    [
        ('x = prev("a", 3) <-> prev(mod(5, 1), 9)\n#[x] > #[!x] <-> odd', "exact"),
        ('x = #["a" && odd] > #["b"]\n#[x] > #["c"]', "textbook"),
        ('#["a" || "d"] + #["e" || "f" || "g"] > #["b"]', "exact"),
        (
            'next "a" = true\nnext "b" = #[true] != 21\nnext "c" = #["a"] > 0\nnext end = odd',
            "exact",
        ),
    ],
)
def test_reading_several_places_at_once_changes_no_verdict(text, construction, dtype, monkeypatch):
    monkeypatch.setattr("tallyformer.runtime.machine._WORTH_OPTIMISING", 0)
    if dtype == "float32":
        monkeypatch.setattr("tallyformer.runtime.machine._PLACES_A_LINE", 0)
    program, rng = tallyformer.parse(text), random.Random(0)
    model = tallyformer.compile(program, construction=construction, dtype=dtype)
    batch = program.alphabet.encode_batch(rng.choices("abc", k=n % 70) for n in range(400))
    [verdicts] = Runtime(model.acceptor).decide([batch])
    assert verdicts.tolist() == next(decide(program, [batch]))
    assert 40 < verdicts.sum() < 360


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("name", ["abab-star", "dyck1-lm"])
@pytest.mark.parametrize("construction", ["exact", "textbook"])
def test_a_batch_through_dense_weights_gives_the_dense_passs_verdicts(name, construction, causal):
    acceptor = compiled(name, construction=construction, dtype="float64").acceptor
    rng = np.random.default_rng(1)
    model = map_arrays(acceptor.transformer, lambda array: rng.normal(size=array.shape) / 2)
    blocks = [b.having(replace(b.attention, mask=Mask(causal))) for b in model.blocks]
    acceptor = replace(acceptor, transformer=replace(model, blocks=tuple(blocks)))
    words = [rng.integers(2, size=n, dtype=np.int32) for n in [0, 1, 2, 3, 3, 3, 64, 130, 130] * 2]
    for numbers, tokens in batched.groups(acceptor, words):
        _, logits = batched.Batched(tokens).forward(acceptor.transformer)
        expected = [dense.forward(acceptor.transformer, row).logits for row in tokens]
        np.testing.assert_allclose(logits, expected, atol=1e-8)
        verdicts = [dense.accepts(acceptor, words[k]) for k in numbers]
        assert batched.decide(acceptor, tokens).tolist() == verdicts


def with_attention(model, change):
    """A copy of the model whose first layer's attention has been changed in place."""
    transformer = map_arrays(model.acceptor.transformer, np.copy)
    change(transformer.blocks[0].attention, transformer.embedding)
    return replace(model.acceptor, transformer=transformer)


def assert_activations_are_the_dense_passs(acceptor, word):
    probes = [(1, k) for k in range(acceptor.transformer.width)]
    ids = acceptor.alphabet.encode(word)
    expected = dense.forward(acceptor.transformer, acceptor.tokens(ids)).residuals[1]
    np.testing.assert_allclose(Runtime(acceptor, probes).record(ids), expected, atol=1e-4)


@pytest.mark.parametrize("text", ["odd", 'prev("a")'])
def test_a_head_whose_scores_are_not_decisive_is_not_taken_for_a_position_head(text):
    def soften(attention, _):
        attention.query.weight[:] *= 2.0**-22

    model = tallyformer.compile(tallyformer.parse(f'alphabet "a" "b"\n{text}'))
    assert_activations_are_the_dense_passs(with_attention(model, soften), "abbaab")


def test_a_head_whose_query_depends_on_the_symbol_is_not_taken_for_a_position_head():
    def turn_the_query_of_b(attention, embedding):
        embedding[1, -2] = 1
        attention.query.weight[:, -2] = -2 * attention.query.weight[:, 1]

    model = tallyformer.compile(tallyformer.parse('alphabet "a" "b"\nodd && "a" || "b"'))
    assert_activations_are_the_dense_passs(with_attention(model, turn_the_query_of_b), "abbaab")


def test_a_large_vocabulary_needs_no_table_for_each_logit():
    symbols = [f"s{k}" for k in range(600)]
    rules = {each: ~tallyformer.symbol(each) for each in symbols}
    model = tallyformer.compile(tallyformer.Program(tallyformer.TRUE, alphabet=symbols, next=rules))
    assert model.accepts_batch(["s1 s599 s1", "s7 s598 s598", ""]).tolist() == [True, False, True]
    tables = [
        each.table
        for each in model._runtime.guarded.instructions.values()
        if hasattr(each, "table")
    ]
    assert sum(table.base is None for table in tables) < 10 < len(tables)


def test_a_loop_keeps_its_code_and_tables_when_its_model_is_gone():
    machine = next(compiled("dyck1")._runtime.machines())
    loop, state = machine.loop(1, 1), machine.fresh_state()
    del machine
    gc.collect()
    other = next(compiled("majority")._runtime.machines())
    batch = compiled("dyck1").alphabet.encode_batch(["(())", ")("])
    assert other.run(batch.ids, batch.ends, state, loop).tolist() == [True, False]


@pytest.mark.parametrize(("name", "kinds"), [("dyck1", 3), ("majority-26", 2)])
def test_a_faster_loop_is_made_only_after_reading_in_proportion_to_its_size(
    name, kinds, monkeypatch
):
    made = []

    def load(text, tables, optimised):
        made.append((read, text.count("\n") * (3 if optimised else 1)))

    monkeypatch.setattr("tallyformer.runtime.native.load", load)
    machine = next(compiled(name)._runtime.machines())
    for read in range(0, 10**9, 10**5):  # noqa: B007
        machine.loop(10**5, 0)
    assert len(made) == kinds
    for (_, quicker), (read, cost) in itertools.pairwise(made):
        assert read / 250_000 > cost / quicker > 1


def test_a_model_that_has_run_can_be_pickled():
    model = compiled("dyck1")
    assert model.accepts("()") and pickle.loads(pickle.dumps(model)).accepts("(())")


def test_machine_code_is_freed_safely_by_the_cycle_collector():
    for count in range(8):
        model = tallyformer.compile(tallyformer.parse(f'#["a"] > {count}'))
        assert model.accepts("aaaa") == (count < 4)
        cycle = [model]
        cycle.append(cycle)
        del model, cycle
        gc.collect()
