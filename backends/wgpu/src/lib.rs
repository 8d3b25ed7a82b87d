//! The wgpu backend of hashfield: every op as WGSL, on Vulkan, Metal and DX12.
//!
//! `hashfield-shaders` says which dispatches an op is made of. This crate owns the device: it compiles their shaders,
//! binds their memory and submits them.
//!
//! ```no_run
//! if let Some(adapter) = hashfield_wgpu::adapters().first() {
//!     let device = adapter.open(adapter.tier())?;
//!     println!("{} on the {} tier", device.info().name, device.info().tier);
//! }
//! # Ok::<(), hashfield_core::Error>(())
//! ```

mod adapter;
mod backend;
mod gpu;
mod pipeline;
mod program;
mod queue;

pub use adapter::{Adapter, Tier, adapters};
pub use wgpu;
