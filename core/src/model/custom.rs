//! Encodings that users write.

use std::fmt;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Layout, Weights};
use crate::kernel::Real;
use crate::spec::Encoding;
use crate::{Error, Result, lock};

/// An encoding of your own. It then stands wherever a built-in one does: in fields, composites, configs and model files,
/// on every backend, with derivatives of any order.
///
/// ```
/// use hashfield::model::{Encode, Layout, Table, Weights};
/// use hashfield::spec::Encoding;
/// use hashfield::{Array, Backend, Field, FieldSpec, Real, Result};
///
/// /// A polyline through trainable knots.
/// struct Polyline { knots: Table, segments: usize }
///
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Config { segments: usize }
///
/// impl Encode for Polyline {
///     const OTYPE: &str = "Polyline";
///     type Config = Config;
///
///     fn new(Config { segments }: Config, layout: &mut Layout, name: &str, _inputs: usize) -> Result<Self> {
///         Ok(Self { knots: layout.table(&format!("{name}.knots"), [segments + 1, 1], 0.0..=0.0)?, segments })
///     }
///
///     fn width(&self) -> usize { 1 }
///
///     fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
///         let x = inputs[0] * self.segments as f32;
///         let [left, right] = [0, 1].map(|side| self.knots.trace(weights, x.to_int() + side)[0]);
///         vec![left + (x - x.floor()) * (right - left)]
///     }
/// }
///
/// let device = Backend::Cpu.open()?;
/// let mut field = Field::new(&device, &FieldSpec::new(1, Encoding::custom::<Polyline>(&Config { segments: 2 })?))?;
/// field.set_tensor("encoding.knots", &[0.0, 4.0, 2.0])?;
/// assert_eq!(field.infer(&Array::new(&device, 1, &[0.25, 0.75])?)?.to_vec()?, [2.0, 3.0]);
/// # Ok::<(), hashfield::Error>(())
/// ```
pub trait Encode: Sized + Send + Sync + 'static {
    /// Its name in configs and model files. That of a built-in encoding keeps its meaning.
    const OTYPE: &str;

    /// The other keys of its section there: a struct.
    type Config: Serialize + DeserializeOwned;

    /// Adds its tables and other parts to `layout`, for so many `inputs`. Their names begin with `name` and a dot.
    fn new(config: Self::Config, layout: &mut Layout, name: &str, inputs: usize) -> Result<Self>;

    /// The number of features.
    fn width(&self) -> usize;

    /// Roughly the largest slope of a feature, if its parameters differ by 1: a grid's finest resolution. It keeps
    /// derivatives by the inputs within the range of f16.
    fn steepness(&self) -> f32 {
        1.0
    }

    /// The features of one row of `inputs`.
    fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>>;
}

type Trace = dyn for<'t> Fn(&Weights<'_, 't>, &[Real<'t>]) -> Vec<Real<'t>> + Send + Sync;
type Make = fn(&Map<String, Value>, &mut Layout, &str, usize) -> Result<Custom>;

static REGISTRY: Mutex<Vec<(&str, Make)>> = Mutex::new(Vec::new());

/// An [`Encode`] in a layout, or a built-in encoding that is written with the same public parts.
#[derive(Clone)]
pub(super) struct Custom {
    pub width: usize,
    pub steepness: f32,
    trace: Arc<Trace>,
}

impl Encoding {
    /// Lets this process read `E` from configs and model files, by its [`OTYPE`](Encode::OTYPE).
    pub fn register<E: Encode>() {
        let make: Make = |config, layout, name, inputs| {
            let config = serde_json::from_value(config.clone().into()).map_err(|cause| Error::config(name, cause))?;
            let encoding = E::new(config, layout, name, inputs)?;
            Ok(Custom::of(encoding.width(), encoding.steepness(), move |weights, inputs| {
                encoding.trace(weights, inputs)
            }))
        };
        let mut registry = lock(&REGISTRY);
        registry.retain(|(otype, _)| *otype != E::OTYPE);
        registry.push((E::OTYPE, make));
    }

    /// `E` with these settings. It is [registered](Self::register) too.
    ///
    /// # Errors
    /// If `config` is not a struct.
    pub fn custom<E: Encode>(config: &E::Config) -> Result<Self> {
        Self::register::<E>();
        match serde_json::to_value(config) {
            Ok(Value::Object(config)) => Ok(Self::Custom { otype: E::OTYPE.into(), config }),
            _ => Err(Error::config(E::OTYPE, "has a config that is no JSON object")),
        }
    }
}

/// The names of the users' encodings.
pub(crate) fn registered() -> Vec<&'static str> {
    lock(&REGISTRY).iter().map(|&(otype, _)| otype).collect()
}

impl Custom {
    pub fn of(
        width: usize,
        steepness: f32,
        trace: impl for<'t> Fn(&Weights<'_, 't>, &[Real<'t>]) -> Vec<Real<'t>> + Send + Sync + 'static,
    ) -> Self {
        Self { width, steepness, trace: Arc::new(trace) }
    }

    pub fn new(
        otype: &str,
        config: &Map<String, Value>,
        layout: &mut Layout,
        name: &str,
        inputs: usize,
    ) -> Result<Self> {
        let make = lock(&REGISTRY).iter().find(|(known, _)| *known == otype).map(|&(_, make)| make);
        let unknown = || Error::config(name, format!("is {otype}, which Encoding::register was not called for"));
        make.ok_or_else(unknown)?(config, layout, name, inputs)
    }

    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let mut features = (self.trace)(weights, inputs);
        if features.len() != self.width {
            weights.tape.mistake(format!("an encoding of width {} gave {} features", self.width, features.len()));
        }
        features.resize(self.width, weights.tape.real(0.0));
        features
    }
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Custom").field("width", &self.width).finish_non_exhaustive()
    }
}
