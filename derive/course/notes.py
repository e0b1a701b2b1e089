"""The order of the chapters."""

from derive.course.block_builders import make_paragraph
from derive.documents import Document
from derive.expr import DeriveError

_PREFACE = """
These notes follow the syllabus of the linear regression lectures in Andrew Ng's CS229. Every step
of every derivation was checked on random data in high-precision arithmetic, which is strong
evidence but no proof. Every number and figure was computed as the notes were built. All the data
is synthetic: it comes from a seeded random generator, and describes no real house or person.
"""


def build_lecture_notes() -> Document:
    try:
        import numeric.plots  # noqa: F401
    except ModuleNotFoundError as missing:
        raise DeriveError(f"The notes have figures, and {missing}.") from None
    from derive.course import extensions, gradient_descent, noise_models, normal_equation

    chapters = [
        *gradient_descent.CHAPTERS,
        *normal_equation.CHAPTERS,
        *noise_models.CHAPTERS,
        *extensions.CHAPTERS,
    ]
    blocks = [make_paragraph(_PREFACE), *(block for chapter in chapters for block in chapter())]
    return Document("Linear regression", blocks, contents=True)
