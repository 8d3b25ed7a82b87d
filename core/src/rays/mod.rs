//! The stages of volume rendering, for any field and any rendering equation.

mod batch;
mod blend;
mod cells;
mod faults;
mod geometry;
mod losses;
mod march;
mod occupancy;
mod samples;
mod strata;
mod sums;
mod survey;
mod trace;
mod triple;
mod visibility;
mod waves;
mod weights;

pub use batch::{CameraModel, Rays};
pub use blend::Blend;
pub use cells::Cells;
pub use geometry::{Ray, Sample, Triple, contract, remoteness};
pub use losses::Penalty;
pub use march::Steps;
pub use occupancy::OccupancyGrid;
pub use samples::{Counts, Listing, Samples};
pub use strata::Spacing;
pub use sums::{Depth, Prefix};
pub use survey::{Round, Survey};
pub use trace::{Hits, Tracing};
pub use triple::{dot, length, unit};
pub use visibility::Frustum;
pub use weights::{Opacity, Weights};
