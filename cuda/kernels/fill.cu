// Clears or copies words. A thread owns every so many words.
//
// These are kernels so that a program is a graph of kernels and nothing else.

extern "C" __global__ void clear(u32 *to, u32 words) {
    for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += gridDim.x * blockDim.x) to[i] = 0;
}

extern "C" __global__ void copy(const u32 *__restrict__ from, u32 *__restrict__ to, u32 words) {
    for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < words; i += gridDim.x * blockDim.x) to[i] = from[i];
}
