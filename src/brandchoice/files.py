"""Safe writing of output files."""

import errno
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from brandchoice.errors import BrandChoiceError

PathLike = str | os.PathLike[str]


_readers: WeakSet[Any] = WeakSet()


def protect_inputs_of(reader: Any) -> None:
    """For as long as it lives, `inputs_in_use` lists its `inputs`."""
    _readers.add(reader)


def inputs_in_use() -> set[Path]:
    return {path for reader in list(_readers) for path in reader.inputs}


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Path:
    """The real path to write to. Refuses an input file, a folder, or a folder that doesn't exist."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    if not target.parent.is_dir():
        raise BrandChoiceError(f"Can't write {path}: the folder {target.parent} doesn't exist.")
    if target.exists():
        if not target.is_file():
            raise BrandChoiceError(f"Can't write {path}: it isn't a plain file. Give a file name.")
        if any(os.path.exists(source) and target.samefile(source) for source in inputs):
            raise BrandChoiceError(f"{path} is an input, so it won't be overwritten. Choose another name.")
    return target


@contextmanager
def atomic_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yields a scratch path that replaces `path` once the block succeeds, and is removed if it doesn't."""
    target = check_output(path, inputs)
    scratch = target.with_name(f".{uuid.uuid4().hex}{target.suffix}")
    try:
        yield scratch
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    except OSError as error:
        raise BrandChoiceError(f"Can't write {path}: {error.strerror or error}.") from error
    except Exception as error:
        # Libraries wrap a full disk in errors of their own, and may leave nothing but its words.
        for code in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
            if os.strerror(code) in str(error):
                raise BrandChoiceError(f"Can't write {path}: {os.strerror(code)}.") from error
        raise
    finally:
        scratch.unlink(missing_ok=True)


def read_text(path: PathLike, most_bytes: int) -> str:
    """A small UTF-8 file."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) <= most_bytes:
            return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BrandChoiceError(f"{path} isn't UTF-8 text. Check the path, or save it as UTF-8.") from error
    except (OSError, ValueError) as error:
        raise BrandChoiceError(f"Can't read {path}: {getattr(error, 'strerror', error)}.") from error
    raise BrandChoiceError(f"{path} is over the limit of {most_bytes:,} bytes. Check the path.")
