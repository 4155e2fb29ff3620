"""Small random networks, and their true margins from the plain pass on every word."""

import itertools
from dataclasses import replace

import numpy as np

from tallyformer.core.words import Alphabet
from tallyformer.formats.importers.conventions import Conventions
from tallyformer.model import Model
from tallyformer.trained.verify.enclosure import Enclosure
from tallyformer.trained.verify.guide import Heuristics
from tallyformer.trained.verify.network import Network
from tallyformer.trained.verify.nodes import Tags, by_place
from tallyformer.trained.verify.word_graph import Scope, WordGraph, states_of
from tallyformer.transformer import dense
from tallyformer.transformer.weights import (
    Acceptor,
    Attention,
    Block,
    FeedForward,
    Foreign,
    Linear,
    Mask,
    Norm,
    PositionEmbedding,
    Threshold,
    Transformer,
    Verdict,
    map_arrays,
)

START, CLOSING, END = 2, 3, 4


def random_acceptor(seed, *, scale=None, readout=None, layers=None, positions=None):
    """Over a and b, with every kind of layer, of position and of read-out among the seeds."""
    rng = np.random.default_rng(seed)
    width, heads, scale = 8, rng.choice([1, 2]), scale or rng.choice([0.3, 0.6, 1.0])
    kind, drawn = rng.choice(["layer", "rms"]), rng.choice(["none", "learned", "rope"])
    positions, variety = positions or drawn, np.random.default_rng([seed, 1])

    def linear(outputs, inputs=width):
        weight = rng.normal(0, scale / np.sqrt(inputs), (outputs, inputs))
        return Linear(weight, rng.normal(0, 0.2, outputs))

    def norm():
        return Norm(kind, rng.normal(1, 0.2, width), rng.normal(0, 0.2, width), 1e-5)

    def block():
        rotary = rng.uniform(0, 2, width // heads // 2) if positions == "rope" else None
        attention = Attention(*(linear(width) for _ in range(4)), heads=heads, rotary=rotary)
        if variety.random() < 0.25:
            own = [Norm("rms", variety.normal(1, 0.2, width // heads), None, 1e-6) for _ in "qk"]
            attention = replace(attention, query_norm=own[0], key_norm=own[1], factor=0.7)
        if positions != "none" and variety.random() < 0.4:
            partial = None if rotary is None else rotary[:1]
            attention = replace(attention, mask=Mask(window=3), rotary=partial)
        function = rng.choice(["relu", "silu", "gelu", "gelu_tanh"])
        gate = linear(12) if rng.random() < 0.4 else None
        feed = FeedForward(linear(12), linear(width, 12), gate, function)
        sublayers = (attention, norm()), (feed, norm())
        if variety.random() < 0.25:
            return Block.parallel(*sublayers)
        return (Block.pre_norm if rng.random() < 0.8 else Block.post_norm)(*sublayers)

    table = (PositionEmbedding("periodic", rng.normal(0, 0.5, (40, width))),)
    model = Transformer(
        rng.normal(0, 1, (5, width)),
        tuple(block() for _ in range(layers or rng.choice([1, 2, 2, 3]))),
        Linear(rng.normal(0, 1, (5, width)), np.zeros(5)),
        norm(),
        table if positions == "learned" else (),
    )
    readout = readout or rng.choice(["sets", "next", "verdict", "closed"])
    rule = {"sets": Threshold(END, None), "next": Threshold(END, 0.1)}.get(readout, Verdict(0, 1))
    foreign = Foreign(
        (1, 0), CLOSING if readout == "closed" else None, 4096 if positions == "none" else 40
    )
    bos = START if readout in ("sets", "next") or rng.random() < 0.7 else None
    return Acceptor(model, Alphabet(("a", "b")), rule, bos, foreign=foreign)


def leads(acceptor, word):
    """How far each answer about the word is above its level, written out afresh."""
    logits = dense.forward(acceptor.transformer, acceptor.tokens(np.array(word, np.int32))).logits
    logits, rule = logits[-1], acceptor.rule
    if isinstance(rule, Verdict):
        return logits[[rule.accept]] - logits[rule.reject]
    own = logits[[*acceptor.foreign.symbols, rule.end]]
    return (
        own if rule.probability is None else own - np.log(np.exp(logits).sum() * rule.probability)
    )


def true_margins(acceptor, language, longest):
    """Each word that is asked about, with each answer's margin and whether it should be yes."""
    is_stepwise, symbols = not isinstance(acceptor.rule, Verdict), len(acceptor.alphabet.symbols)
    for length in range(longest + 1):
        for word in itertools.product(range(symbols), repeat=length):
            state = language.path(word)[-1]
            if not len(acceptor.tokens(np.array(word, np.int32))):
                continue
            if is_stepwise and length and not language.live()[state]:
                continue
            wanted = language.following[state] if is_stepwise else [language.accepting[state]]
            yield word, np.where(wanted, 1, -1) * leads(acceptor, word), np.array(wanted)


def with_least_margin(acceptor, language, longest, margin):
    """The model with its last biases moved until the true least margin is this, or None."""
    acceptor = replace(acceptor, transformer=map_arrays(acceptor.transformer, np.float64))
    _, margins, wanted = map(np.array, zip(*listed(acceptor, language, longest), strict=True))
    rule, last = acceptor.rule, acceptor.transformer.unembedding
    if isinstance(rule, Threshold) and rule.probability is not None:
        probability = rule.probability * np.exp(margins.min() - margin)
        return (
            replace(acceptor, rule=replace(rule, probability=probability)) if wanted.all() else None
        )
    yes, no = (np.where(side, margins, np.inf).min(axis=0) for side in (wanted, ~wanted))
    if (yes + no < 2 * max(margin, 0.01)).any():
        return None
    bias = np.zeros(len(last.weight)) if last.bias is None else last.bias.copy()
    columns = [rule.accept] if isinstance(rule, Verdict) else [*acceptor.foreign.symbols, rule.end]
    bias[columns] += np.where(yes < no, margin - yes, no - margin)
    model = replace(acceptor.transformer, unembedding=Linear(last.weight, bias))
    return replace(acceptor, transformer=model)


def listed(acceptor, language, longest):
    return [(len(word), *rest) for word, *rest in true_margins(acceptor, language, longest)]


def network_of(acceptor):
    reading = Conventions(acceptor.alphabet, acceptor.rule, acceptor.bos, acceptor.foreign, ())
    return Network(acceptor.transformer, reading)


def graph_of(acceptor, language, longest):
    is_stepwise = not isinstance(acceptor.rule, Verdict)
    scope = Scope(acceptor.alphabet.symbols, None, range(longest + 1))
    shortest = int(acceptor.bos is None and acceptor.foreign.closing is None)
    return WordGraph(states_of(language, is_stepwise), scope, is_stepwise, shortest)


def enclosed_margins(acceptor, language, longest, tags=None, guide=Heuristics):
    """By length, the least margin that enclosures alone allow."""
    network, bounds = network_of(acceptor), {}
    enclosure = Enclosure(network, chooser := guide(network))
    graph = graph_of(acceptor, language, longest)
    for length, nodes in by_place(graph, network.reading, tags or Tags()):
        bounds[length] = np.inf
        for _, margins in enclosure.advance(nodes):
            bounds[length] = min(bounds[length], margins.min())
            chooser.work(0)
    return bounds


def model_of(acceptor):
    return Model(replace(acceptor, transformer=map_arrays(acceptor.transformer, np.float32)))
