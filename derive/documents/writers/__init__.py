"""A writer for each format. Each escapes text, whatever characters it contains."""

from derive.documents.writers.html_writer import render_html
from derive.documents.writers.latex_writer import render_latex_document, render_latex_fragment
from derive.documents.writers.markdown_writer import render_markdown
from derive.documents.writers.pdf_writer import find_pdflatex, render_figure_files, render_pdf
from derive.documents.writers.text_writer import render_text

__all__ = [
    "find_pdflatex",
    "render_figure_files",
    "render_html",
    "render_latex_document",
    "render_latex_fragment",
    "render_markdown",
    "render_pdf",
    "render_text",
]
