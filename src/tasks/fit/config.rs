//! Config files for fitted fields, and the defaults that fill their gaps.

use super::domain::Domain;
use super::{Account, Signal};
use crate::config::Document;
use crate::spec::{Adam, Encoding, GridSpec, Loss, Network, Optimizer};
use crate::tasks::sizing::Sizing;
use crate::train::{Config, Kind};
use crate::{DeviceInfo, Result};
use serde_json::{Value, json};

use crate::{FieldConfig, FieldSpec};

/// The keys of a config that replace a default.
const SECTIONS: [&str; 6] = ["encoding", "network", "precision", "seed", "loss", "optimizer"];

/// The least and the most entries in a level of the default grid, as powers of two. Every step visits every
/// parameter, which the CPU can afford for fewer.
const MIN_LOG2_ENTRIES: u32 = 8;
const MAX_LOG2_ENTRIES_ON_GPU: u32 = 22;
const MAX_LOG2_ENTRIES_ON_CPU: u32 = 17;

/// More than the buffer of a default model holds besides its parameters.
const PADDING_WORDS: u32 = 1024;

/// What to use instead of the defaults, in the format of tiny-cuda-nn's config files.
///
/// Each of the sections `encoding`, `network`, `loss` and `optimizer` replaces a default whole. The signal decides the
/// numbers of inputs and outputs, and a grid without a `per_level_scale` ends at its resolution.
pub type FitConfig = Config<FitKind>;

/// Says that options or a config are for a picture or a volume.
#[derive(Clone, Copy, Debug, Default)]
pub struct FitKind;

impl Kind for FitKind {
    fn warnings(document: &Document) -> Result<Vec<String>> {
        Ok(FieldConfig::from_document(document)?.warnings)
    }
}

impl FitConfig {
    /// The whole config for a signal whose longest side has `resolution` samples. What is left open comes from `base`.
    pub(super) fn over(&self, base: FieldConfig, resolution: u32) -> Result<FieldConfig> {
        let Some(document) = &self.document else { return Ok(base) };
        let (given, mut whole) = (document.value(), write(&base)?);
        for key in ["n_input_dims", "n_output_dims"] {
            if !given[key].is_null() && given[key].as_f64() != whole[key].as_f64() {
                log::warn!("the config's {key} is {}, but the data's {} is used", given[key], whole[key]);
            }
        }
        for key in SECTIONS.into_iter().filter(|&key| !given[key].is_null()) {
            whole[key] = given[key].clone();
        }
        let checked = read(whole).and_then(|mut config| {
            config.encoding = config.encoding.reaching(resolution.into());
            config.spec().map(|_| config)
        });
        checked.map_err(|error| document.blame(error))
    }
}

/// A hash grid that ends at the signal's resolution, with the largest table that leaves the model fewer parameters
/// than the signal has values, and fits one of the device's buffers.
pub(super) fn defaults<S: Signal>(device: &DeviceInfo, domain: &Domain<S>) -> Result<FieldConfig> {
    let (sides, channels) = (domain.size.as_ref(), domain.ranges.len());
    // A level of two vertices a side gives the same features at both centres of its last axis.
    let resolution = resolution(sides).max(4);
    let values = sides.iter().map(|&side| side as usize).product::<usize>() * channels;
    let grid = GridSpec::hash()
        .levels(if device.is_gpu && resolution > 256 { 16 } else { 8 })
        .features(2)
        .base_resolution((resolution / 4).clamp(2, 16));
    let spec = |log2_entries| {
        let encoding = S::encoding(&domain.label, domain.size, grid.clone().log2_hashmap_size(log2_entries))
            .reaching(resolution.into());
        FieldSpec::new(sides.len(), encoding).network(Network::new(64, 2), channels)
    };
    let most = if device.is_gpu { MAX_LOG2_ENTRIES_ON_GPU } else { MAX_LOG2_ENTRIES_ON_CPU };
    let room = values.min((device.max_buffer_words - PADDING_WORDS) as usize);
    let is_smaller = |&log2_entries: &u32| spec(log2_entries).parameters().is_ok_and(|count| count < room);
    let mut config = read(json!(spec((MIN_LOG2_ENTRIES..=most).rfind(is_smaller).unwrap_or(MIN_LOG2_ENTRIES))))?;
    config.loss = Loss::L2;
    config.optimizer = Optimizer::from(Adam::new(1e-2).beta2(0.99).epsilon(1e-15).l2_reg(1e-6));
    Ok(config)
}

impl<S: Signal> Account<S> {
    /// The account with the encoding that fills a compact file of so many `bytes`, and unless it `has_network`, with the
    /// widest that leaves the grid most of them.
    pub(super) fn sized(mut self, device: &DeviceInfo, bytes: u64, has_network: bool) -> Result<Self> {
        if !has_network {
            let width = [64, 32].into_iter().find(|&width| 2 * 2 * width * width <= bytes / 8).unwrap_or(16);
            self.config.network = Some(Network::new(width as usize, 2));
        }
        let Domain { size, label, ranges, .. } = &self.domain;
        let sides = &size.as_ref()[..S::GRID_AXES];
        let (resolution, samples) =
            (resolution(sides).max(4), sides.iter().map(|&side| u64::from(side)).product::<u64>());
        // With room for more features than the signal has values, finer ones are worth more than further ones.
        let bits = (8 * bytes / (samples * ranges.len() as u64)).clamp(4, 8) as u32;
        let grid = GridSpec::hash().levels(if device.is_gpu { 18 } else { 12 }).features(2).bits(bits);
        let grid = grid.base_resolution((resolution / 4).clamp(2, 16));
        let other_bytes = self.begin_checkpoint()?.contents_bytes();
        let sizing = Sizing { grid, dimensions: sides.len(), resolution: resolution.into(), other_bytes };
        let spec = self.config.spec()?;
        let parameters = |encoding: &Encoding| {
            let mut spec = spec.clone();
            spec.encoding = encoding.clone();
            spec.parameters()
        };
        self.config.encoding = sizing.fill(bytes, |grid| S::encoding(label, *size, grid), parameters)?;
        Ok(self)
    }
}

/// The longest side.
pub(super) fn resolution(sides: &[u32]) -> u32 {
    sides.iter().copied().fold(1, u32::max)
}

/// The config that leaves nothing open.
pub(super) fn write(config: &FieldConfig) -> Result<Value> {
    let mut value = json!(config.spec()?);
    value["n_output_dims"] = json!(config.outputs);
    (value["loss"], value["optimizer"]) = (json!(config.loss), json!(config.optimizer));
    Ok(value)
}

pub(super) fn read(value: Value) -> Result<FieldConfig> {
    FieldConfig::from_document(&Document::from_value(value)?)
}
