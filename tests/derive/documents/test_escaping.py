"""Every format displays the characters of a title literally, and interprets none."""

from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pylatexenc.latexencode import get_builtin_uni2latex_dict

from derive import Problem
from derive.documents import Document, build_statement
from derive.documents.blocks import Equations, Line, Paragraph
from derive.documents.writers.latex_escape import escape_latex
from derive.expr import ONE
from tests.derive.documents.tex import find_layout_errors, make_article, needs_tex, printed_words

TITLES = [
    r"100% of a_b & #1 costs $5 {x} ~y ^z \input{missing} \end{document}",
    "<script>alert('x')</script> <img src=x onerror=\"y\"> &amp;",
    "[link](target) *bold* `code` | $x$ \\(y\\) ![i](j) #",
    "^^5cinput missing ]",
]
SCRIPTS = "Régression Größe Łódź Nguyễn θ ≤ Σ² ½ Регрессия 岭回归 انحدار 🙂 “quoted” — e\u0301 \x1b"


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def make_document(text):
    return Document(text, [Paragraph(text), Equations((Line(ONE, "=", ONE, text),))])


@pytest.mark.parametrize("title", TITLES)
def test_html_escapes_text(title):
    page = Page(make_document(title).html())
    assert page.tags == Page(make_document("plain").html()).tags
    assert page.texts.count(title) == 4  # the tab, the heading, the paragraph and the reason


@given(st.sampled_from(TITLES) | st.text("ab <>&*_`[]()#|~$\\!-", min_size=1).map("a{}a".format))
def test_markdown_escapes_text(title):
    page = Page(MarkdownIt().render(Document(title, [Paragraph(title)]).markdown()))
    assert page.tags == ["h1", "p"]
    assert page.texts.count(title) == 2


def test_a_reason_cannot_close_markdown_mathematics():
    source = make_document("$$ <b> }").markdown()
    assert source.count("$$") == 2
    assert "<" not in source


def test_control_characters_do_not_reach_a_terminal():
    assert "\x1b" not in make_document("a\x1b[2Jb").text()


def test_text_without_unicode_is_ascii():
    text = make_document(SCRIPTS).text(unicode=False)
    assert text.isascii()
    assert "Regression Grosse" in text


@needs_tex
def test_latex_escapes_text():
    words = printed_words(Document("T", [Paragraph(each) for each in TITLES]).pdf())
    for run in ["100%", "& #1 costs $5 {x}", r"\input{missing}", "<script>", "5cinput missing ]"]:
        assert run in " ".join(words.split())


@needs_tex
def test_any_script_and_any_length_compile():
    sample = "".join(chr(code) for code in [*range(0x500), *range(0x1E00, 0x2300), 0x1D703, 0xD800])
    titles = [
        *TITLES,
        SCRIPTS,
        "w" * 300,
        *(sample[i : i + 200] for i in range(0, len(sample), 200)),
    ]
    assert (
        find_layout_errors(make_article(*(make_document(title).latex() for title in titles))) == []
    )
    assert find_layout_errors(make_document(SCRIPTS).latex(document=True)) == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [("θ", r"\ensuremath{\theta}"), ("⊗", r"\ensuremath{\otimes}"), ("ß", r"{\ss}"), ("Ж", "Zh")],
)
def test_latex_uses_a_command_or_a_transliteration(text, expected):
    assert escape_latex(text) == expected


@needs_tex
def test_every_character_that_pylatexenc_knows_compiles():
    paragraphs = (f"x {escape_latex(chr(code))}\\par" for code in get_builtin_uni2latex_dict())
    assert find_layout_errors(make_article(*paragraphs)) == []


@needs_tex
def test_names_with_underscores_compile():
    problem = Problem("learning_rate_2*norm(w_a_b - y_hat)^2", "w_a_b", "learning_rate_2: scalar")
    assert (
        find_layout_errors(
            make_article(build_statement(problem.objective).latex(), problem.gradient().latex())
        )
        == []
    )
