"""The vocabulary of a checkpoint that comes with a tokenizer."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tallyformer.core.errors import TallyformerError, require_extra
from tallyformer.core.files import read_text
from tallyformer.core.manifest import damage_in, read_json
from tallyformer.core.words import quote
from tallyformer.formats.importers.conventions import Vocabulary

_USUAL_NAMES = {"bos": "<s>", "sep": "<sep>", "eos": "</s>", "unk": "<unk>"}


@dataclass(frozen=True)
class _Tokenized(Vocabulary):
    """Each symbol is one token, whatever the tokenizer would merge it with in a text."""

    tokenizer: Any = field(repr=False)
    unknown: int | None

    def has(self, name: str) -> bool:
        pieces = self._pieces(name)
        is_special = pieces in ([self.unknown], [self.separator])
        return (name in self.ids or len(pieces) == 1) and not is_special

    def token(self, name: str) -> int:
        pieces = self._pieces(name)
        if len(pieces) == 1 and pieces != [self.unknown]:
            return pieces[0]
        if name not in self.ids and len(pieces) > 1:
            spelled = " ".join(quote(self.tokenizer.id_to_token(piece)) for piece in pieces[:8])
            raise TallyformerError(
                f"the tokenizer splits the symbol {quote(name[:40])} into {len(pieces)} tokens, "
                f"{spelled}; each symbol must be one token"
            )
        return super().token(name)

    def _pieces(self, name: str) -> list[int]:
        try:
            return list(self.tokenizer.encode(name, add_special_tokens=False).ids)
        except Exception:  # all that `tokenizers` raises, for a word that it has no token for
            return []


def vocabulary_of(
    folder: Path, config: dict[str, Any], *, is_classifier: bool
) -> Vocabulary | None:
    """Read the vocabulary of the folder's tokenizer, if it has one.

    A classifier reads just what its tokenizer puts around a text. Others need a start token.
    """
    path = folder / "tokenizer.json"
    if not path.is_file():
        return None
    require_extra("torch", "tokenizers")
    from tokenizers import Tokenizer

    text = read_text(path)
    try:
        tokenizer = Tokenizer.from_str(text)
    except Exception as error:  # `tokenizers` has no class of its own for this
        raise TallyformerError(f"{path}: damaged: {error}") from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    ids: dict[str, int] = tokenizer.get_vocab()
    if isinstance(size := config.get("vocab_size"), int) and max(ids.values(), default=0) >= size:
        raise TallyformerError(
            f"{path} has {max(ids.values()) + 1:,} tokens, but the model has {size:,}"
        )
    special = {k for k, token in tokenizer.get_added_tokens_decoder().items() if token.special}
    roles = _roles(folder, config, ids, special)
    start, separator = roles["bos"], roles["sep"]
    before, after = _template(tokenizer, path)
    if is_classifier:
        start, separator = before, after
    elif before is not None:
        start = before
    return _Tokenized(
        ids,
        start,
        separator,
        roles["eos"],
        tokenizer,
        roles["unk"],
        tokenizer_adds_start=before is not None,
    )


def _roles(
    folder: Path, config: dict[str, Any], ids: dict[str, int], special: set[int]
) -> dict[str, int | None]:
    """Find each role's token: by the tokenizer's settings, its usual name, or the model's."""
    named: dict[str, str] = {}
    for file in (folder / "special_tokens_map.json", folder / "tokenizer_config.json"):
        with damage_in(file):
            settings = read_json(file) if file.is_file() else {}
            for role in _USUAL_NAMES:
                if token := settings.get(f"{role}_token"):
                    named[role] = token if isinstance(token, str) else str(token["content"])
    roles = {}
    for role, usual in _USUAL_NAMES.items():
        stated = config.get(f"{role}_token_id")  # which may be a default that nobody meant
        by_config = stated if isinstance(stated, int) and stated in special else None
        roles[role] = ids.get(named.get(role, usual), by_config)
    return roles


def _template(tokenizer: Any, path: Path) -> tuple[int | None, int | None]:
    """Return the tokens that the tokenizer puts before and after a text."""
    text = tokenizer.encode("", add_special_tokens=False)
    text.pad(1, pad_id=tokenizer.get_vocab_size())  # a stand-in that no real token equals
    wrapped: list[int] = tokenizer.post_process(text).ids
    middle = wrapped.index(tokenizer.get_vocab_size())
    before, after = wrapped[:middle], wrapped[middle + 1 :]
    if len(before) > 1 or len(after) > 1:
        raise TallyformerError(f"{path} puts several tokens on one side of a text; give --tokens")
    return next(iter(before), None), next(iter(after), None)
