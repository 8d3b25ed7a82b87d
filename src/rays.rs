//! The stages of volume rendering, for any field and any rendering equation.
//!
//! A sampler turns [`Rays`] into [`Samples`]. A field is evaluated at their [positions](Samples::positions), and sums
//! along the rays turn its values into pixels or projections. Each stage takes and gives [`Array`](crate::Array)s, and
//! has its gradient beside it. Counts stay on the device, and nothing waits unless it says so.
//!
//! ```
//! use hashfield::rays::{Rays, Spacing};
//! use hashfield::{Array, Backend};
//!
//! let device = Backend::Cpu.open()?;
//! let rows = Array::from_rows(&device, &[[-1.0, 0.5, 0.5, 1.0, 0.0, 0.0]])?;
//! let samples = Rays::new(&device, &rows)?.within([0.0; 3], [1.0; 3])?.stratified(64, Spacing::Even)?;
//! // Fog of density 2, whose one channel is x.
//! let values = samples.map("fog", &[], |sample, _| vec![2.0 * sample.length, sample.position[0]])?;
//! let opacity = samples.composite(&values, 0.0)?.sums().to_vec()?[0];
//! assert!((opacity - (1.0 - (-2f32).exp())).abs() < 1e-5);
//! # Ok::<(), hashfield::Error>(())
//! ```
//!
//! On rays from an array of a [graph](crate::graph), every stage is recorded, and the graph derives the gradients.
//!
//! An [`OccupancyGrid`] and [`contract`] take the subject to fill the unit cube. The rest works in any units.

pub use hashfield_core::rays::*;

pub use crate::camera::device::{DeviceCamera, LensKinds};
