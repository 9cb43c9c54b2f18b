"""Runs a case in this process as the command would."""

import contextlib
from collections.abc import Iterator
from unittest import mock

from safearray._runner.options import Options
from safearray._runner.session import Session
from safearray._status import owners


@contextlib.contextmanager
def as_under_the_command() -> Iterator[None]:
    """The lines that hold the clock are no part of the program, and would be new to each check."""
    packages = (*owners.INTERNAL_PACKAGES, __name__.partition(".")[0])
    with mock.patch.object(owners, "INTERNAL_PACKAGES", packages):
        session = Session(Options())
        try:
            yield
        finally:
            session.end()
