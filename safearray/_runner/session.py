"""Checks all that a process and its children do from now on, and gathers what they find."""

import functools
import os
import shutil
import tempfile

from safearray._runner import options as stored
from safearray._runner.checks import Checks, running
from safearray._runner.findings import Findings
from safearray._runner.journal import Reader


class Session:
    """A process has one at a time. In a child of another session, it takes that one's place."""

    def __init__(self, options: stored.Options) -> None:
        paths, inherited = stored.included_paths(options), running()
        if inherited is not None:
            if not inherited.is_child:
                raise ValueError("this process is being checked already")
            inherited.flush()
            inherited.patches.undo()
        chosen = tempfile.tempdir  # which the program may yet set through TMPDIR
        self.folder, tempfile.tempdir = tempfile.mkdtemp(prefix="safearray-"), chosen
        self._save_options = functools.partial(stored.save, self.folder, options, paths)
        self._save_options()
        self.checks, self._reader = Checks(self.folder, is_child=False), Reader(self.folder)

    def blame(self, error: BaseException) -> None:
        """Record the bad index behind an exception that nobody has caught, if there is one."""
        if self.checks.explainer is not None:
            self.checks.explainer.blame(error)

    def take(self) -> Findings:
        """What has been found since the last time."""
        self.checks.flush()
        journal, finished = self.checks.journal, ""
        if journal.has_records:
            finished = journal.name
            journal.restart()
        return self._reader.take(finished)

    def remove_folder(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def restore_folder(self) -> None:
        """The process was about to end, and has not."""
        os.mkdir(self.folder, 0o700)
        self._save_options()
        self.checks.journal.restart()

    def end(self) -> None:
        if not self.checks.is_child:  # as the program's own fork is
            self.checks.patches.undo()
            self.remove_folder()
