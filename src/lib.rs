//! Neural fields for Rust: hash encodings, fused MLPs and ray marching on CUDA, wgpu and the CPU.
//!
//! Everything runs on a [`Device`], and the same code runs on each kind. [`Backend::Auto`] takes the fastest that
//! works.
//!
//! ```
//! use hashfield::{Array, Backend, FieldConfig, Trainer};
//!
//! let device = Backend::Auto.open()?;
//! let config = FieldConfig::parse(
//!     r#"{ "encoding": { "otype": "HashGrid", "n_levels": 4, "log2_hashmap_size": 10 },
//!          "network": { "otype": "FullyFusedMLP", "n_neurons": 16, "n_hidden_layers": 1 },
//!          "optimizer": { "otype": "Adam", "learning_rate": 0.01 }, "loss": { "otype": "L2" } }"#,
//! )?;
//! let mut trainer = Trainer::from_config(&device, &config.inputs(2).outputs(1))?;
//! let points = Array::from_rows(&device, &[[0.2, 0.3], [0.8, 0.6]])?;
//! let values = Array::from_rows(&device, &[[0.25], [0.75]])?;
//! for _ in 0..200 {
//!     trainer.step(&points, &values)?;
//! }
//! let predicted = trainer.field().infer(&points)?.to_vec()?;
//! assert!((predicted[1] - 0.75).abs() < 0.05);
//! # Ok::<(), hashfield::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Learn new views, or a surface, from posed photos | [`Scene`], [`nerf`] |
//! | Fit an image or a volume | [`fit`] |
//! | Fit a signed distance to a mesh or a point cloud | [`Mesh`], [`sdf`] |
//! | Train a field on your own data, or with your own loss | [`FieldConfig`] or [`FieldSpec`], [`Trainer`], [`Objective`] |
//! | Differentiate a field once or twice yourself | [`Field`] |
//! | Compose fields, tables, maths and rays into a model of your own, with derived gradients | [`graph`], [`model`], [`train`] |
//! | Sample and integrate any field along rays | [`rays`] |
//! | Make small files, shaders, textured meshes and films of a model | `export` |
//! | Train and infer on your application's own GPU device, or in its shaders | [`embed`] |
//!
//! Calls queue work on the device and return, unless their documentation says that they wait. Bad input is an [`Error`]
//! that names the cause. Warnings go to the [`log`] crate; the library never prints.
//!
//! # Features
//!
//! All are on by default. `wgpu` and `cuda` add those backends, and neither needs a GPU or a toolkit to build; the CPU
//! backend is always there. `formats` adds the `open` and `save` of pictures, volumes, meshes and scenes, and
//! `export` the module of that name.

// Some of what the other modules offer serves only the readers and the exports.
#![cfg_attr(not(feature = "export"), allow(dead_code, unused_imports))]

mod camera;
mod data;
pub mod demo;
mod device;
pub mod embed;
#[cfg(feature = "export")]
pub mod export;
#[cfg(feature = "formats")]
mod formats;
pub mod metrics;
pub mod model;
pub mod rays;
mod tasks;
pub mod train;

pub use camera::{Camera, Lens, Pose, Ray, Shutter};
pub use data::material::Material;
pub use data::mesh::{Mesh, MeshOptions};
pub use data::path::{CameraPath, Keyframe};
pub use data::picture::{ColorSpace, FloatPicture, Picture};
pub use data::scene::{Bounds, Frame, Orbit, Scene, SceneReport, Skipped};
pub use data::series::Series;
pub use data::volume::Volume;
pub use device::{Backend, DeviceListing, DeviceRequest, Tier, devices};
#[cfg(feature = "formats")]
pub use formats::{Scalar, SceneOptions};
pub use hashfield_core::checkpoint::Checkpoint;
pub use hashfield_core::config::{self, FieldConfig};
pub use hashfield_core::field::{
    Backward, Batch, Field, Forward, Gradients, Objective, OutputWeights, Sample, Trainer,
};
pub use hashfield_core::graph::{self, Array, Graph, RowCount, Snapshot};
pub use hashfield_core::kernel::{Flag, Int, Lift, Real};
pub use hashfield_core::optimize::{Stage, Status};
pub use hashfield_core::spec::{self, FieldSpec};
pub use hashfield_core::{Counters, Device, DeviceInfo, Error, Readback, Result, block_on, file};
pub use model::Model;
pub use tasks::{RenderOptions, fit, nerf, sdf};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
