// Asks the GPU whether any value is above a threshold. For gfx10 and later, the kernel does not compile
// at -O0; at -O2, a debugger cannot print `sum` in pick_threshold.
#include <hip/hip_runtime.h>

#include <cstdio>

constexpr int count = 64;

__global__ void any_above(const int* values, int threshold, int* found) {
  *found = __syncthreads_or(values[threadIdx.x] > threshold);
}

__attribute__((noinline)) int pick_threshold(const int* values) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += values[i];
  int mean = sum / count;
  std::printf("mean %d\n", mean);
  return mean + 10;  // break here
}

int main() {
  int values[count];
  for (int i = 0; i < count; i++) values[i] = i;
  const int threshold = pick_threshold(values);

  int* device = nullptr;
  if (hipMalloc(&device, sizeof values + sizeof(int)) != hipSuccess) {
    std::puts("no GPU");
    return 1;
  }
  int found = 0;
  if (hipMemcpy(device, values, sizeof values, hipMemcpyHostToDevice) != hipSuccess) return 1;
  any_above<<<1, count>>>(device, threshold, device + count);
  if (hipMemcpy(&found, device + count, sizeof found, hipMemcpyDeviceToHost) != hipSuccess) return 1;
  std::printf("any above %d: %s\n", threshold, found ? "yes" : "no");
  return hipFree(device) != hipSuccess;
}
