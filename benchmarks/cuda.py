"""Try every way that PyTorch has of running a model on a GPU, on words at their thresholds.

Run from the checkout: python -m benchmarks.cuda [--device cpu] [--longest N]

Each row says to what length the proof covers a setting, and the least length tried at which an
answer was wrong. The exit status is 1 if a wrong answer lies within a proved length.
"""

import argparse
import contextlib
import itertools
import sys
import tempfile
from dataclasses import dataclass

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForCausalLM
from transformers.utils import logging

import tallyformer

PROGRAMS = {
    "dyck1": tallyformer.examples.text("dyck1"),
    "3a + 5 > 2b": 'alphabet "a" "b"\nx = 3*#["a"] + 5 > 2*#["b"]',
    "positions": 'alphabet "a" "b"\nx = prev("a", 3) <-> mod(7, 3)',
}
# The share of the first symbol that brings a word to the program's threshold.
SHARES = {"dyck1": 1 / 2, "3a + 5 > 2b": 2 / 5, "positions": 1 / 2}
KERNELS = {
    "eager": None,
    "math": SDPBackend.MATH,
    "flash": SDPBackend.FLASH_ATTENTION,
    "efficient": SDPBackend.EFFICIENT_ATTENTION,
    "cudnn": SDPBackend.CUDNN_ATTENTION,
}
DECODED = 8  # the last places of a word, which cached decoding reads one at a time


@dataclass(frozen=True)
class Setting:
    kernel: str
    dtype: str
    shortcut: str  # by which PyTorch trades precision for speed
    cached: bool

    def __str__(self):
        return f"{self.kernel:10}{self.dtype:9}{self.shortcut:18}{'cached' if self.cached else ''}"

    def proved(self, model):
        """The length that the proof gives, if the kernel keeps to its assumptions."""
        return model.guarantee.lengths(self.dtype).any_order if self.shortcut == "none" else None


def settings():
    arithmetics = [
        ("float32", "none"),
        ("float32", "TF32"),
        ("float32", "autocast bfloat16"),
        ("float32", "autocast float16"),
        ("bfloat16", "none"),
        ("bfloat16", "reduced sums"),
        ("float64", "none"),
    ]
    for kernel, arithmetic, cached in itertools.product(KERNELS, arithmetics, (False, True)):
        yield Setting(kernel, *arithmetic, cached)


@contextlib.contextmanager
def applied(setting, device):
    matmul = torch.backends.cuda.matmul
    with contextlib.ExitStack() as stack:
        for flag, value in {
            "allow_tf32": setting.shortcut == "TF32",
            "allow_bf16_reduced_precision_reduction": setting.shortcut == "reduced sums",
        }.items():
            stack.callback(setattr, matmul, flag, getattr(matmul, flag))
            setattr(matmul, flag, value)
        if setting.shortcut.startswith("autocast"):
            narrow = getattr(torch, setting.shortcut.removeprefix("autocast "))
            stack.enter_context(torch.autocast(device, narrow))
        if KERNELS[setting.kernel] is not None:
            stack.enter_context(sdpa_kernel(KERNELS[setting.kernel]))
        stack.enter_context(torch.no_grad())
        yield


def threshold_words(name, symbols, length):
    """Two blocks, whose sums grow large and then cancel, and an even mixture; each nearly tied."""
    first, second = symbols
    share = SHARES[name]
    for firsts in range(int(length * share) - 1, int(length * share) + 2):
        yield [first] * firsts + [second] * (length - firsts)
    yield [first if (k * share) % 1 < share else second for k in range(length)]


def cases(name, model, longest):
    """By length: token ids, and the token that should be on top after each prefix."""
    program, rule = model.program, model.acceptor.rule
    proved = model.guarantee.float32.any_order
    lengths = {n for n in (16, 64, 256, 1024, 4096, 16384, proved, longest) if n <= longest}
    for length in sorted(lengths):
        words = list(threshold_words(name, model.alphabet.symbols, length))
        deciding = list(program.definitions)[-1]
        truths = torch.tensor([program.evaluate(word)[deciding] for word in words])
        assert truths.any() and not truths.all(), "the words miss the threshold"
        ids = torch.tensor([model.tokens(word) for word in words])
        yield length, ids, torch.where(truths, rule.accept, rule.reject)


def answers(llama, ids, cached):
    """The top token after each symbol, or −1 where a logit is not finite."""
    if cached:
        output = llama(ids[:, :-DECODED], use_cache=True)
        parts = [output.logits]
        for column in ids[:, -DECODED:].T:
            output = llama(column[:, None], past_key_values=output.past_key_values, use_cache=True)
            parts.append(output.logits)
        logits = torch.cat(parts, dim=1)
    else:
        logits = llama(ids, use_cache=False).logits
    return torch.where(logits.isfinite().all(-1), logits.argmax(-1), -1)[:, 1:].cpu()


def first_failure(llama, setting, trials, device):
    """The least length with a wrong answer, if any, and in words what happened."""
    reached = 0
    for length, ids, expected in trials:
        try:
            with applied(setting, device):
                found = [answers(llama, row[None].to(device), setting.cached) for row in ids]
        except torch.OutOfMemoryError:
            return None, f"right to {reached:,}, then out of memory"
        except RuntimeError as error:
            if not any(each in str(error) for each in ("No available kernel", "No viable backend")):
                raise
            return None, f"right to {reached:,}, then no kernel" if reached else "no such kernel"
        if not torch.equal(torch.cat(found), expected):
            return length, f"wrong at {length:,}"
        reached = length
    return None, f"right to {reached:,}"


def report(name, device, longest):
    """Print a row for each setting, and count those that contradict the proof."""
    model = tallyformer.compile(tallyformer.parse(PROGRAMS[name]))
    trials, refuted, loaded = list(cases(name, model, longest)), 0, {}
    with tempfile.TemporaryDirectory() as scratch:
        model.save(f"{scratch}/m")
        for setting in settings():
            key = setting.dtype, "eager" if setting.kernel == "eager" else "sdpa"
            if key not in loaded:
                loaded[key] = AutoModelForCausalLM.from_pretrained(
                    f"{scratch}/m", dtype=key[0], attn_implementation=key[1]
                ).to(device)
            failure, outcome = first_failure(loaded[key], setting, trials, device)
            proved = setting.proved(model)
            refuted += failure is not None and proved is not None and failure <= proved
            covered = "not covered" if proved is None else f"proved to {proved:,}"
            print(f"{name:13}{setting!s:45}{covered:23}{outcome}", flush=True)
    return refuted


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--longest", type=int, default=16384, help="at least 16")
    parser.add_argument("--program", choices=list(PROGRAMS), action="append")
    options = parser.parse_args(arguments)
    if options.device == "cuda" and not torch.cuda.is_available():
        print("skipped: PyTorch finds no GPU; --device cpu tries the same steps without one")
        return 0
    logging.disable_progress_bar()
    on_gpu = options.device == "cuda"
    hardware = torch.cuda.get_device_name() if on_gpu else "CPU (TF32 and reduced sums do nothing)"
    print(f"{hardware}, PyTorch {torch.__version__}")
    names = options.program or PROGRAMS
    refuted = sum(report(name, options.device, options.longest) for name in names)
    print(f"{refuted} settings were wrong within a proved length")
    return int(refuted > 0)


if __name__ == "__main__":
    sys.exit(main())
