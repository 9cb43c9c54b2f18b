"""The command, ``python -m safearray``."""

import sys

# Python has put the working folder first, where a `random.py` of the user's would hide its own.
_hidden = [] if sys.flags.safe_path else [sys.path.pop(0)]

from safearray._runner.command import main  # noqa: E402

sys.path[:0] = _hidden
main()
