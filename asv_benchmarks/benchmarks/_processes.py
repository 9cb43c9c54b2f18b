"""Runs scripts in new processes."""

import os
import subprocess
import sys
import tempfile


def output_of(*arguments: str, **variables: str) -> bytes:
    return subprocess.check_output([sys.executable, *arguments], env=os.environ | variables)


def output_with_empty_caches(*arguments: str, **variables: str) -> bytes:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty:
        return output_of(*arguments, XDG_CACHE_HOME=empty, CUDA_CACHE_DISABLE="1", **variables)
