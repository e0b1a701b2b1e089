"""`derive migrate`: rewrites a format 1 problem file in place."""

from difflib import unified_diff
from pathlib import Path

from derive.cli.files import write_files
from derive.cli.terminal import print_message
from derive.expr import DeriveError
from derive.parsing.migration import migrate_text


def run_migrate(path: Path) -> None:
    try:
        text = path.read_bytes().decode()  # keeps the line endings and any byte-order mark
    except UnicodeDecodeError:
        raise DeriveError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise DeriveError(f"{path} cannot be read: {error.strerror}.") from None
    migrated = migrate_text(text)
    if migrated == text:
        print_message(f"{path} needs no change.")
        return
    write_files({path: migrated.encode()})
    print_message(f"Rewrote {path} with the meaning that it had in format 1:")
    differences = list(unified_diff(text.splitlines(), migrated.splitlines(), n=0))[2:]
    for line in differences:
        if not line.startswith("@@"):
            print_message(f"  {line[0]} {''.join(filter(str.isprintable, line[1:]))}")
