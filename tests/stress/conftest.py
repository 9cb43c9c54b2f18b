import contextlib

import pytest

from safearray._backends.cuda import pages


@pytest.fixture
def tiny_pages(device, xp, monkeypatch):
    """Makes every GPU operation open a page of status, and move the earlier pages along."""
    monkeypatch.setattr(pages, "SLOTS", 1)
    with contextlib.nullcontext() if device == "cpu" else xp.cuda.Stream():  # has no page yet
        yield
