"""What every search, proof and test gives back."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from html import escape
from typing import TYPE_CHECKING

from tallyformer.core.cells import csv_text
from tallyformer.core.errors import TallyformerError, require_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tallyformer.pages.plots import Plot

FAILED, UNKNOWN = 1, 3  # exit statuses; 2 is for bad input, as in click
_EXIT_STATUS = {
    "counterexample": FAILED,
    "inexpressible": FAILED,
    "differs": FAILED,
    "unknown": UNKNOWN,
    "improved": UNKNOWN,
}


class Result(ABC):
    """A result is true unless its `status` says that the claim failed, or that it is unknown.

    `headline` is the first line that its command prints, `report` gives the next ones, and `print`
    shows both. `as_json` gives what ``--json`` prints. It shows in Jupyter, and it pickles.
    """

    if TYPE_CHECKING:  # a subclass may have this as a field or as a property

        @property
        def status(self) -> str: ...

    @property
    def exit_status(self) -> int:
        """Return 0 for success, 1 if the claim failed, and 3 if that is not known."""
        return _EXIT_STATUS.get(self.status, 0)

    def __bool__(self) -> bool:
        return not self.exit_status

    @property
    def headline(self) -> str:
        """Return the status, with the failing word if there is one."""
        return self.status

    def __str__(self) -> str:
        return f"{self.headline}\n{self.report()}\n\n{self.listing() or ''}".rstrip()

    def __repr__(self) -> str:
        return str(self)

    @abstractmethod
    def report(self) -> str:
        """Return the text that follows the first line, without any program."""

    @abstractmethod
    def as_json(self) -> dict[str, object]:
        """Return the result as plain data."""

    def listing(self) -> str | None:
        """Return the text of the program that was found, if there is one."""
        return None

    def html(self) -> str | None:
        """Return a page that needs no other file and no network, if the result has one."""
        return None

    def _page(self, template: str, **values: object) -> str:
        """Return the page of a template, in which this is ``result``."""
        from tallyformer.pages.rendering import render

        return render(template, result=self, as_csv=csv_text, **values)

    def main_plot(self) -> Plot:
        """Return the description of the page's main plot, which `plot` and `csv` use."""
        raise TallyformerError(f"a result of the type {type(self).__name__} has no plot")

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the page's main plot with matplotlib.

        Args:
            ax: The axes to draw on. By default they are those of a new figure.

        Returns:
            The axes.

        Raises:
            TallyformerError: The result has no plot, or the `plot` extra is not installed.
        """
        if isinstance(ax, str | os.PathLike):
            raise TallyformerError("`plot` takes axes; for a file, use plot().figure.savefig(path)")
        require_extra("plot", "matplotlib")
        from tallyformer.pages.figures import draw

        plot = self.main_plot()
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained").add_subplot()
        draw(plot, ax)
        return ax

    def csv(self) -> str:
        """Return the numbers behind the main plot, as the text of a CSV file."""
        return csv_text(self.main_plot().rows)

    def _repr_html_(self) -> str:
        from tallyformer.pages.rendering import framed

        if page := self.html():
            return framed(page)
        return f"<pre>{escape(str(self))}</pre>"
