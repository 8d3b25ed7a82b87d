//! Neural fields for Rust.

mod camera;
pub mod demo;
mod formats;
pub mod metrics;
mod picture;
mod rays;
mod scene;
mod tasks;

pub use camera::{Camera, Lens, Pose, Ray};
pub use hashfield_core::config::FieldConfig;
pub use hashfield_core::field::{
    Array, Backward, Batch, Field, Forward, Gradients, Objective, OutputWeights, Sample, Trainer,
};
pub use hashfield_core::kernel::{Flag, Int, Lift, Real};
pub use hashfield_core::optimize::Status;
pub use hashfield_core::spec::{self, FieldSpec};
pub use hashfield_core::{Error, Result};
pub use picture::{ColorSpace, FloatPicture, Picture};
pub use scene::{Bounds, Frame, Orbit, Report, Scene, SceneOptions, Skipped};
pub use tasks::nerf;
