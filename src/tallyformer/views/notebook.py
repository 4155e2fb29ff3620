"""How pages appear in Jupyter."""

from __future__ import annotations

from html import escape


def framed(page: str) -> str:
    """A page in a frame of its own, so that its styles and script stay out of the notebook."""
    style = "width: 100%; height: 900px; border: 0"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(page)}"></iframe>'
