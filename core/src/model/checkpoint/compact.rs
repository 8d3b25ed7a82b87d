//! Making a checkpoint small.

use std::collections::BTreeMap;

use half::f16;
use safetensors::Dtype;

use super::packing::{Runs, chosen, one_hot};
use super::{Checkpoint, Coding, Run, Stored};
use crate::grid::GridLayout;
use crate::model::{BITS, CHOICES, GRIDS, Tensor};
use crate::optimize::quantize;
use crate::{Error, Result};

const DEFAULT_BITS: u32 = 8;

/// A level with this many times fewer entries than the largest gets 16 bits. Each of its features reaches many samples, and
/// it costs little.
const SMALL_LEVEL: u32 = 32;

impl Checkpoint {
    /// Removes the tensors and the metadata called `name`, and the tensors whose names begin with it and a dot.
    pub fn remove(&mut self, name: &str) {
        let stays =
            |other: &str| !other.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        self.metadata.remove(name);
        self.tensors.retain(|other, _| stays(other));
        self.codings.retain(|other, _| stays(other));
    }

    /// Has the file store the grids' features as codes of so many `bits`, and the networks in f16. The tensors here are
    /// rounded too, so they are what the file will give.
    ///
    /// Without `bits`, a grid that was trained for some number or is packed already keeps its own, and the others get 8. Their
    /// codes are at least `least_step` times a level's root mean square apart, which bounds what they deflate to.
    ///
    /// # Errors
    /// If `bits` is not from 1 to 16, or a parameter is not finite or a weight too large for f16.
    pub fn quantize(&mut self, bits: Option<u32>, least_step: f32) -> Result<()> {
        if let Some(bits) = bits.filter(|bits| !(1..=16).contains(bits)) {
            return Err(Error::invalid(format!("features cannot have {bits} bits: the number must be from 1 to 16")));
        }
        let grids: BTreeMap<String, GridLayout> = self.get(GRIDS)?;
        let trained: BTreeMap<String, u32> = self.get::<Option<_>>(BITS)?.unwrap_or_default();
        let choices: Vec<String> = self.get::<Option<_>>(CHOICES)?.unwrap_or_default();
        for name in self.tensors.keys().cloned().collect::<Vec<_>>() {
            let shape = self.tensors[&name].shape.clone();
            let (values, coding) = match grids.get(&name) {
                Some(_) if bits.is_none() && self.runs(&name).is_some() => continue,
                Some(grid) => {
                    let trained = trained.get(&name).copied().filter(|&own| bits.unwrap_or(own) == own && own <= 8);
                    self.quantized(&name, grid, trained, |values, is_small| match is_small {
                        true => covering(values, 16, 0.0),
                        false => covering(values, bits.unwrap_or(DEFAULT_BITS), least_step),
                    })?
                }
                None if choices.contains(&name) => {
                    let run =
                        Coding::indices(&shape).ok_or_else(|| self.error(format!("{name} has no rows of options")))?;
                    (one_hot(run, &chosen(run, &self.tensor(&name, &shape)?)).collect(), Coding::Choices)
                }
                None if name.ends_with(".weight") || name.ends_with(".bias") => {
                    let halves = self.tensor::<f32>(&name, &shape)?.into_iter().map(f16::from_f32);
                    (halves.map(f16::to_f32).collect(), Coding::Half)
                }
                None => {
                    self.codings.insert(name, Coding::Exact);
                    continue;
                }
            };
            if !values.iter().all(|value| value.is_finite()) {
                return Err(self.error(format!("tensor {name} has a value that f16 cannot hold")));
            }
            self.insert(&name, &shape, &values);
            self.codings.insert(name, coding);
        }
        Ok(())
    }

    /// Has the models that are loaded from it keep a compact file's tables packed on their device, where kernels decode
    /// what they read. Such a model takes about as much memory as its file would without deflating. Its parameters cannot
    /// be read, set or trained, so a field's backward pass must be [`without_parameters`]. Saving it keeps the tables' codes,
    /// and stores the rest unpacked. A file that is not compact loads as usual.
    ///
    /// [`without_parameters`]: crate::field::Backward::without_parameters
    #[must_use]
    pub fn keep_packed(self) -> Self {
        Self { is_kept_packed: true, ..self }
    }

    /// The coding and the codes of `tensor`, if the file has it as choices, or as a run for each level of its grid.
    pub(crate) fn codes(&self, Tensor { name, shape, grid, .. }: &Tensor) -> Result<Option<(Coding, Runs)>> {
        let suits = |coding: &&Coding| match (coding, grid) {
            (Coding::Runs(runs), Some(grid)) => {
                runs.iter().map(|run| run.count).eq(grid.levels.iter().map(|level| level.entries * grid.features))
            }
            _ => matches!(coding, Coding::Choices) && grid.is_none(),
        };
        let codes = |coding: &Coding| Ok((coding.clone(), coding.pack(shape, &self.tensor(name, shape)?)));
        self.codings.get(name).filter(suits).map(codes).transpose()
    }

    /// Undoes [`codes`](Self::codes), from all the runs' words.
    pub(crate) fn insert_codes(&mut self, name: &str, shape: &[usize], coding: Coding, words: &[u32]) {
        let mut bytes = Vec::new();
        coding.unpack(shape, words, &mut bytes);
        self.tensors.insert(name.into(), Stored { dtype: Dtype::F32, shape: shape.into(), bytes });
        self.codings.insert(name.into(), coding);
    }

    /// How the tensor called `name` is stored, if that is as codes.
    pub fn runs(&self, name: &str) -> Option<&[Run]> {
        match self.codings.get(name)? {
            Coding::Runs(runs) => Some(runs),
            _ => None,
        }
    }

    /// A table's rounded features, with a run for each level. Unless it was `trained` for some bits, `run` chooses that from
    /// the level's features and whether it is small.
    fn quantized(
        &self,
        name: &str,
        grid: &GridLayout,
        trained: Option<u32>,
        run: impl Fn(&[f32], bool) -> Run,
    ) -> Result<(Vec<f32>, Coding)> {
        grid.check().map_err(|cause| self.error(cause))?;
        let table =
            self.tensor::<f32>(name, &[grid.parameters() / grid.features, grid.features].map(|it| it as usize))?;
        let largest = grid.levels.iter().map(|level| level.entries).max().unwrap_or(0);
        let (mut rounded, mut runs) = (Vec::with_capacity(table.len()), Vec::new());
        for level in &grid.levels {
            let count = level.entries * grid.features;
            let values = &table[rounded.len()..][..count as usize];
            let run = match trained.map(|bits| (bits, quantize::codes(bits))) {
                Some((bits, [low, step])) => Run { count, bits, low, step },
                None => run(values, level.entries <= largest / SMALL_LEVEL),
            };
            if !(run.is_sound() && values.iter().all(|value| value.is_finite())) {
                return Err(self.error(format!("tensor {name} has a value that is not finite")));
            }
            rounded.extend(run.unpack(&run.pack(values)));
            runs.push(run);
        }
        Ok((rounded, Coding::Runs(runs)))
    }
}

/// The codes that give `values` the least squared error, of those that cover a share of their range.
///
/// Zero is one of them, if there are more than two. Entries that training never reached are then all the same code, which
/// deflates to nearly nothing.
fn covering(values: &[f32], bits: u32, least_step: f32) -> Run {
    const SAMPLES: usize = 1 << 14;
    let (reach, last) = (values.iter().fold(1e-20f32, |reach, value| reach.max(value.abs())), (1u32 << bits) - 1);
    let run = |reach: f32| {
        let below = if bits == 1 { 0.5 } else { (last / 2) as f32 };
        Run { count: values.len() as u32, bits, low: -reach, step: reach / below }
    };
    // With many codes, the few largest features are worth more than a finer step.
    if bits >= DEFAULT_BITS {
        let squares: f64 = values.iter().map(|&value| f64::from(value).powi(2)).sum();
        return run(reach.max(least_step * (squares / values.len() as f64).sqrt() as f32 * (last / 2) as f32));
    }
    let sample: Vec<_> = values.iter().copied().step_by(values.len().div_ceil(SAMPLES) | 1).collect();
    let error = |run: &Run| {
        let run = Run { count: sample.len() as u32, ..*run };
        run.unpack(&run.pack(&sample)).zip(&sample).map(|(a, b)| (a - b) * (a - b)).sum::<f32>()
    };
    let tried = (0..32).map(|turn| run(reach * 0.87f32.powi(turn))).map(|run| (error(&run), run));
    tried.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(run(reach), |(_, run)| run)
}
