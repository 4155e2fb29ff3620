"""Pages from the templates beside this file, in a file of their own or in Jupyter."""

from __future__ import annotations

from html import escape

import jinja2

from tallyformer.pages.plots import FAILURE_COLOUR


def render(template: str, **values: object) -> str:
    """Return the page. Every value is escaped, so users' text stays text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tallyformer.pages"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    # As globals, the values reach the macros too.
    environment.globals.update(values, failure_colour=FAILURE_COLOUR)
    return environment.get_template(template).render()


def framed(page: str) -> str:
    """Return a page in a frame of its own, so that its styles stay out of the notebook."""
    allowed = "allow-scripts allow-downloads"
    style = "width: 100%; height: 900px; border: 0"
    return f'<iframe sandbox="{allowed}" style="{style}" srcdoc="{escape(page)}"></iframe>'
