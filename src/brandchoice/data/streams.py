"""A random key for each household, made from its id, so that no draw depends on where it is held."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from brandchoice.data.arrays import Index

_MIX = np.uint64(0x9E3779B97F4A7C15)


def digests(texts: Iterable[str]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts), "<u8")


def stirred(key: NDArray[Any], more: NDArray[Any] | None = None) -> NDArray[np.uint64]:
    key = key if more is None else key * _MIX + more
    key = (key ^ (key >> np.uint64(31))) * _MIX
    return key ^ (key >> np.uint64(29))


def streams_of(ids: pl.Series) -> Index:
    """An id gets the same key as a number and as text. One that is repeated gets a new key each time."""
    whole = ids.cast(pl.Int64, strict=False)
    if not ids.dtype.is_integer():
        whole = whole.set(whole.cast(pl.String).ne_missing(ids.cast(pl.String)), None)
    key = whole.fill_null(0).to_numpy().astype(np.uint64)
    if whole.has_nulls():
        key[whole.is_null().to_numpy()] = digests(ids.filter(whole.is_null()).cast(pl.String))
    repeats = np.zeros(len(key), np.uint64)
    if not (key[1:] > key[:-1]).all():
        repeats += (
            pl.DataFrame({"key": key})
            .select(pl.int_range(pl.len(), dtype=pl.UInt64).over("key"))[:, 0]
            .to_numpy()
        )
    return (stirred(stirred(stirred(key + _MIX), repeats)) >> np.uint64(1)).astype(np.int64)


def streams_of_copies(streams: NDArray[Any], copy: NDArray[Any]) -> Index:
    return stirred(streams.astype(np.uint64), copy.astype(np.uint64)).astype(np.int64)
