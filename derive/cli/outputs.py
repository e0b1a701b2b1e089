"""The destination and the format of a document or a module."""

import os
from pathlib import Path

from derive.cli.files import check_writable, write_files
from derive.cli.terminal import print_document, print_message, write_stdout
from derive.documents import Document
from derive.documents.writers import find_pdflatex, render_figure_files
from derive.expr import DeriveError

_FORMATS = {
    ".tex": "latex",
    ".pdf": "pdf",
    ".html": "html",
    ".htm": "html",
    ".md": "markdown",
    ".txt": "text",
}


class Destination:
    """A file or standard output. The constructor validates it, before any derivation runs."""

    def __init__(
        self,
        path: Path | None,
        format: str | None = None,
        standalone: bool | None = None,
        protected_path: str = "",
    ) -> None:
        self.path = _validate_output_path(path, protected_path)
        self.format = _infer_format(self.path, format) if self.path else format or "text"
        self.standalone = self.path is not None if standalone is None else standalone
        if self.format == "pdf":
            find_pdflatex()

    def write_document(self, document: Document) -> None:
        if self.path:
            content = (
                document.pdf() if self.format == "pdf" else self._render_document(document).encode()
            )
            figures = render_figure_files(document.blocks) if self.format == "latex" else {}
            figure_contents = {
                self.path.with_name(name): figure for name, figure in figures.items()
            }
            _write_and_report({self.path: content, **figure_contents})
        elif self.format == "text":
            print_document(document)
        else:
            write_stdout(self._render_document(document))

    def _render_document(self, document: Document) -> str:
        if self.format == "latex":
            return document.latex(self.standalone)
        return getattr(document, self.format)()


def write_source(source: str, path: Path | None, protected_path: str) -> None:
    if path := _validate_output_path(path, protected_path):
        _write_and_report({path: source.encode()})
    else:
        write_stdout(source)


def _write_and_report(contents: dict[Path, bytes]) -> None:
    write_files(contents)
    for path in contents:
        if path.is_file():
            print_message(f"Wrote {path}")


def _validate_output_path(path: Path | None, protected_path: str) -> Path | None:
    """Return the file to write, or None for standard output. Reject `protected_path`."""
    if path is None or path == Path("-"):
        return None
    check_writable(path)
    if path.exists() and os.path.exists(protected_path) and path.samefile(protected_path):
        raise DeriveError(f"{path} is the problem's own file. Give -o another name.")
    if path.suffix.lower() == ".loss":
        raise DeriveError(f"{path} is the name of a problem file. Give -o another name.")
    return path


def _infer_format(path: Path, requested_format: str | None) -> str:
    implied = _FORMATS.get(path.suffix.lower())
    if (
        requested_format
        and implied
        and requested_format != implied
        and (requested_format, implied) != ("latex", "pdf")
    ):
        raise DeriveError(
            f"{path} names a {implied} file, but --format asks for {requested_format}."
        )
    if format := implied or requested_format:
        return format
    raise DeriveError(
        f"The name {path} does not say which format to write. "
        "End it in .tex, .pdf, .html, .md or .txt."
    )
