"""The command, ``python -m safearray``."""

from safearray._runner.command import main

main()
