//! The WGSL kernels of hashfield.
