"""Data frames as records. Narwhals is the one interchange, for pandas, Polars and Arrow alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..base.errors import RecordError, SettingsError, StreamLogitError, quoted
from ..base.logs import log
from .singles import with_short_singles

Records = Iterable[Mapping[str, Any]] | Mapping[str, Any] | Any  # the last is a frame
_Result = TypeVar("_Result")
_ROWS_AT_A_TIME = 8192


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns")


def as_records(given: Records) -> Iterable[Mapping[str, Any]]:
    """Return one record, a frame or an iterable of records as an iterable of records."""
    return [given] if isinstance(given, Mapping) else Frame(given) if is_frame(given) else given


def for_each(work: Callable[[Mapping[str, Any]], _Result], records: Records) -> list[_Result]:
    """Apply `work` to each record. A RecordError then says which record it is about."""
    results: list[_Result] = []
    try:
        for record in as_records(records):
            results.append(work(record))
    except RecordError as error:
        raise RecordError(error.reason, f"record {len(results)}: {error}") from None
    return results


def warn_if_unmoved(
    given: Records, chances: list[float], probability: Callable[[Mapping[str, Any]], float]
) -> None:
    """Log a warning if every row of a frame scored the same as an empty record."""
    if is_frame(given) and set(chances) == {probability({})}:
        log.warning("No column moved the score. Compare the frame's names with those learned.")


def as_row(given: Any) -> Any:
    """Turn a frame of one row, or a row of pandas, into a record. Anything else stays as it is."""
    if is_frame(given) and len(frame := Frame(given)) == 1:
        return next(iter(frame))
    if getattr(given, "ndim", 0) == 1 and hasattr(given, "dropna"):
        row = given.dropna().to_dict()
        return with_short_singles(row) if given.dtype == "float32" else row
    return given


class Frame:
    """A data frame read as records: its rows, under its columns' names. An index is no column."""

    def __init__(self, native: Any) -> None:
        try:
            import narwhals
        except ImportError:  # stream-logit-scorer does not install it
            raise StreamLogitError(
                "Reading a data frame needs Narwhals. Run: pip install narwhals"
            ) from None

        self._library = narwhals
        try:
            self._frame = narwhals.from_native(native, eager_only=True)
        except narwhals.exceptions.DuplicateError:
            raise SettingsError("The frame has two columns of one name. Rename one.") from None
        except TypeError:
            raise SettingsError(
                f"Cannot read a {type(native).__name__}. Give a pandas, Polars or Arrow frame "
                "that is in memory, such as from collect()."
            ) from None
        self.names = list(map(str, self._frame.columns))
        self.has_names = any(isinstance(name, str) for name in self._frame.columns)
        if odd := [name for name in self._frame.columns if isinstance(name, tuple)]:
            raise SettingsError(f"The column {quoted(odd[0])} has levels. Give it one name.")

    def __len__(self) -> int:
        return len(self._frame)

    @property
    def categories(self) -> list[str]:
        """The columns whose type says that they hold categories."""
        kinds = (self._library.Categorical, self._library.Enum)
        columns = zip(self.names, self._frame.iter_columns(), strict=True)
        return [name for name, column in columns if column.dtype in kinds]

    def take(self, rows: Any) -> Any:
        """Return these rows as a frame of the same library."""
        return self._frame[rows].to_native()

    def rows(self) -> Iterator[tuple[Any, ...]]:
        for start in range(0, len(self), _ROWS_AT_A_TIME):
            some = self._frame[start : start + _ROWS_AT_A_TIME]
            yield from zip(*map(self._values, some.iter_columns()), strict=True)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.names, row, strict=True)) for row in self.rows())

    def _values(self, column: Any) -> list[Any]:
        """Return a column as a list of Python values.

        Each library's own missing values become None, and a category such as a range, text.
        """
        values = column.to_list()
        if column.dtype == self._library.Float32:
            values = column.cast(self._library.String).cast(self._library.Float64).to_list()
        if column.dtype in (self._library.Categorical, self._library.Enum):
            values = [each if isinstance(each, str | int | float) else str(each) for each in values]
        if column.null_count():
            pairs = zip(values, column.is_null().to_list(), strict=True)
            values = [None if is_null else value for value, is_null in pairs]
        return values  # type: ignore[no-any-return]
