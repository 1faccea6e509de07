"""Reading and checking arrays and data frames. Through narwhals, pandas, polars and Arrow behave alike.

narwhals is imported when the first data frame or series is met.
"""

from __future__ import annotations

import datetime
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hyperdp.errors import InputError

_LIBRARIES = frozenset({"pandas", "polars", "pyarrow", "modin", "cudf", "narwhals"})
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def is_tabular(value: Any) -> bool:
    """Whether this is a data frame or a series, of any library."""
    return _is_tabular_type(value.__class__)


def is_data_frame(value: Any) -> bool:
    return is_tabular(value) and hasattr(type(value), "columns")


def has_labels(value: Any) -> bool:
    """Whether this has column names or an index, which conversion to an array would drop."""
    return is_data_frame(value) or index_of(value) is not None


def column_names(value: Any) -> list[Any] | None:
    """The column names of a data frame; None for anything else."""
    if not is_data_frame(value):
        return None
    return list(value.columns if index_of(value) is not None else _wrapped(value, "the data frame").columns)


def index_of(value: Any) -> Any:
    """The row index of a pandas-like data frame or series; None for anything else."""
    return value.index if is_tabular(value) and hasattr(value, "iloc") else None


def ordered_categories(value: Any) -> list[Any] | None:
    """The categories of an ordered pandas categorical, polars Enum or Arrow dictionary; else None."""
    if not is_tabular(value) or is_data_frame(value):
        return None
    import narwhals.stable.v2 as nw

    series = _wrapped(value, "the series")
    # Up to polars 1.31, a plain Categorical counts as ordered, by first appearance.
    is_plain = series.implementation.is_polars() and series.dtype != nw.Enum
    return None if is_plain or not nw.is_ordered_categorical(series) else _categories(series)


def as_list(series: Any, name: str) -> list[Any]:
    """The plain Python values of a series, with None for each that is missing."""
    series = _wrapped(series, name)
    return [None if gap else x for x, gap in zip(series.to_list(), series.is_null().to_list(), strict=True)]


def as_array(values: Any, name: str, columns: Sequence[Any] | None = None) -> NDArray[Any]:
    """Any array-like as a NumPy array, in which a missing value is NaN or None.

    From a data frame it selects `columns` by name, by default all. A string is a sequence of characters.
    Dates, times and durations are refused, since their unit would be lost in converting them to numbers.
    """
    if isinstance(values, np.ma.MaskedArray):
        refuse_times(values.data, name)
        dtype = float if values.dtype.kind in "biuf" else object
        return np.where(np.ma.getmaskarray(values), np.nan, values.data.astype(dtype))
    if is_tabular(values):
        return _tabular_array(values, name, columns)
    if isinstance(values, Iterator) or hasattr(values, "ngroups"):
        raise InputError(f"{name} is a {type(values).__name__}; pass a list of its sequences or frames")
    try:
        array = np.asarray(list(values) if isinstance(values, str) else values)
    except ValueError as error:
        raise InputError(f"{name} is not an array: its rows differ in size") from error
    except (TypeError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as a NumPy array: {error}") from error
    if array.dtype.kind == "U" and isinstance(values, list | tuple):
        return np.asarray(values, object)  # or NaN would become the string "nan"
    refuse_times(array, name)
    return array


def refuse_times(array: NDArray[Any], name: str) -> None:
    """Raise if the array holds dates or times. An object column is judged by its first non-missing value."""
    if array.dtype.kind in "mM":
        raise _times_error(name, array.dtype)
    if array.dtype != object or array.ndim not in (1, 2):
        return
    for k, column in enumerate(np.atleast_2d(array.T)):
        first = next((x for x in column if not is_missing(x)), None)
        if isinstance(first, _TIMES) or hasattr(first, "to_timestamp"):  # the second is pandas' Period
            raise _times_error(f"column {k} of {name}" if array.ndim == 2 else name, type(first).__name__)


def is_missing(value: Any) -> bool:
    """Whether this is None, NaN, or pandas' NA, which has no truth value."""
    try:
        return value is None or bool(value != value)
    except TypeError:
        return True
    except ValueError:  # an array
        return False


def text_columns(frame: Any, name: str) -> list[Any]:
    """The names of the columns that hold strings or categories."""
    import narwhals.stable.v2 as nw

    dtypes = _wrapped(frame, name).schema.dtypes()
    pairs = zip(column_names(frame) or (), dtypes, strict=True)
    return [column for column, dtype in pairs if dtype in (nw.String, nw.Categorical, nw.Enum)]


@functools.lru_cache(256)
def _is_tabular_type(kind: type) -> bool:
    if hasattr(kind, "columns") and hasattr(kind, "head"):
        return True
    libraries = {base.__module__.partition(".")[0] for base in kind.__mro__}
    return bool(libraries & _LIBRARIES) and hasattr(kind, "__array__") and hasattr(kind, "__len__")


def _wrapped(value: Any, name: str) -> Any:
    """Wrap as a narwhals data frame or series. pandas columns are numbered, since their names may repeat."""
    import narwhals.stable.v2 as nw

    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(value, pandas.Index):
        value = value.to_series()
    elif pandas and isinstance(value, pandas.api.extensions.ExtensionArray):
        value = pandas.Series(value)
    elif arrow and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    elif arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    elif pandas and isinstance(value, pandas.DataFrame):
        value = value.set_axis(range(value.shape[1]), axis=1)
    try:
        wrapped = nw.from_native(value, allow_series=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} cannot be read as a data frame or a series: {error}") from error
    if isinstance(wrapped, nw.LazyFrame):
        raise InputError(f"{name} is a lazy data frame; collect or compute it first")
    return wrapped


def _categories(series: Any) -> list[Any]:
    import narwhals.stable.v2 as nw

    if series.dtype == nw.Enum:
        return list(series.dtype.categories)
    return list(series.cat.get_categories().to_list())


def _tabular_array(values: Any, name: str, columns: Sequence[Any] | None) -> NDArray[Any]:
    is_whole = columns is None or column_names(values) in (None, list(columns))
    if is_whole and index_of(values) is not None and (array := np.asarray(values)).dtype.kind in "biuf":
        return array  # pandas never turns times into numbers, and narwhals costs 0.3 ms a sequence
    if is_data_frame(values):
        return _frame_array(values, name, columns)
    return _series_array(_wrapped(values, name), name)


def _frame_array(native: Any, name: str, columns: Sequence[Any] | None) -> NDArray[Any]:
    frame, names = _wrapped(native, name), column_names(native) or []
    if columns is not None and list(columns) != names:
        if missing := [column for column in columns if column not in names]:
            raise InputError(f"{name} lacks the columns {missing}; it has {names}")
        if repeated := [column for column in columns if names.count(column) > 1]:
            raise InputError(f"{name} has several columns named {repeated[0]!r}")
        frame, names = frame[:, [names.index(column) for column in columns]], list(columns)
    if not names:
        return np.empty((len(frame), 0))
    if all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.dtypes()):
        array: NDArray[Any] = frame.to_numpy()
        if array.dtype != object:
            return array
    each = zip(names, frame.iter_columns(), strict=True)
    arrays = [_series_array(series, f"column {column!r} of {name}") for column, series in each]
    if any(array.dtype.kind not in "biuf" for array in arrays):
        arrays = [array.astype(object) for array in arrays]
    return np.column_stack(arrays)


def _series_array(series: Any, name: str) -> NDArray[Any]:
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    if dtype.is_temporal():
        raise _times_error(name, type(dtype).__name__)
    if dtype == nw.Struct:
        raise InputError(f"{name} holds records; unnest them into columns, or leave it out")
    if dtype.is_decimal():
        series = series.cast(nw.Float64)
    array: NDArray[Any] = np.asarray(series.to_numpy())
    if array.dtype.kind not in "biuf":
        refuse_times(array, name)
        array = array.astype(object)
    if array.ndim == 1 and series.null_count():
        array = np.where(series.is_null().to_numpy(), np.nan, array)
    return (
        array.astype(float)
        if array.dtype == object and (dtype.is_numeric() or dtype == nw.Boolean)
        else array
    )


def _times_error(name: str, kind: Any) -> InputError:
    return InputError(
        f"{name} holds dates or times ({kind}); leave it out, or convert it to numbers in a unit you choose"
    )
