"""Parquet data that is read or written a slice at a time."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from brandchoice.data.storage import declarations
from brandchoice.errors import BrandChoiceError

SUFFIXES = (".parquet", ".parq", ".pq")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise BrandChoiceError(
            f"Can't read {path}. The Parquet file is cut off, damaged or unlike the others ({cause})."
        ) from error


@dataclass(frozen=True)
class ParquetFiles:
    paths: tuple[Path, ...]
    rows: tuple[int, ...]
    schema: pl.Schema  # one that suits all the files
    declared: dict[str, Any]
    partitions: tuple[dict[str, str | None], ...]  # each file's values of the columns that its folders give

    @classmethod
    def at(cls, path: Path) -> ParquetFiles:
        """Folders such as week=3/ give a column. Hidden files and those like _SUCCESS are passed over."""
        found = (
            [path]
            if not path.is_dir()
            else sorted(
                each
                for each in path.rglob("*")
                if each.suffix.lower() in SUFFIXES
                and each.is_file()
                and not any(part.startswith((".", "_")) for part in each.relative_to(path).parts)
            )
        )
        if not found or not found[0].exists():
            raise BrandChoiceError(f"There is no Parquet file at {path}. Check the path.")
        rows, empty, declared = [], pl.DataFrame(), []
        partitions = [_partition(each.relative_to(path).parts[:-1]) for each in found]
        for each, partition in zip(found, partitions, strict=True):
            with reading(each):
                scan = _scan(each, partition)
                rows.append(scan.select(pl.len()).collect().item())
                own = pl.DataFrame(schema=scan.collect_schema())
                if len(rows) > 1 and (odd := set(own.columns) ^ set(empty.columns)):
                    raise BrandChoiceError(f"{each} and {found[0]} don't both have the column `{min(odd)}`.")
                empty = pl.concat([empty, own], how="diagonal_relaxed")
                declared.append(declarations(pl.read_parquet_metadata(each)))
        shared = declared[0] if all(each == declared[0] for each in declared) else {}
        if declared[0] and not shared:  # panels saved separately agree on their roles at most
            shared = {"roles": declared[0]["roles"]}
        schema = empty.schema
        for name in partitions[0]:
            text = pl.Series([each.get(name) for each in partitions], dtype=pl.String)
            if schema[name] == pl.String and text.cast(pl.Int64, strict=False).cast(pl.String).equals(text):
                schema[name] = pl.Int64()  # only where that loses nothing, so that 007 isn't 7
        return cls(tuple(each.resolve() for each in found), tuple(rows), schema, shared, tuple(partitions))

    def slices(self, most_rows: int) -> Iterator[tuple[int, int, int]]:
        """(file, first row, rows)."""
        for file, count in enumerate(self.rows):
            size = -(-count // max(1, -(-count // most_rows)))
            yield from ((file, first, size) for first in range(0, count, max(size, 1)))

    def read(self, file: int, first: int, count: int, columns: list[str]) -> pl.DataFrame:
        with reading(self.paths[file]):
            scan = _scan(self.paths[file], self.partitions[file]).slice(first, count)
            return scan.select(pl.col(_literal(name)).cast(self.schema[name]) for name in columns).collect()


def _literal(name: str) -> str:
    """polars takes `^...$` and `*` as patterns."""
    return f"^{pl.escape_regex(name)}$" if name == "*" or name.startswith("^") else name


def _partition(folders: tuple[str, ...]) -> dict[str, str | None]:
    """From the folders below the one that was named. Those above it say nothing about the data."""
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}


def _scan(path: Path, partition: dict[str, str | None]) -> pl.LazyFrame:
    """A file's own column is never replaced by a folder's."""
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    own = scan.collect_schema().names()
    return scan.with_columns(
        pl.lit(value, pl.String).alias(name) for name, value in partition.items() if name not in own
    )


def write_in_parts(tables: Iterable[pl.DataFrame], path: Path) -> int:
    """Writes them as one file while holding only a few, and returns the number of rows."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        parts, rows = list[Path](), 0
        for table in tables:
            parts.append(Path(folder, f"{len(parts)}.parquet"))
            table.write_parquet(parts[-1], compression="lz4")
            rows += len(table)
        pl.scan_parquet(parts, glob=False, hive_partitioning=False, low_memory=True).sink_parquet(path)
    return rows
