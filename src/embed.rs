//! Training and inference on an application's own GPU device, in its buffers and shaders.
//!
//! | | wgpu | CUDA |
//! |---|---|---|
//! | The application's device and memory | `SharedWgpu` | `SharedCuda`, `SharedSlice` |
//! | A field in its shaders or kernels | `WgslFunction` | `CudaFunction` |
//! | Pixels into its textures | `Painter` | |
//!
//! A device cannot cross major versions of `wgpu` or minor versions of `cudarc`, so those in use are exported here.

#[cfg(feature = "cuda")]
pub use hashfield_cuda::{CudaFunction, SharedCuda, SharedSlice, cudarc};
#[cfg(feature = "wgpu")]
pub use hashfield_wgpu::{Painter, SharedWgpu, WgslFunction, wgpu};
