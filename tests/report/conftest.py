import pytest

from gpudiff.report import correlation, expression


@pytest.fixture
def without_pictures(monkeypatch):
    """Drawing is most of the cost of a page."""
    for module in correlation, expression:
        monkeypatch.setattr(module, "draw", lambda *_: "data:,")
