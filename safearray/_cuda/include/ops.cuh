// One scalar function per row of the op table, under NumPy's name and with NumPy's values.
// Operands arrive in the loop's dtype, 16-bit floats widened. The result is cast to the loop's.
#pragma once
#include "ops_arithmetic.cuh"
#include "ops_comparison.cuh"
#include "ops_exponential.cuh"
