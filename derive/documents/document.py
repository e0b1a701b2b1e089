"""The format-independent document that every writer renders."""

from collections.abc import Sequence
from dataclasses import dataclass

from derive.documents import writers
from derive.documents.blocks import Block


@dataclass(frozen=True, repr=False)
class Document:
    title: str
    blocks: Sequence[Block]
    contents: bool = False  # whether its sections are numbered and listed at the start

    def text(self, width: int = 100, unicode: bool = True) -> str:
        return writers.render_text(self.title, self.blocks, width, unicode)

    def latex(self, document: bool = False) -> str:
        """A fragment that needs only amsmath and amssymb, or a complete one if `document`."""
        if document:
            return writers.render_latex_document(self.title, self.blocks, self.contents)
        return writers.render_latex_fragment(self.title, self.blocks)

    def markdown(self) -> str:
        return writers.render_markdown(self.title, self.blocks)

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return writers.render_html(self.title, self.blocks, self.contents)

    def pdf(self) -> bytes:
        return writers.render_pdf(self.latex(document=True), self.blocks)

    def _repr_markdown_(self) -> str:
        return writers.render_markdown(self.title, self.blocks, level=3)

    def __repr__(self) -> str:
        return self.text()
