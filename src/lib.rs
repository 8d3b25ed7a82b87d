//! Neural fields for Rust.

mod camera;
pub mod demo;
mod device;
mod formats;
mod mesh;
pub mod metrics;
mod picture;
mod rays;
mod scene;
mod tasks;
mod volume;

pub use camera::{Camera, Lens, Pose, Ray};
pub use device::{Backend, DeviceListing, DeviceRequest, Tier, devices};
pub use hashfield_core::config::FieldConfig;
pub use hashfield_core::field::{
    Array, Backward, Batch, Field, Forward, Gradients, Objective, OutputWeights, Sample, Trainer,
};
pub use hashfield_core::kernel::{Flag, Int, Lift, Real};
pub use hashfield_core::optimize::Status;
pub use hashfield_core::spec::{self, FieldSpec};
pub use hashfield_core::{Counters, Device, DeviceInfo, Error, Readback, Result};
pub use mesh::{Mesh, MeshOptions};
pub use picture::{ColorSpace, FloatPicture, Picture};
pub use scene::{Bounds, Frame, Orbit, Report, Scene, SceneOptions, Skipped};
pub use tasks::{fit, nerf, sdf};
pub use volume::{Scalar, Volume};
