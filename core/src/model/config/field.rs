//! The whole config file of a plain field.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::document::blame;
use super::section::named;
use super::{Document, Place, Section, Setting};
use crate::spec::{Encoding, FieldSpec, Loss, Network, Optimizer, Precision};
use crate::{Error, Result};

named!(Precision { "f16" | "half" => F16, "f32" | "float" => F32 });

/// A config in tiny-cuda-nn's format: a field, with the loss and the optimizer that train it.
///
/// ```
/// # use hashfield::FieldConfig;
/// let config = FieldConfig::parse(r#"{
///     "encoding": { "otype": "HashGrid", "n_levels": 8, "n_features_per_level": 4 },
///     "network": { "n_neurons": 64, "n_hidden_layers": 1 }, // comments are fine
/// }"#)?;
/// assert_eq!(config.inputs(3).outputs(4).spec()?.parameters()?, 11_684_864);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FieldConfig {
    /// `n_input_dims`.
    pub inputs: Option<usize>,
    /// `n_output_dims`.
    pub outputs: Option<usize>,
    /// `encoding`.
    pub encoding: Encoding,
    /// `network`, unless its `otype` is `None`. If the key is absent, this is the default network.
    pub network: Option<Network>,
    /// `precision`.
    pub precision: Precision,
    /// `seed`.
    pub seed: u32,
    /// `loss`.
    pub loss: Loss,
    /// `optimizer`.
    pub optimizer: Optimizer,
    /// One line for each key that was ignored.
    pub warnings: Vec<String>,
    path: Option<PathBuf>,
}

impl FieldConfig {
    /// Reads a file and its `parent` chain, and logs its [`warnings`](Self::warnings).
    ///
    /// # Errors
    /// [`Error::File`], naming the key if a type is unknown or a value impossible.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Self::from_document(&Document::read(path)?).map(Self::logged)
    }

    /// Parses JSON text, and logs its [`warnings`](Self::warnings).
    ///
    /// # Errors
    /// [`Error::Invalid`] for malformed text; [`Error::Config`] for an unknown type or an impossible value.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_document(&Document::parse(text)?).map(Self::logged)
    }

    /// Reads a document, and logs nothing.
    pub fn from_document(document: &Document) -> Result<Self> {
        let (config, warnings) = document.extract(Self::from_section)?;
        Ok(Self { warnings, path: document.path().map(Path::to_owned), ..config })
    }

    /// Sets the number of inputs, whatever the file says.
    #[must_use]
    pub fn inputs(self, inputs: usize) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    /// Sets the number of outputs, whatever the file says.
    #[must_use]
    pub fn outputs(self, outputs: usize) -> Self {
        Self { outputs: Some(outputs), ..self }
    }

    /// The field that the config describes.
    ///
    /// # Errors
    /// If the number of inputs or outputs is unknown, or the encoding or the loss does not suit it.
    pub fn spec(&self) -> Result<FieldSpec> {
        self.checked_spec().map_err(|error| blame(self.path.as_deref(), error))
    }

    fn checked_spec(&self) -> Result<FieldSpec> {
        let missing = |key| Error::config(key, "is missing, and nothing else gives it");
        let inputs = self.inputs.ok_or_else(|| missing("n_input_dims"))?;
        let mut spec = FieldSpec::new(inputs, self.encoding.clone()).precision(self.precision).seed(self.seed);
        if let Some(network) = &self.network {
            spec = spec.network(network.clone(), self.outputs.ok_or_else(|| missing("n_output_dims"))?);
        }
        let outputs = spec.outputs()?;
        if let Some(asked) = self.outputs.filter(|&asked| asked != outputs) {
            return Err(Error::config("n_output_dims", format!("is {asked}, but the lone encoding gives {outputs}")));
        }
        self.loss.validate("loss", Some(outputs))?;
        Ok(spec)
    }

    fn from_section(root: &mut Section) -> Result<Self> {
        let is_none = |network: &Value| network["otype"].as_str().is_some_and(|name| name.eq_ignore_ascii_case("None"));
        Ok(Self {
            inputs: root.get("n_input_dims")?,
            outputs: root.get("n_output_dims")?,
            encoding: root.or("encoding", Encoding::default())?,
            network: match root.raw("network") {
                Some((network, _)) if is_none(network) => None,
                _ => Some(root.or("network", Network::default())?),
            },
            precision: root.or("precision", Precision::F16)?,
            seed: root.or("seed", FieldSpec::DEFAULT_SEED)?,
            loss: root.or("loss", Loss::default())?,
            optimizer: root.or("optimizer", Optimizer::default())?,
            warnings: Vec::new(),
            path: None,
        })
    }

    fn logged(self) -> Self {
        let file = self.path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default();
        self.warnings.iter().for_each(|warning| log::warn!("{file}{warning}"));
        self
    }
}

impl Setting for FieldSpec {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        place.object(value, FieldConfig::from_section)?.spec()
    }

    fn write(&self) -> Value {
        let mut value = json!({
            "n_input_dims": self.inputs,
            "encoding": self.encoding,
            "network": { "otype": "None" },
            "precision": self.precision.write(),
            "seed": self.seed,
        });
        if let Some((network, outputs)) = &self.network {
            (value["network"], value["n_output_dims"]) = (network.write(), outputs.write());
        }
        value
    }
}
