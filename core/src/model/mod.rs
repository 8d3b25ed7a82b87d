//! Models: fields, networks and tables, with all their parameters in one vector.

mod analytic;
pub mod checkpoint;
mod codes;
pub mod config;
mod custom;
mod encoding;
mod field;
mod initialize;
mod layout;
mod loss;
mod network;
mod octree;
mod parameters;
mod permutohedral;
pub mod spec;
mod table;
mod weights;

pub use custom::Encode;
pub(crate) use custom::registered;
pub use encoding::Encoder;
pub use field::FieldModel;
pub(crate) use layout::{BITS, CHOICES, GRIDS};
pub use layout::{Layout, Role, Tensor};
pub use network::Mlp;
pub(crate) use parameters::{ACTIVE_LEVELS, PARAMETERS, TABLES, Version, write_half_copy};
pub use parameters::{Model, Set};
pub use table::{Choices, Constants, Features, Scalars, Table};
pub use weights::Weights;
