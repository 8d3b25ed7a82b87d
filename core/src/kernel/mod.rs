//! Per-row programs, written once for every backend.
//!
//! A [`Tape`] records what happens to one row (a sample, a ray, four parameters): straight-line scalar maths around two
//! opaque primitives, grid lookups and dense layers. It differentiates what it recorded, to any order, and lowers the
//! result to a [`Kernel`]: a list of [`Step`]s that the GPU backends print and the CPU backend interprets. There are no
//! loops, and every index is clamped, so a kernel always ends and never leaves its buffers.
//!
//! A kernel holds structure only. Counts, offsets of views and whatever else changes at run time stay out of it.

mod adam;
mod ahead;
mod binding;
pub mod bins;
mod derive;
pub mod grid;
mod lower;
pub(crate) mod order;
pub(crate) mod pack;
pub mod print;
mod random;
mod range;
mod rectifier;
mod row;
mod scalar;
mod table;
mod tape;
mod thread;
mod values;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use adam::PlainAdam;
pub(crate) use binding::Read;
pub use random::Random;
pub use range::{largest, poison, poisoned, power_of_two};
pub use rectifier::Rectifier;
pub use row::{Columns, Element, Row};
pub use scalar::{Binary, Type, Unary};
pub(crate) use table::RowTable;
pub use tape::Tape;
pub use thread::Thread;
pub use values::{Flag, Int, Lift, Real, Vector};

use crate::grid::{Derivative, GridLayout};

/// A scalar that each row has. Numbered below [`Kernel::values`], with gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub u32);

/// A vector that each row has: over a batch of rows, a matrix. Indexes [`Kernel::tiles`]; written by exactly one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Tile(pub u32);

/// A buffer argument. Indexes [`Kernel::slots`] and the views of the op that runs the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Slot(pub u32);

/// What a kernel needs of the view in a slot.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SlotUse {
    /// What ops bind it by. Also a valid identifier in WGSL and CUDA, given a prefix.
    pub name: String,
    /// Words from one row to the next. The view has `words / stride` rows.
    pub stride: u32,
    /// Whether [`Index::This`] is used, so that the view has a row for each row of the op.
    pub per_row: bool,
    /// The fewest words that the view has: enough for every cell, matrix and table, and one row for [`Index::At`].
    pub reach: u32,
    /// The view's offset is a multiple of this: 8 for a table, else up to 4 as the stride of indexed rows allows.
    pub alignment: u32,
    /// Whether any step writes or adds to it. No other view of the op is then in the same buffer.
    pub written: bool,
}

/// Which row of a slot is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Index {
    /// The row being computed.
    This,
    /// Row 0, whose columns are not bounded by the stride.
    First,
    /// A computed row. Past the view's end, a load reads the last row and a store does nothing.
    At(Value),
}

/// One word of a view, the same for all rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cell {
    /// The view.
    pub slot: Slot,
    /// The word's offset in it.
    pub column: u32,
}

/// A dense layer's f32 weights: row-major, one row per output. Neither side need be a multiple of anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    /// The parameters. Meaningless in [`Step::Outer`], which does not read them.
    pub slot: Slot,
    /// Where its first weight is, in the slot and in [`Gradients::sums`].
    pub offset: u32,
    /// Outputs.
    pub rows: u32,
    /// Inputs.
    pub columns: u32,
    /// Where its `rows` biases are, if it has any.
    pub bias: Option<u32>,
}

/// A grid's parameters.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Table {
    /// The parameters. Meaningless in [`Step::Scatter`], which does not read them.
    pub slot: Slot,
    /// The index of its first parameter, in the slot and in [`Gradients::sums`]. A multiple of 8.
    pub offset: u32,
    /// Whether the slot holds f16: parameter `i` is then half `i % 2` of word `i / 2`, the low half first.
    pub half: bool,
    /// The levels.
    pub layout: Arc<GridLayout>,
}

/// Where [`Step::Outer`] and [`Step::Scatter`] put their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Gradients {
    /// One f32 per parameter, added to.
    pub sums: Slot,
    /// An f32 that multiplies every contribution, in f32, before it is added: the inverse of the loss scale.
    pub factor: Cell,
    /// An integer whose lowest bit is set if any contribution is not finite. `sums` then holds anything.
    pub fault: Cell,
}

/// The format of [`Gradients::sums`] in an [`exact`](Kernel::exact) kernel: a header, then for each parameter a
/// two's-complement integer, low word first. Integers add up to the same in any order.
pub mod exact {
    /// The words before the first sum.
    pub const HEADER_WORDS: u32 = 4;
    /// The words of a sum.
    pub const WORDS: u32 = 4;
    /// How many of its bits are below the point. A term's lower bits are dropped.
    pub const FRACTION_BITS: u32 = 56;
    /// A term of two to this power or more counts as not finite, so that 2³¹ terms cannot make a sum wrap.
    pub const TERM_BITS: u32 = 32 * WORDS - FRACTION_BITS - 32;
}

/// How a scalar is computed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    /// These bits.
    Constant(u32),
    /// The row's number.
    Row,
    /// In a [`Formula`], an element of one of its inputs. Elsewhere, a real that [`Op::Render`](crate::op::Op::Render)
    /// supplies.
    Argument(u32),
    /// One of the [uniforms](crate::op::Call::uniforms), as an integer.
    Uniform(u32),
    /// A word of a view. It has the value from before the kernel, unless another row writes it.
    Load(Slot, Index, u32),
    /// See [`Unary`].
    Unary(Unary, Value),
    /// See [`Binary`].
    Binary(Binary, Value, Value),
    /// The second value if the first is true, else the third.
    Select(Value, Value, Value),
}

/// Defines a scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Let {
    /// The scalar.
    pub value: Value,
    /// Its type.
    pub ty: Type,
    /// How it is computed.
    pub expr: Expr,
}

/// A function applied to each element of equally wide tiles. It is closed: it uses only its arguments and constants,
/// and its values, whose numbers may recur elsewhere in the kernel, are its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// The tiles that are its arguments, in order.
    pub inputs: Vec<Tile>,
    /// The computation. The last value, a real, is the result.
    pub lets: Vec<Let>,
}

/// One derivative of a grid's features: for each column, the scalar that takes or gives it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Features {
    /// Which derivative. Along an axis of order `k ≥ 1`, the two weights `1 − w(f)` and `w(f)` become
    /// `∓ w⁽ᵏ⁾(f) · scaleᵏ`. No order exceeds the interpolation's degree.
    pub derivative: Derivative,
    /// As many as [`GridLayout::columns`]. `None` is unused in a gather and zero in a scatter.
    pub columns: Vec<Option<Value>>,
}

/// A place in a grid, and what is read or added there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lookup {
    /// The grid.
    pub table: Table,
    /// A real for each dimension.
    pub position: Vec<Value>,
    /// At least one, each with its own derivative. First-order work has only the undifferentiated one.
    pub features: Vec<Features>,
}

/// How [`Step::Reduce`] combines rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum of reals, in any order.
    Sum,
    /// The wrapping sum of integers.
    IntSum,
    /// The largest integer.
    IntMax,
    /// The union of integers' bits.
    IntOr,
}

/// One step of a kernel. Steps take effect in order, within each row.
///
/// Backends work on batches of rows, and the last batch may have dead rows. These store, reduce and scatter nothing and
/// pack zeros. Every gradient tile is linear in a packed one, so they also add nothing in [`Step::Outer`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// Computes a scalar.
    Let(Let),
    /// Rows where the flag is false skip all later steps. Never in a kernel with tiles, grids or results.
    Guard(Value),
    /// Writes a real's or an integer's bits to a column of a row.
    Store(Slot, Index, u32, Value),
    /// Combines all rows' values, and the cell's own, into the cell.
    Reduce(Cell, Reduction, Value),
    /// Interpolates a grid, defining the lookup's columns as reals.
    Gather(Lookup),
    /// The transpose of `Gather`: adds the lookup's columns, weighted, to the gradients of the vertices.
    Scatter(Lookup),
    /// Makes a tile of reals, one for each column.
    Pack(Tile, Vec<Value>),
    /// Defines reals as the columns of a tile. `None` is unused.
    Unpack(Tile, Vec<Option<Value>>),
    /// `output = then(matrix · input + bias)`, or `then(matrixᵀ · input)` without the bias.
    Dense {
        /// The result.
        output: Tile,
        /// The weights.
        matrix: Matrix,
        /// Whether the matrix is transposed.
        transposed: bool,
        /// The operand.
        input: Tile,
        /// Applied to the f32 product, which is argument 0 and is listed in its inputs as `output`.
        then: Option<Formula>,
    },
    /// Makes a tile by applying a formula to others.
    Map(Tile, Formula),
    /// Adds `left · rightᵀ`, summed over rows, to the matrix's gradient, and `left` to that of its bias if it has one.
    Outer {
        /// Whose gradient it is.
        matrix: Matrix,
        /// As wide as the matrix has rows.
        left: Tile,
        /// As wide as the matrix has columns.
        right: Tile,
    },
}

/// A per-row program, made by [`Tape::finish`].
#[derive(Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Kernel {
    /// Names it in errors and profiles. A valid identifier.
    pub label: &'static str,
    /// Its buffer arguments, all of them used.
    pub slots: Vec<SlotUse>,
    /// What it does. Every value and tile is defined before it is used, and used.
    pub steps: Vec<Step>,
    /// The reals that it hands to [`Op::Render`](crate::op::Op::Render).
    pub results: Vec<Value>,
    /// An upper bound on the numbers of values.
    pub values: u32,
    /// Each tile's width: 1 to [`MAX_WIDTH`].
    pub tiles: Vec<u32>,
    /// Present if there is an `Outer` or a `Scatter`.
    pub gradients: Option<Gradients>,
    /// Whether weights, tiles and features may be rounded to f16. Sums of gradients stay f32.
    pub half: bool,
    /// Whether consecutive rows tend to look up neighbouring positions, as samples along rays do. It changes no result.
    pub coherent: bool,
    /// Whether the sums of gradients are [`exact`], and each term must be the same in every run. Only a
    /// [deterministic](crate::Device::deterministic) device makes such kernels, for a backend that needs them.
    pub exact: bool,
    /// Where an exact kernel's sums end up. A thread that alone has all that a launch adds to a parameter may add it
    /// there itself.
    pub settled: Option<Gradients>,
    /// Present if it is an optimizer that this describes.
    pub adam: Option<PlainAdam>,
    /// How many [uniforms](crate::op::Call::uniforms) it needs.
    pub uniforms: u32,
    /// Whether a step reads an [`Expr::Argument`]. Every launch asks.
    pub(crate) has_arguments: bool,
    fingerprint: u64,
}

/// The widest tile.
pub const MAX_WIDTH: u32 = 4096;

/// Hashing a kernel is cheap, so backends key their caches by `Arc<Kernel>`.
impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.fingerprint.hash(state);
    }
}

impl Kernel {
    /// Whether it has a tile or a grid, and so needs more of a backend than scalar maths.
    pub fn has_primitives(&self) -> bool {
        !self.tiles.is_empty() || self.steps.iter().any(|step| matches!(step, Step::Gather(_) | Step::Scatter(_)))
    }

    /// For each tile, the index of the last step that reads it.
    pub fn last_reads(&self) -> Vec<usize> {
        let mut last = vec![0; self.tiles.len()];
        for (index, step) in self.steps.iter().enumerate() {
            step.tiles_read().into_iter().for_each(|tile| last[tile.0 as usize] = index);
        }
        last
    }
}

impl Expr {
    /// The scalars that it reads.
    pub fn operands(&self) -> Vec<Value> {
        match *self {
            Self::Load(_, Index::At(a), _) | Self::Unary(_, a) => vec![a],
            Self::Binary(_, a, b) => vec![a, b],
            Self::Select(a, b, c) => vec![a, b, c],
            Self::Constant(_) | Self::Row | Self::Argument(_) | Self::Uniform(_) | Self::Load(..) => Vec::new(),
        }
    }
}

impl Lookup {
    /// The columns that are in use, over all derivatives.
    pub fn columns(&self) -> impl Iterator<Item = Value> {
        self.features.iter().flat_map(|features| features.columns.iter().flatten().copied())
    }
}

impl Step {
    /// The scalars that it reads.
    pub fn values_read(&self) -> Vec<Value> {
        match self {
            Self::Let(binding) => binding.expr.operands(),
            &Self::Store(_, Index::At(row), _, value) => vec![row, value],
            &Self::Guard(value) | &Self::Store(.., value) | &Self::Reduce(.., value) => vec![value],
            Self::Gather(lookup) => lookup.position.clone(),
            Self::Scatter(lookup) => lookup.position.iter().copied().chain(lookup.columns()).collect(),
            Self::Pack(_, columns) => columns.clone(),
            Self::Unpack(..) | Self::Dense { .. } | Self::Map(..) | Self::Outer { .. } => Vec::new(),
        }
    }

    /// The scalars that it defines.
    pub fn values_defined(&self) -> Vec<Value> {
        match self {
            Self::Let(binding) => vec![binding.value],
            Self::Gather(lookup) => lookup.columns().collect(),
            Self::Unpack(_, columns) => columns.iter().flatten().copied().collect(),
            _ => Vec::new(),
        }
    }

    /// The tiles that it reads.
    pub fn tiles_read(&self) -> Vec<Tile> {
        match self {
            &Self::Unpack(tile, _) => vec![tile],
            Self::Dense { input, then, .. } => {
                std::iter::once(input).chain(then.iter().flat_map(|formula| &formula.inputs[1..])).copied().collect()
            }
            Self::Map(_, formula) => formula.inputs.clone(),
            &Self::Outer { left, right, .. } => vec![left, right],
            _ => Vec::new(),
        }
    }

    /// The tile that it defines.
    pub fn tile_defined(&self) -> Option<Tile> {
        match *self {
            Self::Pack(tile, _) | Self::Dense { output: tile, .. } | Self::Map(tile, _) => Some(tile),
            _ => None,
        }
    }
}
