//! The parts of a plain field.

use super::{Encoder, Layout, Mlp, Model, Weights};
use crate::kernel::Real;
use crate::spec::{FieldSpec, Initialization, require};
use crate::{Error, Result};

/// Features are padded to a multiple of this before a network.
const NETWORK_ALIGNMENT: usize = 16;

/// A [`FieldSpec`] in a [`Layout`]: an encoding and, usually, a network.
#[derive(Clone, Debug)]
pub struct FieldModel {
    encoder: Encoder,
    network: Option<Mlp>,
    outputs: usize,
}

impl Layout {
    /// Adds a field, whose tensors' names begin `name.encoding` and `name.network`. The spec's precision and seed count
    /// for nothing here: they are the [`Model`]'s.
    ///
    /// # Errors
    /// [`Error::Config`] if the spec is impossible.
    pub fn field(&mut self, name: &str, spec: &FieldSpec) -> Result<FieldModel> {
        FieldModel::named(&format!("{name}.encoding"), &format!("{name}.network"), spec, self)
    }
}

impl FieldModel {
    /// Adds a model's only field to `layout`, as the parts `encoding` and `network`.
    ///
    /// # Errors
    /// [`Error::Config`] if the spec is impossible.
    pub fn new(spec: &FieldSpec, layout: &mut Layout) -> Result<Self> {
        Self::named("encoding", "network", spec, layout)
    }

    fn named(encoding_name: &str, network_name: &str, spec: &FieldSpec, layout: &mut Layout) -> Result<Self> {
        let multiple = if spec.network.is_some() { NETWORK_ALIGNMENT } else { 1 };
        let encoder = layout.encoding(encoding_name, &spec.encoding, spec.inputs, multiple)?;
        if encoder.width() == 0 {
            return Err(Error::config(encoding_name, "gives no features, but a field needs at least one"));
        }
        let Some((network, outputs)) = &spec.network else {
            return Ok(Self { outputs: encoder.width(), encoder, network: None });
        };
        let possible = spec.inputs >= 3 || !matches!(network.initialization, Initialization::Sphere { .. });
        require(network_name, "initialization", "Sphere", possible, "another for fewer than 3 inputs")?;
        let network = Some(layout.network(network_name, network, encoder.width(), *outputs)?);
        Ok(Self { encoder, network, outputs: *outputs })
    }

    /// The number of outputs.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// Roughly the largest slope of a feature, which second-order passes must keep within f16.
    pub(crate) fn steepness(&self) -> f32 {
        self.encoder.steepness()
    }

    /// The outputs for `inputs`, with the parameters of `model`.
    ///
    /// # Panics
    /// If there are no inputs.
    pub fn at<'t>(&self, model: &Model, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        self.trace(&model.weights(inputs[0].thread()), inputs)
    }

    /// As [`at`](Self::at).
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let features = self.encoder.trace(weights, inputs);
        match &self.network {
            Some(network) => network.trace(weights, &features),
            None => features,
        }
    }
}
