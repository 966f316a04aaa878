// Twenty heavy kernels, launched as lambdas through one template, as gtensor, AMReX, Kokkos and RAJA launch theirs.
// For a program, build it three times, with -DPART=1, 2 and 3.
#include <hip/hip_runtime.h>
#include <utility>

#ifndef PART
#define PART 1
#endif

template <class Body> __global__ void for_each_kernel(int count, Body body) {
  const int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) body(at);
}

template <class Body> void for_each(int count, Body body) { for_each_kernel<<<count / 64 + 1, 64>>>(count, body); }

template <int Seed> void relax(float* cells, int count) {
  for_each(count, [=] __device__(int at) {
    float row[16];
#pragma unroll
    for (int i = 0; i < 16; i++) row[i] = cells[at + i * Seed];
#pragma unroll
    for (int round = 1; round <= 6; round++)
#pragma unroll
      for (int i = 0; i < 16; i++) row[i] = row[(i + round) % 16] * Seed + row[i] / (2 + row[i] * row[i]);
#pragma unroll
    for (int i = 0; i < 16; i++) cells[at + i * count] = row[i];
  });
}

template <int Part, int... Seeds> int relax_all(float* cells, int count, std::integer_sequence<int, Seeds...>) {
  int status = 0;
  (relax<Seeds + 100 * Part>(cells, count), ...);
  return status;
}

template <int Part> int step(float* cells, int count) { return relax_all<Part>(cells, count, std::make_integer_sequence<int, 20>{}); }
template int step<PART>(float*, int);
