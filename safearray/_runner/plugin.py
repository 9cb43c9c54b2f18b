"""What ``pytest --safearray`` does. `pytest_safearray.py`, beside the package, has its options."""

import pickle
from collections.abc import Generator
from typing import Any

import pytest

from safearray._namespace.controls import chosen_kinds
from safearray._runner.children import Family
from safearray._runner.session import Options
from safearray._runner.summary import summarize, unacknowledged


class Plugin:
    def __init__(self, include: list[str]) -> None:
        try:
            self._family = Family(Options(tuple(include)))
        except ValueError as error:
            raise pytest.UsageError(f"--safearray: {error}") from None
        self._outside = self._family.take()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        """The faults of a test's fixtures count as its own, and those of imports as nobody's."""
        self._outside = self._outside.joined(self._family.take())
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
        finally:
            summary = self._judge(item)
            if summary.has_failed():
                item.add_report_section(phase, "safearray", summary.errors.explain())
        if summary.has_failed():
            pytest.fail(f"safearray: {summary.errors.first}", pytrace=False)

    def _judge(self, item: pytest.Item) -> Any:
        findings = self._family.take()
        self._outside = self._outside.joined(findings._replace(faults=[], is_truncated=False))
        allowed = [chosen_kinds(mark.args or None) for mark in item.iter_markers("allow_faults")]
        return summarize(
            findings, [f for f in unacknowledged(findings) if any(f.kind in k for k in allowed)]
        )

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._outside = self._outside.joined(self._family.take())
        if hasattr(session.config, "workeroutput"):  # under pytest-xdist
            session.config.workeroutput["safearray"] = pickle.dumps(self._outside)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if "safearray" in getattr(node, "workeroutput", ()):
            self._outside = self._outside.joined(pickle.loads(node.workeroutput["safearray"]))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("safearray, apart from the faults of tests")
        terminalreporter.write_line(summarize(self._outside).text())

    def pytest_unconfigure(self) -> None:
        self._family.end()
