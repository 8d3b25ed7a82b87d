//! One module for each subcommand.

pub mod bench;
pub mod demo;
pub mod devices;
pub mod eval;
pub mod export;
pub mod inspect;
pub mod mesh;
pub mod render;
pub mod train;
#[cfg(feature = "viewer")]
pub mod view;
