//! What a model is, apart from any device: encodings, networks, losses and optimizers as plain values.
//!
//! A spec is built with its methods or read from JSON as part of a `FieldConfig`. Either way it is checked when a
//! model is laid out from it, and an error names the JSON key at fault. Defaults are tiny-cuda-nn's.

/// Gives a struct one builder method per listed field, named after it.
macro_rules! setters {
    ($($field:ident: $type:ty),* $(,)?) => {$(
        #[doc = concat!("Sets the field `", stringify!($field), "`.")]
        #[must_use]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $field.into();
            self
        }
    )*};
}

mod encoding;
mod field;
mod loss;
mod network;
mod octree;
mod optimizer;
mod preconditioned;

use std::fmt::Display;
use std::ops::RangeInclusive;

pub use encoding::{Boundary, Child, Encoding, GridHash, GridKind, GridSpec, Reduction};
pub use field::{FieldSpec, Precision};
pub use loss::Loss;
pub use network::{Activation, Initialization, Network};
pub(crate) use octree::Key;
pub use octree::{OctreeCells, OctreeSpec};
pub use optimizer::{Adam, Decay, Group, Novograd, Optimizer, Rule, Sgd, Wrapper};
pub use preconditioned::{Muon, Shampoo};

pub use crate::grid::Interpolation;
use crate::{Error, Result};

/// The most inputs, encoded features or outputs of one part.
pub(crate) const MAX_WIDTH: usize = crate::kernel::MAX_WIDTH as usize;

/// The path of `key` inside the object at `path`, which is empty for the root.
pub(crate) fn join(path: &str, key: &str) -> String {
    if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") }
}

/// Refuses a value outside `range`, and NaN.
pub(crate) fn within<T: PartialOrd + Display>(path: &str, key: &str, value: T, range: RangeInclusive<T>) -> Result<()> {
    let allowed = format!("from {} to {}", range.start(), range.end());
    require(path, key, &value, range.contains(&value), &allowed)
}

/// Refuses a value unless it is `valid`; `allowed` completes "must be".
pub(crate) fn require(path: &str, key: &str, value: impl Display, valid: bool, allowed: &str) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::config(join(path, key), format!("is {value}, but must be {allowed}"))) }
}

fn positive(path: &str, key: &str, value: f32) -> Result<()> {
    require(path, key, value, value.is_finite() && value > 0.0, "finite and above 0")
}
