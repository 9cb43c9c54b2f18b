"""What ``pytest --safearray`` does. `pytest_safearray.py`, beside the package, has its options."""

import pickle
from collections.abc import Generator
from typing import Any

import pytest

from safearray._runner.findings import fault_of, record_of
from safearray._runner.options import Options
from safearray._runner.session import Session
from safearray._runner.summary import Summary, summarize, unacknowledged
from safearray._status.fault import Kind


def _allowed_kinds(mark: pytest.Mark) -> Kind:
    # Not sooner: it imports NumPy, and a conftest.py may have variables to set before that.
    import numpy  # noqa: F401

    from safearray._namespace.controls import chosen_kinds

    return chosen_kinds(mark.args or None)


class Plugin:
    def __init__(self, include: list[str]) -> None:
        try:
            self._session = Session(Options(tuple(include)))
        except ValueError as error:
            raise pytest.UsageError(f"--safearray: {error}") from None
        self._outside = self._session.take()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        """The faults of a test's fixtures count as its own, and those of imports as nobody's."""
        self._outside = self._outside.joined(self._session.take())
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._failing_on_faults(item, "call"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        return (yield from self._failing_on_faults(item, "teardown"))

    def _failing_on_faults(self, item: pytest.Item, phase: str) -> Generator[None, None, None]:
        try:
            yield
        except Exception as error:
            self._session.blame(error)
            raise
        finally:
            summary = self._judge(item)
            if summary.has_failed():
                item.add_report_section(phase, "safearray", summary.errors.explain())
        if summary.has_failed():
            pytest.fail(f"safearray: {summary.errors.first}", pytrace=False)

    def _judge(self, item: pytest.Item) -> Summary:
        findings = self._session.take()
        self._outside = self._outside.joined(findings._replace(faults=[], is_truncated=False))
        allowed = [_allowed_kinds(mark) for mark in item.iter_markers("allow_faults")]
        return summarize(
            findings, [f for f in unacknowledged(findings) if any(f.kind in k for k in allowed)]
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._outside = self._outside.joined(self._session.take())
        if hasattr(session.config, "workeroutput"):  # under pytest-xdist
            records = [record_of(fault) for fault in self._outside.faults]
            rest = self._outside._replace(faults=[])
            session.config.workeroutput["safearray"] = pickle.dumps((records, rest))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if "safearray" in getattr(node, "workeroutput", ()):
            records, rest = pickle.loads(node.workeroutput["safearray"])
            self._outside = self._outside.joined(rest._replace(faults=[*map(fault_of, records)]))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("safearray, apart from the faults of tests")
        terminalreporter.write_line(summarize(self._outside).text())

    def pytest_unconfigure(self) -> None:
        self._session.end()
