"""A transformer in, one formula out."""

from __future__ import annotations

from tallyformer.arithmetic.exp import EXP_FORMULAS
from tallyformer.arithmetic.floats import Floats
from tallyformer.compiler.sources import ModelSource, open_model
from tallyformer.core.errors import TallyformerError
from tallyformer.core.limits import MAX_TRANSLATED_SYMBOLS, MAX_TRANSLATED_WEIGHTS
from tallyformer.firstorder import Document
from tallyformer.precision.floats import Format
from tallyformer.precision.support import supported_acceptor
from tallyformer.transformer.weights import Acceptor
from tallyformer.translator.network import Definitions
from tallyformer.translator.offsets import check_offset, choose_offset, nonzero_weights

_COMMENT = """\
A softmax transformer in log precision, as one formula for words of every length n.
Precision offset: {offset}. Method for exp: {exp}.
With h = floor(log2(max(n, 2))) + {offset} and H = 2^h, the float (-1)^s * m * 2^e is the number
2*((e + H - 1)*H + m) + s, and zero is 0. dyadic(s, m, up, down) is the float nearest to
(-1)^s * m * 2^(up - down). Arithmetic comes first. Then each activation is a function of its
place i and its dimension d. The last line decides."""


def translate(
    model: ModelSource | Acceptor, *, offset: int | None = None, exp: str = "logarithm"
) -> Document:
    """Return the formula of FOC[+,×] that accepts what the model accepts in log precision.

    Args:
        model: A model or its folder, or a program, which is compiled first.
        offset: On n symbols, floats have ``2·(⌊log₂ n⌋ + offset) + 2`` bits, as in
            `tallyformer.precision.accepts`. By default it is the least that fits the model, and one
            that is too small gets a warning.
        exp: How exp is defined: ``logarithm`` or ``taylor``.

    Returns:
        A document of first-order definitions, which can be saved and evaluated.

    Raises:
        TallyformerError: The model is too large, or has a part that cannot be translated.
    """
    acceptor = supported_acceptor(model if isinstance(model, Acceptor) else open_model(model))
    Definitions.require_parts(acceptor.transformer)
    Format.for_length(0, offset=1 if offset is None else offset, exp_method=exp)  # checks both
    if (weights := nonzero_weights(acceptor)) > MAX_TRANSLATED_WEIGHTS:
        raise TallyformerError(
            f"the model has {weights:,} nonzero weights, "
            f"past the limit of {MAX_TRANSLATED_WEIGHTS:,}"
        )
    if len(acceptor.alphabet.symbols) > MAX_TRANSLATED_SYMBOLS:
        raise TallyformerError(
            f"the alphabet is past the limit of {MAX_TRANSLATED_SYMBOLS:,} symbols"
        )
    if offset is None:
        offset = choose_offset(acceptor, exp=exp)
    else:
        check_offset(acceptor, offset, exp)
    floats = Floats(offset)
    exp_formula = EXP_FORMULAS[exp](floats)
    sentence = Definitions(acceptor, floats, exp_formula).sentence()
    return Document.of(
        *(floats.dyadic, floats.subtract, floats.multiply, floats.divide, floats.sqrt, exp_formula),
        sentence,
        alphabet=acceptor.alphabet,
        comment=_COMMENT.format(offset=offset, exp=exp),
    )
