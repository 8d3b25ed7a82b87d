//! Where each tensor of a model lies in its one buffer.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::codes::Codes;
use super::initialize::Start;
use crate::checkpoint::Checkpoint;
use crate::grid::GridLayout;
use crate::{Error, Result};

/// Every tensor starts on a multiple of this, so that vector loads of f32 and of f16 stay aligned.
const ALIGNMENT: u32 = 8;

/// The keys of the grids' level tables in a checkpoint, and of the [bits](Tensor::bits) of those that have any.
pub(crate) const GRIDS: &str = "grids";
pub(crate) const BITS: &str = "bits";

/// The key of the names of the [`Choices`](super::Choices).
pub(crate) const CHOICES: &str = "choices";

/// What a tensor is for. The flat vector holds tensors in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// A network's weights or biases: what Adam calls matrix parameters.
    Network,
    /// A grid's features, or a table's rows. Adam leaves those alone that got no gradient.
    Table,
    /// Lone numbers.
    Scalars,
}

/// A named run of parameters.
#[derive(Clone, Debug)]
pub struct Tensor {
    /// Its part's name, then dots and its own: `network.0.weight`, `encoding.table`.
    pub name: String,
    /// Row-major: outputs by inputs for a matrix, entries by features for a table.
    pub shape: Vec<usize>,
    /// What it is for.
    pub role: Role,
    /// Where it starts in the buffer.
    pub offset: u32,
    /// The bits that a table's features are trained to be stored in.
    pub bits: Option<u32>,
    /// The zeros that follow it in the flat vector: tiny-cuda-nn stores a last layer's rows in multiples of 16.
    pub(super) surplus: usize,
    pub(crate) grid: Option<Arc<GridLayout>>,
    /// What it is read from, if it is [kept packed](Checkpoint::keep_packed).
    pub(crate) codes: Option<Arc<Codes>>,
}

impl Tensor {
    /// Where it lies in the buffer. One that is [kept packed](Checkpoint::keep_packed) takes no room there.
    pub fn range(&self) -> Range<usize> {
        self.offset as usize..self.offset as usize + if self.codes.is_some() { 0 } else { self.len() }
    }

    pub(super) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether `group` is its name, or the beginning of it up to a dot.
    pub fn is_in(&self, group: &str) -> bool {
        self.name.strip_prefix(group).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// The tensors of a model's parts.
#[derive(Clone, Debug)]
pub struct Layout {
    /// Its parts carry this, so that one is never read from the parameters of another layout.
    pub(super) id: u64,
    pub(super) tensors: Vec<Tensor>,
    words: u32,
    pub(super) starts: Vec<Start>,
    pub(super) constants: Arc<Vec<f32>>,
    /// The most levels that a part has said it has.
    levels: usize,
    /// The tables of which only each row's largest value matters to inference.
    pub(super) choices: Vec<String>,
    /// Level tables from a checkpoint, which take the place of computed ones.
    pub(super) saved_grids: BTreeMap<String, GridLayout>,
}

impl Default for Layout {
    fn default() -> Self {
        let (tensors, starts, constants, choices, saved_grids) = Default::default();
        Self { id: crate::unique(), tensors, words: 0, starts, constants, levels: 0, choices, saved_grids }
    }
}

impl Layout {
    /// A layout without parts.
    pub fn new() -> Self {
        Self::default()
    }

    /// A layout without parts, whose grids will have the level tables that `checkpoint` was trained with.
    pub fn restoring(checkpoint: &Checkpoint) -> Result<Self> {
        Ok(Self { saved_grids: checkpoint.get(GRIDS)?, ..Self::default() })
    }

    /// The tensors, in the order of the buffer.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The tensor called `name`.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        let missing = || Error::invalid(format!("no tensor is called {name}; there are {}", self.names()));
        self.tensors.iter().find(|tensor| tensor.name == name).ok_or_else(missing)
    }

    /// The most levels that any of its encodings has.
    pub fn levels(&self) -> usize {
        self.tensors.iter().flat_map(|tensor| &tensor.grid).map(|grid| grid.levels.len()).fold(self.levels, usize::max)
    }

    /// Says that an encoding has so many [levels](super::Weights::level_gain), for tasks that bring them in gradually.
    pub fn declare_levels(&mut self, count: usize) {
        self.levels = self.levels.max(count);
    }

    /// All its [`Constants`](super::Constants), one after another.
    pub fn constant_values(&self) -> &[f32] {
        &self.constants
    }

    /// The length of the buffer, with its gaps. A multiple of 8.
    pub fn words(&self) -> u32 {
        self.words
    }

    /// The length of tiny-cuda-nn's flat vector: the networks, then the grids, each in the order they were added.
    pub fn flat_len(&self) -> usize {
        self.tensors.iter().map(|tensor| tensor.len() + tensor.surplus).sum()
    }

    /// The flat vector of the contents of a buffer.
    pub fn flatten(&self, buffer: &[f32]) -> Vec<f32> {
        let mut flat = vec![0.0; self.flat_len()];
        for (tensor, range) in self.flat_ranges() {
            flat[range][..tensor.range().len()].copy_from_slice(&buffer[tensor.range()]);
        }
        flat
    }

    /// Each tensor with its place in the flat vector.
    pub fn flat_ranges(&self) -> impl Iterator<Item = (&Tensor, Range<usize>)> {
        let mut tensors: Vec<_> = self.tensors.iter().collect();
        tensors.sort_by_key(|tensor| tensor.role);
        tensors.into_iter().scan(0, |next, tensor| {
            let range = *next..*next + tensor.len();
            *next = range.end + tensor.surplus;
            Some((tensor, range))
        })
    }

    /// The same tensors, laid out as in the flat vector, for kernels to use such a vector in place. A tensor that does not
    /// start on a multiple of 8 there is moved up to the next.
    ///
    /// # Errors
    /// If the buffer would reach 2³¹ words.
    pub fn in_flat_order(&self) -> Result<Self> {
        let mut flat = self.clone();
        let mut tensors: Vec<_> = flat.tensors.iter_mut().collect();
        tensors.sort_by_key(|tensor| tensor.role);
        flat.words = lay_out(tensors, |tensor| tensor.surplus)?;
        Ok(flat)
    }

    /// The same tensors, without gaps where codes have taken their place.
    pub(super) fn closed_up(mut self) -> Result<Self> {
        self.words = lay_out(&mut self.tensors, |_| 0)?;
        Ok(self)
    }

    /// Fails if a tensor is kept packed, which rules out `what`.
    pub(crate) fn expect_unpacked(&self, what: &str) -> Result<()> {
        let refuse = |Tensor { name, .. }: &Tensor| {
            Err(Error::invalid(format!("{name} is kept packed: to {what}, load the model as usual")))
        };
        self.tensors.iter().find(|tensor| tensor.codes.is_some()).map_or(Ok(()), refuse)
    }

    pub(crate) fn names(&self) -> String {
        self.tensors.iter().map(|tensor| tensor.name.as_str()).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        self.save_codes(checkpoint);
        let bits: BTreeMap<_, _> =
            self.tensors.iter().filter_map(|tensor| Some((&tensor.name, tensor.bits?))).collect();
        if !bits.is_empty() {
            checkpoint.set(BITS, &bits)?;
        }
        if !self.choices.is_empty() {
            checkpoint.set(CHOICES, &self.choices)?;
        }
        let grids = self.tensors.iter().filter_map(|tensor| Some((&tensor.name, tensor.grid.as_deref()?)));
        checkpoint.set(GRIDS, &grids.collect::<BTreeMap<_, _>>())
    }

    /// Adds a tensor and returns its index.
    pub(super) fn add(
        &mut self,
        name: String,
        shape: Vec<usize>,
        role: Role,
        surplus: usize,
        grid: Option<Arc<GridLayout>>,
    ) -> Result<usize> {
        if self.tensors.iter().any(|tensor| tensor.name == name) {
            return Err(Error::invalid(format!("two tensors are called {name}")));
        }
        let end = end_of(&name, u64::from(self.words) + shape.iter().map(|&side| side as u64).product::<u64>())?;
        self.tensors.push(Tensor { name, shape, role, offset: self.words, bits: None, surplus, grid, codes: None });
        self.words = end;
        Ok(self.tensors.len() - 1)
    }
}

/// Puts `tensors` one after another, each with so many words to `spare` behind it, and gives the buffer's length.
fn lay_out<'a>(tensors: impl IntoIterator<Item = &'a mut Tensor>, spare: fn(&Tensor) -> usize) -> Result<u32> {
    tensors.into_iter().try_fold(0, |start, tensor| {
        tensor.offset = start;
        end_of(&tensor.name, (tensor.range().end + spare(tensor)) as u64)
    })
}

/// Where the next tensor may start, if the one called `name` ends at `end`.
fn end_of(name: &str, end: u64) -> Result<u32> {
    match end.next_multiple_of(ALIGNMENT.into()) {
        end @ ..0x8000_0000 => Ok(end as u32),
        _ => Err(Error::config(name, "brings the model to 2^31 parameters, and it must have fewer")),
    }
}
