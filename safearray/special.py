"""The functions of `scipy.special`, checked and giving SafeArrays. A GPU runs CuPy's versions.

SciPy itself calls these for a SafeArray when ``SCIPY_ARRAY_API=1``. It is imported on first use.
"""

import typing as _typing

if _typing.TYPE_CHECKING:
    from scipy.special import *  # noqa: F403
else:
    import importlib as _importlib

    from safearray._namespace.special import checked_special as _checked_special

    def __dir__():
        return _importlib.import_module("scipy.special").__all__

    def __getattr__(name):
        if name == "__all__":
            return __dir__()
        if name.startswith("_") or name not in __dir__():
            raise AttributeError(f"module 'safearray.special' has no attribute {name!r}")
        function = getattr(_importlib.import_module("scipy.special"), name)
        return globals().setdefault(name, _checked_special(name, function))
