//! The CUDA kernels of hashfield.
