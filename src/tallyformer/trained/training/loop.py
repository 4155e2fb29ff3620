"""The training loop: plain PyTorch, on a stock model of `transformers`.

It goes in *rounds*. Each draws new hard words, and tests the model on them before it learns from
them. So every score is of words that were held out, as far as the language has that many.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from tallyformer.core.errors import TallyformerError
from tallyformer.core.words import Ids
from tallyformer.formats.folder.trained import Settings, config
from tallyformer.formats.importers.checkpoint import Checkpoint
from tallyformer.trained.audit.scores import Outcomes
from tallyformer.trained.comparison import Comparison
from tallyformer.trained.torch_modules import pretrained
from tallyformer.trained.training.lessons import Lesson, lesson
from tallyformer.transformer.weights import Array

_BATCH = 32  # words; on a CPU, more steps of few words learn sooner than fewer of many
_ROUND = 128  # steps, which is enough words for a rare error to show in the test
_WARM_UP = 50  # steps, in which Adam's estimates of the gradients' sizes settle
_MARGIN = 2.0  # in the logits; a model that is only just right is wrong on some word nearby
_REPEATS = 8  # times that a word comes in its round if the model was wrong or unsure of it
_BUILDING = threading.Lock()  # `transformers` sets PyTorch's default dtype while it builds a model


class _OwnGenerator(TorchFunctionMode):
    """In this thread, first weights are drawn from a generator that no other thread can move."""

    def __init__(self, seed: int) -> None:
        self.generator = torch.Generator().manual_seed(seed)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.__name__.endswith(("normal_", "uniform_")):
            kwargs = {**kwargs, "generator": self.generator}
        return func(*args, **kwargs)


def new_model(settings: Settings) -> Any:
    """Return an untrained model, whose weights depend on the seed alone."""
    own = transformers.AutoConfig.for_model(
        **config(settings), use_cache=False, initializer_range=settings.width**-0.5
    )
    with _BUILDING, _OwnGenerator(settings.seed):
        model = transformers.AutoModelForCausalLM.from_config(own, dtype=torch.float32)
    if settings.positions == "none":
        model.transformer.wpe.weight.requires_grad_(False).zero_()
    return model


def old_model(start: Checkpoint, settings: Settings) -> Any:
    """Return the model in a folder. If it has no positions, training will give it none."""
    model: Any = pretrained(start, "cpu", None)
    if settings.positions == "none":
        model.transformer.wpe.weight.requires_grad_(False)
    return model


def tested(judge: Comparison, count: int) -> tuple[list[Ids], Outcomes, Array]:
    """Return up to so many new words, how the model did on them, and its margins."""
    if not (words := judge.words.draw(count).words):
        raise judge.nothing_to_ask(judge.words.lengths)
    faults, margins = judge.judged(words)
    lengths = np.array([len(word) for word in words])
    return words, Outcomes(lengths, judge.words.are_members(words), faults >= 0), margins


def fit(
    model: Any, settings: Settings, judge: Comparison, report: Callable[[int, Outcomes], object]
) -> tuple[int, Outcomes]:
    """Train until a round's words are all clearly right. Return the steps and the last test."""
    optimiser = torch.optim.AdamW(model.parameters(), settings.learning_rate, fused=True)
    rng, step = judge.words.rng, 0
    while True:
        words, outcomes, margins = tested(judge, _BATCH * _ROUND)
        report(step, outcomes)
        is_weak = outcomes.is_wrong | (margins < _MARGIN)
        if step == settings.steps or not is_weak.any():
            return step, outcomes
        batches = _batches(words, np.where(is_weak, _REPEATS, 1), rng)
        for batch in islice(batches, settings.steps - step):
            step += 1
            due = lesson(settings, judge.language, batch)
            optimiser.zero_grad()
            _loss(model, settings, due, rng).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            rate = min(step / _WARM_UP, 1, 2 * (1 - step / (settings.steps + 1)))
            optimiser.param_groups[0]["lr"] = rate * settings.learning_rate
            optimiser.step()
        _loss(model, settings, due, np.random.default_rng(0))  # in case the last step ruined it


def _batches(words: Sequence[Ids], shares: Any, rng: np.random.Generator) -> Iterator[list[Ids]]:
    """Give a round's batches. Each has words of about one length, so that little is padding."""
    chosen = rng.choice(len(words), _ROUND * _BATCH, p=shares / shares.sum())
    by_length = sorted((words[k] for k in chosen), key=len)
    return (by_length[k * _BATCH : (k + 1) * _BATCH] for k in rng.permutation(_ROUND))


def _loss(model: Any, settings: Settings, due: Lesson, rng: np.random.Generator) -> torch.Tensor:
    """Return the mean loss. Learned positions start at random offsets, so that all are trained."""
    tokens, wanted, weights, taken, is_member = (torch.as_tensor(x).to(model.device) for x in due)
    count, places = tokens.shape
    room = settings.longest + 1 - places if settings.positions == "learned" else 0
    positions = rng.integers(room + 1, size=(count, 1)) + np.arange(places)
    logits = model(tokens.long(), position_ids=torch.as_tensor(positions).to(model.device)).logits
    if settings.readout == "sets":
        losses = functional.binary_cross_entropy_with_logits(
            logits, wanted.float(), reduction="none"
        )
    else:
        losses = -logits.log_softmax(dim=2) * wanted
    loss: torch.Tensor = (losses.sum(dim=2) * weights).sum() / weights.sum().clamp(min=1)
    if (has_verdict := taken.any(dim=2).any(dim=1)).any():  # it accepts if it allows every step
        least = logits.masked_fill(~taken, torch.inf).amin(dim=(1, 2))[has_verdict]
        verdicts = is_member[has_verdict].float()
        loss = loss + functional.binary_cross_entropy_with_logits(least, verdicts)
    if not loss.isfinite():
        raise TallyformerError("the loss is not finite, so training stopped; lower --learning-rate")
    return loss
