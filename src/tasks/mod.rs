//! Whole jobs, built from fields and rays.

mod budget;
mod clock;
pub mod fit;
pub mod nerf;
