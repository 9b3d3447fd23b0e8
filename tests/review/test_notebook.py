from xml.etree import ElementTree

import pytest
from pygments.token import Error, Keyword, Name

import symml
from symml.logic.syntax.pygments_lexer import SymmlLexer
from symml.review.notebook import html

MARKUP = "<script>&$1"


def render_visible_text(item):
    """Return the visible text of `item`'s HTML, which must be well formed and have no script."""
    page = ElementTree.fromstring(f"<div>{html(item).replace('<details open', '<details')}</div>")
    assert not list(page.iter("script"))
    return "".join(page.itertext())


def test_html_escapes_knowledge_base_text():
    kb = symml.KnowledgeBase.parse(f"q('{MARKUP}'). p(X) :- q(X).")
    for item in (kb, kb.program, kb.query("p(X)"), kb.why("p(X)"), kb.trace()):
        assert MARKUP in render_visible_text(item)


@pytest.mark.parametrize("spec", ["tree", "naive_bayes"])
def test_html_escapes_model_text(spec):
    learner = symml.from_spec(spec)
    assert "not fitted" in render_visible_text(learner)
    assert MARKUP in render_visible_text(
        learner.fit({MARKUP: [MARKUP, "b"] * 5}, [MARKUP, "y"] * 5)
    )


def test_html_truncates_large_results():
    kb = symml.KnowledgeBase.parse("n(0). n(N) :- n(M), M < 300, N is M + 1.")
    assert "251 more" in render_visible_text(kb.query("n(X)"))
    assert len(render_visible_text(kb.why("n(300)"))) < 5000


def test_lexer_preserves_every_character(examples):
    for path in examples.glob("*.kb"):
        tokens = list(SymmlLexer().get_tokens(text := path.read_text(encoding="utf-8")))
        assert "".join(value for _, value in tokens) == text
        assert Error not in dict(tokens)


def test_lexer_recognizes_keywords_by_context():
    tokens = list(SymmlLexer().get_tokens("observation(Åge). observation d1 {}"))
    assert {(Name.Function, "observation"), (Keyword.Declaration, "observation")} < set(tokens)
    assert (Name.Variable, "Åge") in tokens
