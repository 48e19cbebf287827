"""A Parquet file or a folder of them, read a slice at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from brandchoice.data.storage import declarations
from brandchoice.errors import BrandChoiceError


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
    in_folder: bool

    @classmethod
    def at(cls, path: Path) -> "ParquetFiles":
        """Folders such as week=3/ give a column. Hidden files and those like _SUCCESS are passed over."""
        found = (
            [path]
            if not path.is_dir()
            else sorted(
                each
                for each in path.rglob("*")
                if each.suffix.lower() in (".parquet", ".pq")
                and each.is_file()
                and not any(part.startswith((".", "_")) for part in each.relative_to(path).parts)
            )
        )
        if not found or not found[0].exists():
            raise BrandChoiceError(f"There is no Parquet file at {path}. Check the path.")
        rows, empty, declared = [], pl.DataFrame(), []
        for each in found:
            with reading(each):
                scan = _scan(each, path.is_dir())
                rows.append(scan.select(pl.len()).collect().item())
                own = pl.DataFrame(schema=scan.collect_schema())
                if len(rows) > 1 and (odd := set(own.columns) ^ set(empty.columns)):
                    raise BrandChoiceError(f"{each} and {found[0]} don't both have the column `{min(odd)}`.")
                empty = pl.concat([empty, own], how="diagonal_relaxed")
                declared.append(declarations(pl.read_parquet_metadata(each)))
        shared = declared[0] if all(each == declared[0] for each in declared) else {}
        if declared[0] and not shared:  # panels saved separately agree on their roles at most
            shared = {"roles": declared[0]["roles"]}
        return cls(tuple(each.resolve() for each in found), tuple(rows), empty.schema, shared, path.is_dir())

    def slices(self, most_rows: int) -> Iterator[tuple[int, int, int]]:
        """(file, first row, rows)."""
        for file, count in enumerate(self.rows):
            size = -(-count // max(1, -(-count // most_rows)))
            yield from ((file, first, size) for first in range(0, count, max(size, 1)))

    def read(self, file: int, first: int, count: int, columns: list[str]) -> pl.DataFrame:
        with reading(self.paths[file]):
            scan = _scan(self.paths[file], self.in_folder).slice(first, count)
            return scan.select(pl.col(_literal(name)).cast(self.schema[name]) for name in columns).collect()


def _literal(name: str) -> str:
    """polars takes `^...$` and `*` as patterns."""
    return f"^{pl.escape_regex(name)}$" if name == "*" or name.startswith("^") else name


def _scan(path: Path, hive: bool) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=hive and "=" in str(path.parent))
