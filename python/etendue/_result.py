"""What every result has: a short form, and ways to write and to draw itself."""

import base64
import collections
import contextlib
import dataclasses
import functools
import html
import os
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from ._gpu_arrays import gpu_of, is_lazy
from ._inputs import remember
from ._job import Products
from ._labels import is_labelled

Kind = TypeVar("Kind", bound="Result")
Varied = TypeVar("Varied", bound="ResultWithVariance")
Plain = TypeVar("Plain", bound="Record")


@functools.cache
def _defaults_of(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in dataclasses.fields(kind)}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Record:
    """Named values, shown by shape and not by value."""

    @classmethod
    def _with(cls: type[Plain], values: dict[str, Any]) -> Plain:
        """As `cls(**values)`, which takes long over many frozen fields."""
        made = object.__new__(cls)
        vars(made).update(_defaults_of(cls) | values)  # type: ignore[arg-type]
        return made

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            kinds = isinstance(value, np.ndarray), is_lazy(value), is_labelled(value)
            if any(kinds) or gpu_of(value) is not None:
                return f"<{value.dtype} {' x '.join(map(str, value.shape))}>"
            return repr(value)

        fields = (
            f"{name}={show(value)}" for name, value in vars(self).items() if value is not None
        )
        return f"{type(self).__name__}({', '.join(fields)})"


class Table:
    """For a record whose arrays are the columns of a table."""

    __slots__ = ()
    _not_columns: ClassVar[tuple[str, ...]] = ()

    def _columns(self) -> dict[str, Any]:
        return {
            name: values
            for name, values in vars(self).items()
            if isinstance(values, np.ndarray) and name not in self._not_columns
        }

    def __len__(self) -> int:
        return len(next(iter(self._columns().values())))

    def __iter__(self) -> Iterator[Any]:
        """Named tuples, from which pandas takes its columns."""
        columns = self._columns()
        row: Any = collections.namedtuple("row", columns)  # type: ignore[misc]
        return map(row, *columns.values())

    def __getitem__(self, key: Any) -> Any:
        """A column by its name, or a record array of the rows that a mask or an index picks."""
        columns = self._columns()
        if isinstance(key, str):
            return columns[key]
        dtype = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
        return np.rec.fromarrays(list(columns.values()), dtype=np.dtype(dtype))[key]

    def __astropy_table__(self, kind: Any, copy: bool, **keywords: Any) -> Any:
        return kind(self._columns(), copy=copy, **keywords)


class _LazyDevice(str):
    """`dask.compute` builds a result anew from its fields, so one of them carries the products."""

    products: Products


class Result(Record):
    """All that a command would have written and said."""

    __slots__ = ("_made",)  # No field, so that `vars` and `asdict` give the values alone.

    def _of(self: Kind, products: Products) -> Kind:
        object.__setattr__(self, "_made", products.kept())
        if not products.whole:
            vars(self)["device"] = device = _LazyDevice(vars(self)["device"])
            device.products = products
        return self

    @property
    def _products(self) -> Products:
        carried = getattr(vars(self)["device"], "products", None)
        found: Products | None = getattr(self, "_made", carried) or carried
        if found is None:
            raise ValueError("only a result that an operation returned has its headers and words")
        return found

    def __getstate__(self) -> tuple[dict[str, Any], Products | None]:
        return vars(self), getattr(self, "_made", None)

    def __setstate__(self, state: Any) -> None:
        values, products = state if isinstance(state, tuple) else (state, None)
        vars(self).update(values)
        object.__setattr__(self, "_made", products)

    @property
    def summary(self) -> dict[str, Any]:
        """What the command prints with ``--json``."""
        return self._products.summary

    @property
    def warnings(self) -> list[str]:
        """What the call warned of."""
        return self._products.warnings

    def write(
        self, path: str | os.PathLike[str], overwrite: bool = False, *, product: str | None = None
    ) -> None:
        """Save the result as the command does, headers included.

        Parameters
        ----------
        path : str or path
            The file, whose extension picks the format.
        overwrite : bool
            Replace the file if it exists. An input is never replaced.
        product : str, optional
            A further output, by the name of its flag: 'catalog', 'table', 'cutouts', 'spot_mask'
            or 'bad_map'. By default the main one or, for .csv and .reg, the table.
        """
        self._products.write(path, overwrite, product)

    def preview(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Draw the command's picture as PNG."""
        self._products.preview(path, overwrite)

    def _repr_html_(self) -> str | None:
        """For a notebook. Showing a lazy result must not compute it."""
        products = getattr(self, "_made", None)
        if products is None or not products.whole:
            return None
        picture = ""
        with tempfile.TemporaryDirectory() as folder, contextlib.suppress(ValueError):
            self.preview(path := Path(folder, "preview.png"))
            picture = base64.b64encode(path.read_bytes()).decode()
        lines = [*self.summary.items(), *(("warning", text) for text in self.warnings)]
        rows = (
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(_brief(value))}</td></tr>"
            for name, value in lines
            if name not in ("output", "warnings")
        )
        image = picture and f'<img alt="Preview" src="data:image/png;base64,{picture}">'
        return f"<b>{type(self).__name__}</b><br>{image}<table>{''.join(rows)}</table>"


class ResultWithVariance(Result):
    """Its `variance` may be that of a sum, which only its card SUMRATIO says."""

    __slots__ = ()

    def _remember_variance(self, products: Products) -> None:
        for part in products.files["output"]:
            if part.name == "VARIANCE" and "SUMRATIO=" in part.cards:
                remember(vars(self)["variance"], part.name, part.cards, [])

    def _of(self: Varied, products: Products) -> Varied:
        self._remember_variance(products)
        return super()._of(products)

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        if products := getattr(self, "_made", None):
            self._remember_variance(products)


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    return value if isinstance(value, str) else textwrap.shorten(str(value), 200)
