"""From a model to its `Parameters`, and from those to a folder of the same shape."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers

from tallyformer.core.errors import TallyformerError
from tallyformer.core.files import StrPath
from tallyformer.core.manifest import FORMAT_VERSION, has_manifest, write_json
from tallyformer.formats.folder import card, storage
from tallyformer.formats.folder.trained import stock_shape
from tallyformer.formats.importers.checkpoint import Checkpoint, transformer_of
from tallyformer.formats.importers.config import (
    READING_KEY,
    REPAIR_KEY,
    architecture_of,
    settings_of,
)
from tallyformer.formats.importers.conventions import Options
from tallyformer.formats.tensors import Tensors, write_tensors
from tallyformer.model import Model
from tallyformer.runtime.batched import Batched
from tallyformer.trained.repair.parameters import Numbering, Parameters
from tallyformer.trained.sources import Source
from tallyformer.trained.subjects import OfWeights, config_of
from tallyformer.transformer.weights import (
    Acceptor,
    Array,
    Labels,
    Threshold,
    Transformer,
    Verdict,
    map_arrays,
    named_weights,
)

_OUTPUT_LAYERS = ("lm_head.weight", "embed_out.weight")
_BESIDE = ("*token*", "vocab.*", "merges.txt", "generation_config.json", "chat_template.*")


class Stored(NamedTuple):
    """A model's weights, and how to write others in their place."""

    parameters: Parameters
    write: Callable[[Parameters, StrPath, str, bool], None]
    """It takes the parameters, the folder, the report for the card, and ``force``."""


def stored(source: Source, subject: OfWeights) -> Stored:
    """Return the model's weights, or refuse if no stock folder can hold it."""
    model, options = source.model, source.options
    if isinstance(model, str | os.PathLike):
        if not has_manifest(Path(model)) or options.given:
            found = Checkpoint(Path(model))
            tensors = found.tensors().unread
            return _in_folder(found.config, tensors, found.classes, options, found.folder)
        model = Model(storage.load(model, options)[0])
    if isinstance(model, Model) and model.acceptor.foreign is None:
        return _as_ours(model.acceptor)
    config = config_of(model)
    if reading := getattr(model, READING_KEY, None) or config.get(READING_KEY):
        return _as_ours(storage.acceptor_of(reading, subject.model))
    if isinstance(model, transformers.PreTrainedModel):
        tensors = {name: x.detach().cpu().float().numpy() for name, x in model.named_parameters()}
        classes = getattr(subject.original, "classes", None)
        return _in_folder(config, tensors, classes, options, None)
    return _as_stock(subject, options if options.tokens else _options_of(subject))


def _as_ours(acceptor: Acceptor) -> Stored:
    """Return a compiled model or an imported encoder, which goes back in a folder of our own."""

    def write(parameters: Parameters, folder: StrPath, report: str, force: bool) -> None:
        changed = replace(acceptor, transformer=parameters.model)
        storage.save(changed, None, folder, force=force, kind="a repaired model")

    numbers = map_arrays(acceptor.transformer, numbering := Numbering())
    given = numbering.parameters(numbers, acceptor.transformer.embedding.dtype.type)
    return Stored(replace(given, wraps=True), write)


def _in_folder(
    config: dict[str, Any],
    tensors: dict[str, Any],
    classes: list[str] | None,
    options: Options,
    beside: Path | None,
) -> Stored:
    """Return a model of `transformers`. Our reader arranges the numbers as it would weights."""
    floats = {name: x for name, x in tensors.items() if not isinstance(x, str)}
    if settings_of(config, architecture_of(config)).tied:  # its output layer is no second weight
        floats = {name: x for name, x in floats.items() if name not in _OUTPUT_LAYERS}
    numbering, dtype = Numbering(), np.result_type(*floats.values())
    named = {name: numbering(array) for name, array in floats.items()}
    numbers = transformer_of(config, Tensors(dict(named), "the model"), classes)
    config = config | dict.fromkeys({"dtype"} | config.keys() & {"torch_dtype"}, dtype.name)
    config.pop("_name_or_path", None)
    if options.given:
        earlier = config.get(REPAIR_KEY, {}).get("options", {})
        given = {name: value for name, value in asdict(options).items() if value is not None}
        config[REPAIR_KEY] = {"format_version": FORMAT_VERSION, "options": earlier | given}

    def write(parameters: Parameters, folder: StrPath, report: str, force: bool) -> None:
        weights = {name: parameters.at(each) for name, each in named.items()}
        text = card.of_repaired(report)
        with storage.replacing_model(folder, text, "a repaired model", force=force) as fresh:
            for pattern in _BESIDE if beside else ():
                for file in filter(Path.is_file, beside.glob(pattern)):  # type: ignore[union-attr]
                    shutil.copyfile(file, fresh / file.name)
            write_json(fresh / "config.json", config)
            write_tensors(fresh / "model.safetensors", weights, dtype.name)  # type: ignore[arg-type]

    return Stored(numbering.parameters(numbers, dtype.type), write)


def _as_stock(subject: OfWeights, options: Options) -> Stored:
    """Return any other model as the GPT-2 or Llama that it is, with 0 for parts that it lacks."""
    model, places = subject.model, subject.conventions.foreign.places or 4096
    config = _config_for(model, places)
    with torch.device("meta"):
        settings = transformers.AutoConfig.for_model(**config)
        empty = transformers.AutoModelForCausalLM.from_config(settings)
    zeros = {name: np.zeros(x.shape, np.float32) for name, x in empty.named_parameters()}
    parameters, write = _in_folder(config, zeros, None, options, None)
    own: dict[str, Array] = dict(named_weights(replace(model, positions=())))
    for term in model.positions:
        own["periodic_positions"] = Batched(np.zeros((1, places), np.int32)).position(term)
    if model.unembedding.bias is not None and model.final_norm is not None:  # a stock one has none
        shift = np.linalg.lstsq(model.unembedding.weight, model.unembedding.bias)[0]
        own["final_norm.bias"] = own.get("final_norm.bias", 0) + shift
    for name, numbers in named_weights(parameters.numbers):
        if name in own and own[name].shape == numbers.shape:
            parameters = parameters.having(numbers, own[name])
        else:
            parameters = parameters.fixing(numbers)

    tokens = np.random.default_rng(0).integers(len(model.embedding), size=(8, min(places, 32)))
    ours, theirs = (Batched(tokens.astype(np.int32)).logits(x) for x in (parameters.model, model))
    if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-3):
        raise TallyformerError(
            "no GPT-2 or Llama computes what this model does, so no stock folder can hold its "
            "repair; give a model of `transformers`, or for an encoder the result of `from_torch`"
        )
    return Stored(parameters, write)


def _config_for(model: Transformer, places: int) -> dict[str, Any]:
    """Return the settings of the GPT-2, or with RoPE the Llama, that has this model's sizes."""
    block = model.blocks[0]
    attention, feed = block.attention, block.feed_forward if block.has_feed_forward else None
    hidden = len(feed.up.weight) if feed else 1
    activation = feed.activation.replace("tanh", "new") if feed else "relu"
    epsilon = model.final_norm.epsilon if model.final_norm else 1e-5
    sizes = places, model.width, hidden, len(model.blocks), attention.heads
    shared = stock_shape(attention.rotary is not None, *sizes) | {
        "vocab_size": len(model.embedding),
        "tie_word_embeddings": np.array_equal(model.embedding, model.unembedding.weight),
        "bos_token_id": None,
        "eos_token_id": None,
    }
    if attention.rotary is None:
        return shared | {"activation_function": activation, "layer_norm_epsilon": epsilon}
    return shared | {
        "head_dim": attention.head_dim,
        "hidden_act": activation,
        "rms_norm_eps": epsilon,
        "rope_theta": round(attention.rotary[:2][-1] ** -len(attention.rotary), 3),
    }


def _options_of(subject: OfWeights) -> Options:
    """Return the options with which a folder is read as this model is."""
    reading, model = subject.conventions, subject.model
    roles, rule = {reading.bos: "<s>", reading.foreign.closing: "<sep>"}, reading.rule
    if isinstance(rule, Verdict):
        roles |= {rule.accept: "<accept>", rule.reject: "<reject>"}
    elif isinstance(rule, Labels):
        roles |= dict(zip(rule.tokens, rule.names, strict=True))
    else:
        roles[rule.end] = "</s>"
    roles |= dict(zip(reading.foreign.symbols, reading.alphabet.symbols, strict=True))
    names = [roles.get(token, "<pad>") for token in range(len(model.embedding))]
    options = Options(tokens=names, prepend="" if reading.bos is None else names[reading.bos])
    if isinstance(rule, Verdict):
        closing = "".join(names[token] for token in reading.ending)
        accept, reject = names[rule.accept], names[rule.reject]
        return replace(options, readout="verdict", accept=accept, reject=reject, append=closing)
    if isinstance(rule, Labels):
        return replace(options, readout="labels", labels=[names[k] for k in rule.tokens])
    threshold = rule.probability if isinstance(rule, Threshold) else None
    return replace(options, readout="next" if threshold else "sets", threshold=threshold)
