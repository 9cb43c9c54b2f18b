// One scalar function per row of the op table, under NumPy's name and with NumPy's values.
// Operands arrive in the loop's dtype, 16-bit floats widened unless the row reads bits. The result
// is cast to the loop's. These names hide CUDA's own, which are therefore written with `::`.
#pragma once
#include "ops_arithmetic.cuh"
#include "ops_comparison.cuh"
#include "ops_exponential.cuh"
#include "ops_floating.cuh"
#include "ops_integer.cuh"
#include "ops_trigonometric.cuh"
#include "ops_tables.cuh"
