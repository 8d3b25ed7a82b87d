//! Models: fields, networks and tables, with all their parameters in one vector.
//!
//! A [`Layout`] is built once, without a device. Each part that is added to it returns a handle, which holds no memory.
//! A [`Model`] then gives the layout parameters, and a kernel evaluates a part with those.
//!
//! ```
//! use hashfield::model::{Layout, Model};
//! use hashfield::spec::{FieldSpec, GridSpec, Network, Precision};
//! use hashfield::{Array, Backend};
//!
//! let mut layout = Layout::new();
//! let density = layout.field("density", &FieldSpec::new(3, GridSpec::hash().levels(4)).network(Network::new(64, 1), 1))?;
//! let gains = layout.table("gains", [10, 1], 1.0..=1.0)?;
//!
//! let device = Backend::Cpu.open()?;
//! let model = Model::new(&device, layout, Precision::F16, 7)?;
//! let rows = Array::from_rows(&device, &[[0.1, 0.2, 0.3, 4.0]])?; // A point, and which gain it has.
//! let values = Array::map("density", &[&rows], |row| {
//!     vec![density.at(&model, &row[..3])[0].exp() * gains.row(&model, row[3].to_int())[0]]
//! })?;
//! assert!((values.to_vec()?[0] - 1.0).abs() < 0.01);
//! # Ok::<(), hashfield::Error>(())
//! ```

pub use hashfield_core::model::{
    Choices, Constants, Encode, Encoder, Features, FieldModel, Layout, Mlp, Model, Role, Scalars, Set, Table, Tensor,
    Weights,
};
pub use hashfield_core::optimize::Training;
