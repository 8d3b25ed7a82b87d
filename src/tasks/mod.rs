//! Whole jobs, built from fields and rays.

pub mod nerf;
