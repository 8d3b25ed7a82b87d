//! Models as tasks compose them: parts that record themselves on a [`Tape`](crate::kernel::Tape), over one buffer
//! of parameters.
//!
//! A [`Layout`] is built once, without a device. Each part added to it returns a handle that holds no memory:
//! the parameters reach it as an argument, [`Weights`], and a buffer only when a kernel is bound.
//!
//! ```
//! use hashfield_core::kernel::Tape;
//! use hashfield_core::model::{Layout, Weights};
//! use hashfield_core::spec::{GridSpec, Network};
//!
//! let mut layout = Layout::new();
//! let grid = layout.encoding("encoding", &GridSpec::hash().into(), 3, 16)?;
//! let density = layout.network("network", &Network::new(64, 1), grid.width(), 16)?;
//!
//! let tape = Tape::new();
//! let weights = Weights::new(&tape, &layout, true); // With a device: `parameters.on(&tape)`.
//! let position = tape.row(tape.slot("points", 3)).reals::<3>(0);
//! let outputs = density.trace(&weights, &grid.trace(&weights, &position));
//! tape.row(tape.slot("densities", 1)).set_real(0, outputs[0].exp());
//! tape.finish("density")?;
//! # Ok::<(), hashfield_core::Error>(())
//! ```

mod analytic;
mod encoding;
mod field;
mod initialize;
mod layout;
mod loss;
mod network;
mod parameters;

pub use encoding::Encoder;
pub use field::FieldModel;
pub use layout::{Layout, Role, Scalars, Tensor, Weights};
pub use network::Mlp;
pub(crate) use parameters::{PARAMETERS, TABLES, write_half_copy};
pub use parameters::{Parameters, Set};
