"""Finds input files, and opens them with transparent decompression."""

import bz2
import glob
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from probbot.errors import InvalidInput

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
JSON_SUFFIXES = (".json", *JSON_LINES_SUFFIXES)
DATA_SUFFIXES = (".parquet", ".pq", ".csv", ".tsv", *JSON_SUFFIXES)
BLOCK_SIZE = 16 << 20
"""The number of characters per read, which is also the maximum line length."""

_COMPRESSION_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".lz4", ".zip")
_READ_ERRORS = (
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    pa.ArrowException,
)


def find_files(source: str | Path, suffixes: tuple[str, ...] = DATA_SUFFIXES) -> list[Path]:
    """Expand a file, directory or glob to files in natural order (2 before 10).

    A directory is searched recursively for `suffixes`, skipping names that start with "." or "_".
    """
    root = Path(source).expanduser()
    if root.is_file():
        return [root]
    if root.is_dir():
        candidates = [
            path
            for path in root.rglob("*")
            if get_format_suffix(path) in suffixes
            and not any(part.startswith((".", "_")) for part in path.relative_to(root).parts)
        ]
        reason = f"the directory contains no {', '.join(suffixes)} file"
    else:
        candidates = [Path(name) for name in glob.glob(str(root), recursive=True)]  # noqa: PTH207
        reason = "a pipe cannot be read; save it to a file" if root.exists() else "no such file"
    paths = sorted((path for path in candidates if path.is_file()), key=_get_natural_sort_key)
    if not paths:
        raise InvalidInput(f"{source}: {reason}")
    return paths


def get_format_suffix(path: Path) -> str:
    """Return the lower-case extension before any compression suffix.

    >>> get_format_suffix(Path("trades.CSV.gz"))
    '.csv'
    """
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    return (Path(path.stem) if is_compressed else path).suffix.lower()


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Raise I/O, decompression and Arrow errors as an `InvalidInput` that names `path`."""
    try:
        yield
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise InvalidInput(f"{path}: cannot be read: {cause}") from None


def open_bytes(path: Path) -> IO[bytes]:
    """Open `path`, decompressing it according to its extension."""
    stream: Any
    match path.suffix.lower():
        case ".gz" | ".gzip":
            stream = gzip.open(path)  # noqa: SIM115
        case ".bz2":
            stream = bz2.open(path)  # noqa: SIM115
        case ".xz":
            stream = lzma.open(path)  # noqa: SIM115
        case ".zst":
            stream = pa.input_stream(path, "zstd")
        case ".lz4":
            stream = pa.input_stream(path, "lz4")
        case ".zip":
            stream = _open_single_zip_member(path)
        case _:
            stream = path.open("rb")
    typed_stream: IO[bytes] = stream
    return typed_stream


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open `path` as text with universal newlines, skipping any byte-order mark."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    try:
        with translate_read_errors(path), io.TextIOWrapper(open_bytes(path), codec) as stream:
            yield stream
    except UnicodeError:
        raise InvalidInput(
            f"{path}: is not {encoding} text; save it as UTF-8, or pass its encoding,"
            " as in --encoding cp1252 or --encoding utf-16"
        ) from None


def read_lines(stream: IO[str], path: Path, min_size: int) -> str:
    """Read `min_size` characters, and then to the end of the line."""
    block = stream.read(min_size)
    remainder = stream.readline(BLOCK_SIZE)
    if len(remainder) == BLOCK_SIZE:
        raise InvalidInput(
            f"{path}: has a line of over {BLOCK_SIZE:,} characters; write one row per line"
        )
    return block + remainder


def _open_single_zip_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            if not member.is_dir() and not member.filename.startswith("__MACOSX/")
        ]
        if len(members) != 1:
            raise InvalidInput(
                f"{path}: contains {len(members)} files; extract it and pass the directory"
            )
        try:
            return archive.open(members[0])
        except RuntimeError:
            raise InvalidInput(
                f"{path}: is encrypted or uses an unsupported compression method; extract it"
            ) from None


def _get_natural_sort_key(path: Path) -> list[str]:
    return [part.zfill(40) if part.isdigit() else part for part in re.split(r"(\d+)", str(path))]
