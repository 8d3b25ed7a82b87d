//! A whole field.

use super::{Encoding, Network};
use crate::Result;
use crate::model::{FieldModel, Layout};

/// How tables are read and matrices multiplied. Master weights, sums of gradients and moments are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// In f16 on a device where that is faster, else in f32.
    #[default]
    F16,
    /// In f32 everywhere.
    F32,
}

/// A function from rows of inputs to rows of outputs: an encoding, and usually a network after it.
///
/// ```
/// use hashfield::spec::{FieldSpec, GridSpec, Network};
///
/// let grid = GridSpec::hash().log2_hashmap_size(15).per_level_scale(1.5);
/// let spec = FieldSpec::new(2, grid).network(Network::new(64, 2), 3);
/// assert_eq!(spec.parameters()?, 715_536);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct FieldSpec {
    /// The number of inputs.
    pub inputs: usize,
    /// What encodes them. For a lone network this is [`Encoding::IDENTITY`].
    pub encoding: Encoding,
    /// The network and its number of outputs. Without one, the outputs are the encoding's features, unpadded.
    pub network: Option<(Network, usize)>,
    /// The precision of tables and matrix products. Default f16, on devices that have it.
    pub precision: Precision,
    /// Decides the initial parameters. Default 1337.
    pub seed: u32,
}

impl FieldSpec {
    /// The seed of a spec that is given none.
    pub const DEFAULT_SEED: u32 = 1337;

    /// A lone encoding of `inputs` inputs.
    pub fn new(inputs: usize, encoding: impl Into<Encoding>) -> Self {
        Self { inputs, encoding: encoding.into(), network: None, precision: Precision::F16, seed: Self::DEFAULT_SEED }
    }

    /// Follows the encoding with a network of `outputs` outputs.
    #[must_use]
    pub fn network(self, network: Network, outputs: usize) -> Self {
        Self { network: Some((network, outputs)), ..self }
    }

    setters!(precision: Precision, seed: u32);

    /// The number of outputs.
    ///
    /// # Errors
    /// [`Error::Config`](crate::Error::Config) if the spec is impossible.
    pub fn outputs(&self) -> Result<usize> {
        Ok(FieldModel::new(self, &mut Layout::new())?.outputs())
    }

    /// The length of the flat parameter vector, which is tiny-cuda-nn's. Needs no device.
    ///
    /// # Errors
    /// [`Error::Config`](crate::Error::Config) if the spec is impossible.
    pub fn parameters(&self) -> Result<usize> {
        let mut layout = Layout::new();
        FieldModel::new(self, &mut layout)?;
        Ok(layout.flat_len())
    }
}
