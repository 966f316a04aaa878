// Template-heavy device code, as in math libraries: 48 kernels of unrolled expression templates.
#include <hip/hip_runtime.h>

#include <cstdio>

template <typename T, int N>
struct Vec {
  T at[N];
  __host__ __device__ T operator[](int i) const { return at[i]; }
};

template <typename L, typename R>
struct Sum {
  L left;
  R right;
  __host__ __device__ auto operator[](int i) const -> decltype(left[i] + right[i]) { return left[i] + right[i]; }
};

template <typename L, typename R>
struct Product {
  L left;
  R right;
  __host__ __device__ auto operator[](int i) const -> decltype(left[i] * right[i]) { return left[i] * right[i]; }
};

// Horner's rule, as a type.
template <typename V, int Degree>
struct Polynomial {
  using Lower = Polynomial<V, Degree - 1>;
  using Type = Sum<Product<typename Lower::Type, V>, V>;
  __host__ __device__ static Type of(const V& x) { return {{Lower::of(x), x}, x}; }
};

template <typename V>
struct Polynomial<V, 0> {
  using Type = V;
  __host__ __device__ static Type of(const V& x) { return x; }
};

template <typename T, int N, int Degree>
__global__ void evaluate(Vec<T, N>* values) {
  auto& value = values[blockIdx.x * blockDim.x + threadIdx.x];
  auto expression = Polynomial<Vec<T, N>, Degree>::of(value);
  for (int i = 0; i < N; i++) value.at[i] = expression[i];
}

template <typename T, int N, int Degree>
struct Launch {
  static void all(void* values) {
    evaluate<T, N, Degree><<<1, 64>>>(static_cast<Vec<T, N>*>(values));
    Launch<T, N, Degree - 1>::all(values);
  }
};

template <typename T, int N>
struct Launch<T, N, 0> {
  static void all(void*) {}
};

__attribute__((noinline)) int plan(int items) {
  int block = items > 1000 ? 256 : 64;
  int blocks = (items + block - 1) / block;
  int padded = blocks * block;
  float waste = 1.0f - float(items) / padded;
  int bytes = padded * sizeof(Vec<double, 4>);
  std::printf("%d bytes, %.2f wasted\n", bytes, waste);
  return std::puts("planned");  // break here
}

int main(int argc, char**) {
  void* values = nullptr;
  if (plan(1234 * argc) < 0 || hipMalloc(&values, 64 * sizeof(Vec<double, 4>)) != hipSuccess) return 1;
  Launch<float, 2, 12>::all(values);
  Launch<float, 4, 12>::all(values);
  Launch<double, 2, 12>::all(values);
  Launch<double, 4, 12>::all(values);
  return hipFree(values) != hipSuccess;
}
