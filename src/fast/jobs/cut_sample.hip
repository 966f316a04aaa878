// The sample on which a compiler must give the same bytes in two halves as in one piece. It includes no header.
#ifdef __HIP_DEVICE_COMPILE__
__attribute__((constant)) float table[4] = {1, 2, 3, 4};
__attribute__((device)) static float blend(float a, float b) { return a * b + 1 / (b + 2); }
__attribute__((device, noinline)) double far(double a, int n) { return n > 1 ? far(a * a + n, n - 1) : a; }
extern "C" __attribute__((global)) void sample(float* values, int count) {
  __attribute__((shared)) float near[8];
  for (int i = 0; i < 8; i++) near[i] = blend(values[i], table[i % 4]);
  for (int i = 0; i < count; i++) values[i] = near[i % 8] + far(values[i], count);
}
extern "C" __attribute__((global)) void strict(float* a, double* b) {
#pragma clang fp contract(off) reassociate(off)
  a[0] = a[1] * a[2] + a[3], b[0] = b[1] * b[2] + b[3];
}
#else
struct Shape {
  Shape();
  virtual ~Shape();
  virtual double area(double side) { return side * side + 1; }
};
Shape first;
int zeros[8];
thread_local int calls;
template <class T> __attribute__((always_inline)) inline T twice(T a) { return a + a; }
double sample(Shape& shape, int count, char* name) {
  Shape local;
  char copy[32] = "sample";
  __builtin_memcpy(name, copy, count);
  switch (calls++) { case 0: return twice(zeros[count]); case 1: return shape.area(count); }
  return [&] { return local.area(__atomic_add_fetch(zeros, 1, __ATOMIC_SEQ_CST)); }();
}
#endif
