//! Whole jobs, built from the public graph.

pub mod fit;
mod levels;
pub mod nerf;
mod neus;
mod octrees;
mod probe;
pub(crate) mod replay;
pub mod sdf;
mod settings;
mod sizing;
mod thumbnail;
mod view;

pub use view::RenderOptions;
