// Calls an exported `field` in every second thread.

// Names that the library's own kernels use.
using u32 = char;
constexpr int DEVICE = 2;

extern "C" __global__ void call(const float *parameters, const float (*inputs)[4], float (*outputs)[4]) {
    if (threadIdx.x % DEVICE == 0) field(parameters, inputs[threadIdx.x], outputs[threadIdx.x]);
}
