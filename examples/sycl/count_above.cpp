// Counts, on any SYCL device, the values above a threshold. At -O2, a debugger cannot print `sum` in
// pick_threshold.
#include <cstdio>
#include <sycl/sycl.hpp>

constexpr int count = 64;

__attribute__((noinline)) int pick_threshold(const int* values) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += values[i];
  int mean = sum / count;
  std::printf("mean %d\n", mean);
  return mean + 10;  // break here
}

int main() {
  sycl::queue queue;
  int* values = sycl::malloc_shared<int>(count, queue);
  for (int i = 0; i < count; i++) values[i] = i;
  const int threshold = pick_threshold(values);

  queue.parallel_for(sycl::range<1>(count), [=](sycl::id<1> i) {
    values[i] = values[i] > threshold;
  }).wait();

  int above = 0;
  for (int i = 0; i < count; i++) above += values[i];
  std::printf("%d values above %d\n", above, threshold);
  sycl::free(values, queue);
}
