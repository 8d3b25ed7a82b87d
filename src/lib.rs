//! Neural fields for Rust.

mod camera;
pub mod demo;
mod formats;
pub mod metrics;
mod picture;
mod scene;

pub use camera::{Camera, Lens, Pose, Ray};
pub use hashfield_core::{Error, Result};
pub use picture::{ColorSpace, FloatPicture, Picture};
pub use scene::{Bounds, Frame, Orbit, Report, Scene, SceneOptions, Skipped};
