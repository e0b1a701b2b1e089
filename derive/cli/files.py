"""Writes files atomically, and detects files that the user wrote or edited."""

import hashlib
import os
import re
import shutil
from pathlib import Path
from uuid import uuid4

from derive.expr import DeriveError

_CHECKSUM_LABEL = "Written by derive build, which replaces it unless it is edited. Fingerprint"
_CHECKSUM_PATTERN = re.compile(rf"(?s)(.*\n)[#%] {_CHECKSUM_LABEL} (\w+)\n")


def write_files(contents: dict[Path, bytes]) -> None:
    """Write each file to a temporary file in its directory, then rename them all."""
    temporary_paths: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            check_writable(path)
            if path.exists() and not path.is_file():  # a pipe or a device must not be replaced
                path.write_bytes(content)
                continue
            target_path = path.resolve()
            temporary_paths[target_path] = target_path.with_name(f".derive-{uuid4().hex}")
            _write_temporary_file(temporary_paths[target_path], content, mode_source=target_path)
        for path, temporary_path in temporary_paths.items():
            temporary_path.replace(path)
    except OSError as error:
        raise DeriveError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        for temporary_path in temporary_paths.values():
            temporary_path.unlink(missing_ok=True)


def _write_temporary_file(temporary_path: Path, content: bytes, mode_source: Path) -> None:
    with temporary_path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if mode_source.exists():
        shutil.copymode(mode_source, temporary_path)


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise DeriveError(f"Cannot write {path}: it is a directory. Name a file in it.")
    if not path.parent.is_dir():
        raise DeriveError(f"Cannot write {path}: there is no directory {path.parent}.")
    if path.exists() and not os.access(path, os.W_OK):
        raise DeriveError(f"Cannot write {path}: it is read-only.")


def append_checksum(text: str, comment: str) -> str:
    """Append the checksum line that `is_replaceable` verifies; `comment` is its prefix."""
    body = text.rstrip("\n") + "\n\n\n"
    return f"{body}{comment} {_CHECKSUM_LABEL} {_compute_checksum(body)}\n"


def is_replaceable(path: Path) -> bool:
    """Return True if `path` is absent or matches its checksum, ignoring line endings."""
    if not os.path.lexists(path):
        return True
    if not path.is_file():
        return False
    match = _CHECKSUM_PATTERN.fullmatch(path.read_text(encoding="utf-8", errors="replace"))
    return match is not None and match[2] == _compute_checksum(match[1])


def _compute_checksum(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
