"""An `exact` model as a GGUF file for llama.cpp."""

from __future__ import annotations

from contextlib import closing
from typing import Any

import gguf
import numpy as np

from tallyformer.core.errors import TallyformerError, warn
from tallyformer.core.files import StrPath
from tallyformer.core.guarantee import Guarantee
from tallyformer.core.outputs import new_file
from tallyformer.core.words import SPECIAL_TOKENS
from tallyformer.formats.folder import llama
from tallyformer.transformer.weights import Acceptor

_LONGEST_CONTEXT = 8192  # llama.cpp sizes its cache by it
_UNPROVED_CONTEXT = 4096  # where no length is proved, the file must still state one


class _Checked(np.ndarray[Any, Any]):
    """An array that reports a failed write. NumPy's own `tofile` can lose its end in silence."""

    def tofile(self, file: Any, *_: Any, **__: Any) -> None:  # type: ignore[override,unused-ignore]
        file.write(self.data)


def write_gguf(acceptor: Acceptor, guarantee: Guarantee, path: StrPath, *, force: bool) -> None:
    model = acceptor.transformer
    if acceptor.foreign is not None:
        raise TallyformerError(
            "this model was made elsewhere; llama.cpp's converter reads its folder"
        )
    if not llama.is_llama(acceptor):
        raise TallyformerError("GGUF holds a Llama; compile with the exact construction")
    if model.embedding.dtype != np.float32:
        raise TallyformerError("llama.cpp computes in float32; compile with that dtype")
    block, attention = model.blocks[0], model.blocks[0].attention
    proved = guarantee.float32.any_order  # llama.cpp rounds the weights 1/(i+1) first
    if not proved:
        warn(
            "no length is proved for this model in llama.cpp; the file's context of "
            f"{_UNPROVED_CONTEXT:,} tokens is only a buffer size"
        )
    with new_file(path, force=force) as fresh, closing(gguf.GGUFWriter(fresh, "llama")) as writer:
        writer.add_file_type(gguf.LlamaFileType.ALL_F32)
        writer.add_context_length(
            min(proved + 1, _LONGEST_CONTEXT) if proved else _UNPROVED_CONTEXT
        )
        writer.add_block_count(len(model.blocks))
        writer.add_embedding_length(model.width)
        writer.add_feed_forward_length(len(block.feed_forward.up.weight))
        writer.add_head_count(attention.heads)
        writer.add_head_count_kv(attention.heads)
        writer.add_key_length(attention.head_dim)
        writer.add_value_length(attention.head_dim)
        writer.add_rope_dimension_count(attention.head_dim)
        writer.add_layer_norm_rms_eps(block.norms[0].epsilon)
        if attention.rotary is not None:
            writer.add_rope_freq_base(1.0)
            factors = (1 / attention.rotary).astype(np.float32)
            writer.add_tensor("rope_freqs.weight", factors.view(_Checked))
        _add_tokenizer(writer, acceptor)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, len(model.blocks))
        for name, weight in llama.state_dict(model).items():
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                # A rotary pair is half a head apart in a Llama, and side by side here.
                halves = weight.reshape(attention.heads, 2, -1, model.width)
                weight = halves.swapaxes(1, 2).reshape(weight.shape)
            renamed = names.get_name(name, try_suffixes=[".weight"])
            assert renamed is not None
            writer.add_tensor(renamed, np.ascontiguousarray(weight).view(_Checked))
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add_tokenizer(writer: gguf.GGUFWriter, acceptor: Acceptor) -> None:
    """Add a unigram tokenizer, in which ▁ is a space. Only longer symbols are spaced."""
    alphabet, ids = acceptor.alphabet, acceptor.alphabet.special_ids
    space = "" if alphabet.by_character else "▁"
    tokens = [*(space + symbol for symbol in alphabet.symbols), *SPECIAL_TOKENS]
    tokens += list(llama.vocabulary(acceptor))[len(tokens) :]  # labels
    kinds = [gguf.TokenType.NORMAL] * len(tokens)  # <accept> and <reject> are to be printed
    kinds[ids["<unk>"]] = gguf.TokenType.UNKNOWN
    for token in ("<s>", "</s>", "<pad>"):
        kinds[ids[token]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("t5")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_scores([-1.0] * alphabet.other + [-1000.0] * (len(tokens) - alphabet.other))
    writer.add_add_space_prefix(bool(space))
    writer.add_remove_extra_whitespaces(bool(space))  # this too puts a space first
    writer.add_unk_token_id(ids["<unk>"])
    writer.add_bos_token_id(ids["<s>"])
    writer.add_eos_token_id(ids["</s>"])
    writer.add_pad_token_id(ids["<pad>"])
    writer.add_add_bos_token(True)
    writer.add_add_eos_token(False)
