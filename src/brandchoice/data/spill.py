"""Objects kept in memory up to a budget, and past it in a temporary file."""

import io
import pickle
import tempfile
import threading
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import polars as pl

from brandchoice.errors import BrandChoiceError

_PLAIN = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8, pl.UInt32, pl.UInt16, pl.UInt8}


@dataclass(frozen=True)
class _Spilled:
    offset: int
    sizes: tuple[int, ...]  # of the pickle and then of each of its arrays


@dataclass
class Budget:
    """Bytes of memory left, which several spills may share."""

    room: float


class _Pickler(pickle.Pickler):
    """Columns of plain numbers go as their own buffers, which saves copying them twice each way."""

    def reducer_override(self, item: Any) -> Any:
        if type(item) is pl.DataFrame and item.width:
            return pl.DataFrame, (item.get_columns(),)
        if type(item) is pl.Series and type(item.dtype) in _PLAIN and not item.has_nulls():
            return pl.Series, (item.name, item.to_numpy())
        return NotImplemented


class Spill[Item]:
    """The file has no name, so the system removes it however the process ends. Only this process's own
    objects are ever unpickled."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._taken = budget, 0
        self._items: list[Item | _Spilled] = []
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: Item) -> int:
        """Returns the item's position."""
        self._items.append(item if self._budget.room == np.inf else self._placed(item))
        return len(self._items) - 1

    def _placed(self, item: Item) -> Item | _Spilled:
        buffers: list[pickle.PickleBuffer] = []
        _Pickler(written := io.BytesIO(), protocol=5, buffer_callback=buffers.append).dump(item)
        outline, parts = written.getvalue(), [buffer.raw() for buffer in buffers]
        size = len(outline) + sum(part.nbytes for part in parts)
        if size <= self._budget.room:
            self._budget.room -= size
            self._taken += size
            # The item itself may be a view of something larger.
            return pickle.loads(outline, buffers=[np.array(part).data for part in parts])
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
                offset = self._file.seek(0, 2)
                self._file.writelines([outline, *parts])
                self._file.flush()
        except OSError as error:
            raise BrandChoiceError(
                f"Can't write working data to {tempfile.gettempdir()}: {error.strerror}. Free some space "
                "there, or set TMPDIR to a larger disk."
            ) from error
        return _Spilled(offset, (len(outline), *(part.nbytes for part in parts)))

    def __getitem__(self, position: int) -> Item:
        item = self._items[position]
        if not isinstance(item, _Spilled):
            return item
        parts = [np.empty(size, np.uint8) for size in item.sizes]
        with self._lock:
            assert self._file is not None
            self._file.seek(item.offset)
            for part in parts:
                self._file.readinto(part)  # type: ignore[attr-defined]
        return pickle.loads(parts[0].data, buffers=[part.data for part in parts[1:]])

    def close(self) -> None:
        self._budget.room += self._taken
        self._items, self._taken = [], 0
        if self._file:
            self._file.close()
