//! The wgpu backend of hashfield: every op as WGSL, on Vulkan, Metal, DX12 and WebGPU.
//!
//! `hashfield-shaders` says which dispatches an op is made of. This crate owns the device: it compiles their shaders,
//! binds their memory, and submits them or records them into an application's encoder.
//!
//! ```no_run
//! if let Some(adapter) = hashfield_wgpu::adapters().first() {
//!     let device = adapter.open_checked(None)?;
//!     println!("{} on the {} tier", device.info().name, device.info().tier);
//! }
//! # Ok::<(), hashfield_core::Error>(())
//! ```

mod adapter;
mod backend;
mod connection;
mod function;
mod gpu;
mod health;
mod memory;
mod painter;
mod pipeline;
mod pool;
mod program;
mod queue;
mod recording;
mod shared;
mod subgroups;
mod tiers;

pub use adapter::{Adapter, Tier, adapters, adapters_async};
pub use function::WgslFunction;
pub use painter::Painter;
pub use shared::{Activity, SharedWgpu};
pub use wgpu;

/// There, nothing can wait, callbacks come from the event loop, and errors come late.
const IS_BROWSER: bool = cfg!(target_family = "wasm");
