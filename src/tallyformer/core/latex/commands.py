"""What each LaTeX command stands for. Of several with one meaning, the first is written."""

from __future__ import annotations

import unicodedata


def _table(**commands: str) -> dict[str, str]:
    return {f"\\{name}": meaning for name, meaning in commands.items()}


OPERATORS = {
    **_table(neg="¬", lnot="¬", wedge="∧", land="∧", vee="∨", lor="∨", top="⊤", bot="⊥"),
    **_table(rightarrow="→", to="→", implies="→", Rightarrow="→"),
    **_table(leftrightarrow="↔", iff="↔", Leftrightarrow="↔"),
    **_table(leq="≤", le="≤", leqslant="≤", geq="≥", ge="≥", geqslant="≥", neq="≠", ne="≠"),
    **_table(lt="<", gt=">", equiv="==", coloneqq="=", times="×", cdot="*", ldots="..", dots=".."),
    **_table(exists="∃", forall="∀", lbrack="[", rbrack="]", min="min", max="max"),
    "\\in": "in",
    "\\#": "#",
    "\\%": "%",
}

_GREEK = """alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma
tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
LETTERS = {
    f"\\{name}": unicodedata.lookup(
        f"greek {'small' if name.islower() else 'capital'} letter {name.lower()}".replace("mb", "m")
    )
    for name in _GREEK.split()
} | _table(varphi="ϕ")

ESCAPED = "#$%&_{}"
"""Characters that take a backslash."""

SYMBOLS = {
    **_table(lceil="⌈", rceil="⌉", lfloor="⌊", rfloor="⌋", langle="⟨", rangle="⟩"),
    **LETTERS,
    **{f"\\{character}": character for character in ESCAPED},
}
"""What may follow ``Q_``."""

LAYOUT = {
    f"\\{name}"
    for name in (
        *("left", "right", "quad", "qquad", "displaystyle", "nonumber", "notag", "allowbreak"),
        *("mathbin", "mathrel", "mathop", "limits", *",;:! ()[]"),
        *(size + side for size in ("big", "Big", "bigg", "Bigg") for side in ("", "l", "r")),
    )
}
"""These only move things."""
