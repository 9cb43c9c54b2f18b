from build_support.compiler import compile_core

compile_core()
