//! The CUDA backend of hashfield.
