// What kernels call in the scheduler's library, which is built once and optimised.
#pragma once

struct dim3 { unsigned x, y, z; };
enum class Collective { SHUFFLE, BALLOT, MATCH };

#pragma GCC visibility push(default)
extern dim3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
int __syncthreads_or(int predicate);
void __nanosleep(unsigned nanoseconds);
unsigned long long emulator_collective(Collective, unsigned mask, unsigned long long value, int lane);
void emulator_require_aligned(const void* address, unsigned long bytes);

float half_bits_to_float(unsigned short bits);
unsigned short to_half_bits(float value);
unsigned short to_half_bits(double value);
float atomicAdd(float* cell, float update);
void post_add4(float* cells, float a, float b, float c, float d);
#pragma GCC visibility pop
