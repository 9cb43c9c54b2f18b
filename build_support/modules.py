"""The modules that are compiled, and the extension that each is merged into.

They are those that every small call passes through. An extension may use only those before it.
There are several so that they build side by side.
"""

_BY_FOLDER = {
    "base": {
        "_status": """
            activity callsite history ledger merging occurrences origin policy reactions schedulers
            stacks
        """,
        "_ir": "powers selection shapes witness",
        "_backends": "kernel_calls protocol taping views",
        "_backends/cuda": """
            argument backend cublas cufft geometry launcher overlap pages plan_indexed plan_judge
            plan_lines plan_map plan_nonzero plan_poll plan_products plan_reduce shortcuts tapes
            view
        """,
    },
    "cpu": {
        "_backends/cpu": """
            accumulate backend conditions elements elementwise evaluate flags gather plan_map reduce
            scatter tally verdicts witnesses
        """,
    },
    "core": {
        "_core": """
            bind calls casts commit creation devices driver export folds hosted indexing inquiry
            keys operations plans reach reductions resolve storage views witnesses
        """,
        "_core/defer": "deferred launches layouts pending recorder scopes signatures sites terms",
    },
    "array": {
        "_routines": "arguments fft library registry results searching",
        "_routines/linalg": "contraction lu",
        "_routines/creation": "alike filled like ranges",
        "_routines/manipulation": "joins",
        "_routines/mathematics": "cumulative rounding totals",
        "_routines/statistics": "moments",
        "_interop": "cupy_kernels rows",
        "_interop/dask": "stack",
        "_fuse": "call",
        "_array": "array attributes conversions methods operators protocols",
        "_namespace": "dispatch",
    },
    "command": {
        "_backends/cuda/user_kernels": "copies launching",
        "_runner/device": """
            arrays copies functions gathers indexing judging kernels links methods moves operators
            outlines relaunches repeats scans transforms ufuncs unchecked verdicts
        """,
    },
}
# The paths of the sources in the package, by the name of their extension.
EXTENSIONS = {
    extension: [f"{folder}/{name}.py" for folder in folders for name in folders[folder].split()]
    for extension, folders in _BY_FOLDER.items()
}
MODULES = [source for sources in EXTENSIONS.values() for source in sources]


def module_name(source: str) -> str:
    return "safearray." + source.removesuffix(".py").replace("/", ".")
