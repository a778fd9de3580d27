"""The objects and arrays of a result."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas


class Record(dict[str, Any]):
    """A dictionary whose keys are attributes too. `pass` is a keyword, so that one is `layer["pass"]`."""

    __slots__ = ()

    def __getattr__(self, key: str) -> Any:
        try:
            return self[key]
        except KeyError:
            raise AttributeError(f"no field {key!r}; the fields are {', '.join(self)}") from None

    def __dir__(self) -> list[str]:
        return [*self, *super().__dir__()]


class Table(list[Record]):
    """A list of rows."""

    __slots__ = ()

    def to_pandas(self) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self)
