"""A network that runs in PyTorch: a user's module, or a folder that `transformers` loads."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from tallyformer.core.errors import TallyformerError, Unsupported
from tallyformer.core.words import Ids
from tallyformer.formats.importers.checkpoint import Checkpoint, classifies_tokens
from tallyformer.formats.importers.config import in_version_4
from tallyformer.formats.importers.conventions import NOTHING_AT_FIRST, Conventions
from tallyformer.trained.subjects import OfNetwork
from tallyformer.trained.torch_import import in_eval_mode
from tallyformer.transformer import dense
from tallyformer.transformer.weights import Array, Verdict

_PLACES = 4096  # read at once: enough to hide the cost of a call, and little memory
_LOGITS = 1 << 25  # held at once


class OfModule(OfNetwork):
    """This asks a module that maps ids [batch, places] to logits, or to what has `logits`."""

    classes: list[str] | None = None
    """The names of a classifier's outputs."""
    picks_its_place = False
    """Whether it gives one row of logits for a word, and does not say from which place."""

    def __init__(
        self, module: Callable[..., Any], conventions: Conventions, size: int, device: str | None
    ) -> None:
        super().__init__(conventions)
        self.module, self.size, self.device = module, size, device_of(module, device)
        self.places = min(_PLACES, _LOGITS // size)

    def logits(self, tokens: Ids) -> Array:
        rule, logits = self.conventions.rule, logits_of(self.module, tokens, self.device)
        if logits.ndim == 3 and logits.shape[:2] == tokens.shape:
            return _with_zero_class(logits)
        is_last_only = logits.ndim == 3 and logits.shape[1] == 1
        if not isinstance(rule, Verdict):
            if not is_last_only:
                raise _misshapen(tokens, logits)
            return self._at_every_place(tokens)
        if is_last_only:
            if rule.place == 0:
                raise TallyformerError(NOTHING_AT_FIRST)
            return logits
        if logits.ndim == 3:
            raise _misshapen(tokens, logits)
        return _with_zero_class(logits.reshape(len(tokens), 1, -1))

    def _at_every_place(self, tokens: Ids) -> Array:
        """Return all the logits of a module that gives the last place's alone.

        nanoGPT gives them all if it has targets. Any other module is asked about each prefix.
        """
        forward = getattr(self.module, "forward", self.module)
        if "targets" in inspect.signature(forward).parameters:
            logits = logits_of(self.module, tokens, self.device, with_targets=True)
            if logits.shape[:2] == tokens.shape:
                return logits
        prefixes = (tokens[:, : end + 1] for end in range(tokens.shape[1]))
        return np.concatenate([logits_of(self.module, x, self.device) for x in prefixes], axis=1)

    def layers(self, tokens: Ids) -> list[Array]:
        """Return what the module's first list of layers is handed, and what each of them gives."""
        parts = self.module.modules() if isinstance(self.module, torch.nn.Module) else ()
        blocks = next((part for part in parts if isinstance(part, torch.nn.ModuleList)), None)
        seen: list[Any] = []
        with ExitStack() as hooks:
            for block in blocks or ():
                hook = block.register_forward_hook(lambda _, x, y: seen.append((x, y)))
                hooks.enter_context(hook)
            logits_of(self.module, tokens, self.device)
        streams = [seen[0][0], *(output for _, output in seen)] if seen else []
        layers = [each[0] if isinstance(each, tuple) and each else each for each in streams]
        if not layers or any(getattr(x, "shape", ())[:2] != tokens.shape for x in layers):
            raise TallyformerError(
                "a probe reads the layers in a module's first torch.nn.ModuleList, as "
                "[batch, places, width], and this model has no such layers"
            )
        return list(map(as_array, layers))


def _with_zero_class(logits: Array) -> Array:
    """Return the logits, with a class of logit 0 before a classifier's only one."""
    return np.pad(logits, ((0, 0), (0, 0), (1, 0))) if logits.shape[2] == 1 else logits


def logits_of(
    module: Callable[..., Any], tokens: Ids, device: torch.device, *, with_targets: bool = False
) -> Array:
    ids = torch.as_tensor(tokens, dtype=torch.long, device=device)
    try:
        with in_eval_mode(module), _unpadded(module), torch.inference_mode():
            output = module(ids, targets=torch.zeros_like(ids)) if with_targets else module(ids)
    except (IndexError, RuntimeError, AssertionError) as error:  # as from too few positions
        failed = f"the model failed on ids of shape {list(tokens.shape)}"
        guess = "perhaps because they are past its positions or its tokens"
        raise refusal(f"{failed}, {guess}", error) from error
    output = output["logits"] if isinstance(output, dict) and "logits" in output else output
    output = getattr(output, "logits", output[0] if isinstance(output, tuple) else output)
    if not isinstance(output, torch.Tensor | np.ndarray):
        raise TallyformerError(f"the model must give logits, but gave a {type(output).__name__}")
    logits = as_array(torch.as_tensor(output))
    if not 1 <= logits.ndim <= 3 or len(logits) != len(tokens):
        raise _misshapen(tokens, logits)
    dense.require_numbers(logits)
    return logits


@contextmanager
def _unpadded(module: object) -> Iterator[None]:
    """Set a padding token, without which a classifier of `transformers` refuses a batch."""
    config: Any = getattr(module, "config", None)
    lacks_padding = getattr(config, "pad_token_id", 0) is None
    try:
        if lacks_padding:
            config.pad_token_id = -1
        yield
    finally:
        if lacks_padding:
            config.pad_token_id = None


def as_array(tensor: torch.Tensor) -> Array:
    """Return a tensor's values, in float32 unless they are in float64."""
    array: Array = (tensor if tensor.dtype == torch.float64 else tensor.float()).cpu().numpy()
    return array


def _misshapen(tokens: Ids, logits: Array) -> TallyformerError:
    return TallyformerError(
        f"for ids of shape {list(tokens.shape)} the model gave logits of shape "
        f"{list(logits.shape)}; expected [batch, places, tokens], or [batch, classes]"
    )


def device_of(module: object, device: str | None) -> torch.device:
    if device is None and isinstance(module, torch.nn.Module):
        return next((weight.device for weight in module.parameters()), torch.device("cpu"))
    try:
        return torch.zeros(1, device=device).cpu().to(device).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise refusal(f"PyTorch cannot use the device {device}", error) from None


def dtype_of(name: object) -> torch.dtype:
    dtype = name if isinstance(name, torch.dtype) else getattr(torch, str(name), None)
    if dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
        raise TallyformerError(f"the dtype is float16, bfloat16, float32 or float64, not {name}")
    assert isinstance(dtype, torch.dtype)
    return dtype


def moved(module: Any, device: str | None, dtype: object) -> Any:
    """Return a copy on this device and in this dtype, so that the user's own stays as it is."""
    if not isinstance(module, torch.nn.Module) or (device is None and dtype is None):
        return module
    cast = None if dtype is None else dtype_of(dtype)
    return _placed(copy.deepcopy(module), device_of(module, device), cast)


def _placed(module: torch.nn.Module, device: torch.device, dtype: torch.dtype | None) -> Any:
    try:
        return module.to(device, dtype)
    except TypeError as error:  # as for float64 on Apple's GPUs
        raise refusal(f"PyTorch cannot hold the model on {device}", error) from None


def pretrained(
    checkpoint: Checkpoint, device: str | None, dtype: object, kind: str = "CausalLM"
) -> torch.nn.Module:
    """Load the folder, in float32 unless told otherwise. Every weight must come from it."""
    import transformers

    target = device_of(None, device or "cpu")
    kind = "SequenceClassification" if checkpoint.classes else kind
    kind = "TokenClassification" if classifies_tokens(checkpoint.config) else kind
    loader, dtype = getattr(transformers, f"AutoModelFor{kind}"), dtype_of(dtype or "float32")
    # In `transformers` 4.57, GPT-2's faster attention ignores how scores are scaled.
    eager = {"attn_implementation": "eager"} if checkpoint.config["model_type"] == "gpt2" else {}
    with calling_transformers(f"{checkpoint.folder}: transformers cannot load it"):
        module, report = loader.from_pretrained(
            checkpoint.folder,
            config=_config(transformers, checkpoint),
            dtype=dtype,
            local_files_only=True,
            trust_remote_code=False,
            use_safetensors=True,
            output_loading_info=True,
            **eager,
        )
    if report["missing_keys"]:
        raise TallyformerError(
            f"{checkpoint.folder}: it lacks the weight {min(report['missing_keys'])}, so it is "
            "neither a causal language model nor a classifier"
        )
    module.config.use_cache = False
    on_device: torch.nn.Module = _placed(module, target, None)
    return on_device


def _config(transformers: Any, checkpoint: Checkpoint) -> Any:
    """Return the folder's settings. Version 4 would ignore those of RoPE that version 5 wrote."""
    settings = checkpoint.config
    if int(transformers.__version__.partition(".")[0]) < 5:
        try:
            settings = settings | in_version_4(settings)
        except Unsupported as error:
            raise TallyformerError(f"{checkpoint.folder}: {error}; upgrade it") from None
    if settings == checkpoint.config:
        return None  # so that `transformers` reads them as it does for any user
    return transformers.CONFIG_MAPPING[settings["model_type"]].from_dict(settings)


def refusal(what: str, error: Exception) -> TallyformerError:
    """Return an error that says what failed, with the first line of another library's cause."""
    cause = str(error).strip().partition("\n")[0][:300]
    return TallyformerError(f"{what}: {cause}")


@contextmanager
def calling_transformers(what_fails: str) -> Iterator[None]:
    """Keep `transformers` quiet in this block, and turn its many kinds of error into ours."""
    from transformers import logging

    verbosity, has_bar = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except TallyformerError:
        raise
    except Exception as error:
        raise refusal(what_fails, error) from None
    finally:
        logging.set_verbosity(verbosity)
        if has_bar:
            logging.enable_progress_bar()
