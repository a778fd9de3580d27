"""What the commands return: the fields of `--format json`, as attributes."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from layersim._core import Report, write_atomically

if TYPE_CHECKING:
    import pandas

_ROWS_IN_REPR = 25
_NOTEBOOK_HEIGHT_PIXELS = 900


class Result(Mapping[str, Any]):
    """The report of a command. Printing it gives the terminal's table, and a notebook shows the HTML page."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._fields: dict[str, Any] = {"notes": report.notes}

    def __getitem__(self, key: str) -> Any:
        if key not in self._fields:  # Sections are converted lazily, so reading `total` converts no table.
            self._fields[key] = self._report.convert_member(key)
        return self._fields[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._keys:
            raise AttributeError(key if key.startswith("_") else f"no field {key!r}; the fields are {', '.join(self)}")
        return self[key]

    @cached_property
    def _keys(self) -> list[str]:
        return [*self._report.keys, "notes"]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __dir__(self) -> list[str]:
        return [*self, *super().__dir__()]

    def to_pandas(self) -> pandas.DataFrame:
        """The table that `--format csv` prints. Any other table has a `to_pandas` of its own."""
        return self._report.convert_main_table().to_pandas()

    def to_json(self) -> str:
        return self._report.render_json()

    def to_csv(self) -> str:
        return self._report.render_csv()

    def to_html(self) -> str:
        """A self-contained HTML page."""
        return self._report.render_html()

    def save_html(self, path: str | PathLike[str]) -> None:
        write_atomically(path, self.to_html())

    def to_text(self, max_rows: int = 0) -> str:
        """The terminal's view and the notes. Tables longer than `max_rows` are shortened, unless it is 0."""
        return self._report.render_text(max_rows) + "".join(f"note: {note}\n" for note in self._report.notes)

    def __repr__(self) -> str:
        return self.to_text(_ROWS_IN_REPR)

    def _repr_html_(self) -> str:
        # The iframe isolates the page's styles and scripts from the notebook's.
        style = f"width: 100%; height: {_NOTEBOOK_HEIGHT_PIXELS}px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.to_html())}"></iframe>'
