"""Runs pdflatex on the writers' output."""

import re
import shutil
import subprocess

import pytest

from derive.documents.writers.pdf_writer import compile_latex

needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def make_article(*fragments):
    """An article with only the two packages that a fragment may need."""
    opening = "\\documentclass{article}\\usepackage{amsmath,amssymb}\\begin{document}\n"
    return opening + "\n".join(fragments) + "\n\\end{document}\n"


def find_layout_errors(source, files=None):
    """Return each overfull line with its source, and each missing glyph."""
    log = compile_latex(source, files or {})[1]
    lines = source.splitlines()
    overfull = re.findall(r"Overfull \\hbox \((.*?)\).*? lines? (\d+)", log)
    errors = [f"{excess}: {lines[int(number) - 2 : int(number)]}" for excess, number in overfull]
    return errors + re.findall(r"Missing character.*|Overfull \\vbox.*", log)


def printed_words(pdf):
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not installed")
    run = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True)
    return run.stdout.decode()
