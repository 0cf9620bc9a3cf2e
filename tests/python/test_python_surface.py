"""Whatever is pinned must stay. An addition passes, and `make pins` pins it once the user docs show it."""

import pytest
from python_surface import PINNED, is_documented, surface

import ingot


def broken():
    return sorted(set(PINNED.read_text().splitlines()) - set(surface()))


def test_nothing_pinned_has_gone_or_changed():
    assert broken() == []


def test_the_user_docs_show_all_that_is_pinned():
    assert [line for line in PINNED.read_text().splitlines() if not is_documented(line)] == []
    assert not is_documented("ingot.build takes never_shown=0 by name")


@pytest.mark.parametrize(
    ("replacement", "breaks"),
    [
        (lambda self, threads=0, *, added=None: None, False),
        (lambda self, threads=1: None, True),
        (lambda self, cores=0: None, True),
        (lambda self, added=None, threads=0: None, True),
        (lambda self, threads=0, *, added: None, True),
        (None, True),
    ],
)
def test_a_break_is_caught_and_an_addition_is_not(monkeypatch, replacement, breaks):
    monkeypatch.setattr(ingot.Engine, "create_context", replacement)
    assert bool(broken()) == breaks
