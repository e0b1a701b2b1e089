"""Documents as PDF, through pdflatex."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from derive.documents.blocks import Block, Figure
from derive.documents.writers.common import render_image
from derive.expr import DeriveError

_TIMEOUT_SECONDS = 120
_OPTIONS = ["-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error"]


def render_pdf(source: str, blocks: Sequence[Block]) -> bytes:
    return compile_latex(source, render_figure_files(blocks))[0]


def render_figure_files(blocks: Sequence[Block]) -> dict[str, bytes]:
    """The files that the LaTeX of these blocks includes."""
    return {
        block.file_name: render_image(block, "pdf") for block in blocks if isinstance(block, Figure)
    }


def find_pdflatex() -> str:
    program = shutil.which("pdflatex")
    if program is None:
        raise DeriveError(
            "A PDF needs pdflatex, which is not installed. Write an .html file instead, which "
            "needs no TeX and prints from any browser; or install TeX Live "
            "(texlive-latex-recommended is enough)."
        )
    return program


def compile_latex(source: str, files: dict[str, bytes]) -> tuple[bytes, str]:
    """Return the PDF and the log. TeX runs in a temporary directory, without shell escape."""
    program = find_pdflatex()
    with TemporaryDirectory(prefix="derive-") as name:
        build_directory = Path(name)
        for file, content in {**files, "document.tex": source.encode()}.items():
            (build_directory / file).write_bytes(content)
        # The table of contents is read from the previous run's output.
        for _ in range(2 if r"\tableofcontents" in source else 1):
            log = _run_pdflatex(program, build_directory)
        return (build_directory / "document.pdf").read_bytes(), log


def _run_pdflatex(program: str, build_directory: Path) -> str:
    try:
        process = subprocess.run(
            [program, *_OPTIONS, "document.tex"],
            cwd=build_directory,
            env={**os.environ, "openin_any": "p", "openout_any": "p", "max_print_line": "1000"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise DeriveError(f"pdflatex did not finish in {_TIMEOUT_SECONDS} seconds.") from None
    if process.returncode:
        errors = [line[2:] for line in process.stdout.splitlines() if line.startswith("! ")]
        raise DeriveError(
            f"pdflatex stopped: {errors[0] if errors else process.stderr.strip()}\n"
            "It needs the packages of texlive-latex-recommended. An .html file needs no TeX."
        )
    return process.stdout
