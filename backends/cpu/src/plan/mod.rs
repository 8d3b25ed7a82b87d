//! A kernel as the interpreter wants it: instructions on registers, each of which holds a word for every row of a batch.
//!
//! A tile is a block of consecutive registers, and its formulas are spelled out column by column. Flags are masks. What
//! is the same for all rows is computed once per run, and sits in registers that no instruction writes.

mod allocate;
mod schedule;
mod select;

use hashfield_core::grid::Derivative;
use hashfield_core::kernel::{Binary, Cell, Kernel, Let, Matrix, Reduction, Table, Type, Unary, Value};

/// Rows in a batch. A register is then an odd number of cache lines, so a tile's columns fall into different sets.
pub const LANES: usize = 144;

pub type Register = [u32; LANES];

/// The number of a register.
pub type Reg = usize;

/// Holds the numbers of the batch's rows.
pub const ROWS: Reg = 0;

/// Takes the columns that are loaded only because their neighbours are.
pub const UNUSED: Reg = 1;

/// Blocks are padded to a multiple of this many registers.
pub const QUAD: usize = 4;

/// Where an instruction has a register for its result, that comes first.
#[derive(Debug)]
pub enum Instruction {
    Copy(Reg, Reg),
    Unary(Unary, Reg, Reg),
    Binary(Binary, Reg, Reg, Reg),
    Select(Reg, Reg, Reg, Reg),
    /// Loads 1, 2 or 4 neighbouring columns.
    Load(Address, Vec<Reg>),
    /// Stores 1, 2 or 4 neighbouring columns.
    Store(Address, Vec<Reg>),
    /// Drops the rows where the flag is false, and closes the gaps in the registers that are still needed.
    Guard(Reg, Vec<Reg>),
    /// Adds to one of [`Plan::reductions`].
    Reduce(usize, Reg),
    /// Puts a copy into this place of the batch's stash, where [`Plan::scatters`] find it.
    Stash(usize, Reg),
    Gather(Box<Gather>),
    Locate(Box<Locate>),
    Dense(Dense),
    /// Adds to one of [`Plan::outers`], from the blocks `left` and `right`.
    Outer {
        index: usize,
        left: Reg,
        right: Reg,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Address {
    pub slot: usize,
    /// Holds the row numbers.
    pub rows: Reg,
    /// Zero if all rows mean the first.
    pub stride: usize,
    pub column: usize,
}

/// One derivative of a grid's features.
#[derive(Debug)]
pub struct Columns {
    pub derivative: Derivative,
    /// The block that holds them.
    pub block: usize,
    /// Whether each level has a column in use.
    pub levels: Vec<bool>,
}

#[derive(Debug)]
pub struct Gather {
    pub table: Table,
    pub position: Vec<Reg>,
    pub columns: Columns,
}

/// Finds the rows that a lookup of one vertex will load, and asks memory for them.
#[derive(Debug)]
pub struct Locate {
    /// Its `rows` get the result.
    pub address: Address,
    pub table: Table,
    pub position: Vec<Reg>,
}

/// Its position and columns are blocks of the stash.
#[derive(Debug)]
pub struct Scatter {
    pub table: Table,
    pub position: usize,
    pub terms: Vec<Columns>,
}

#[derive(Debug)]
pub struct Dense {
    /// Indexes [`Plan::layers`].
    pub layer: usize,
    pub output: Reg,
    pub input: Reg,
    pub then: Then,
}

/// The formulas that are applied to a product before it leaves the processor's registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Nothing,
    Relu,
    /// Multiplied by 1 where this block is positive, and by 0 elsewhere.
    ReluSlope(Reg),
}

/// A matrix as a product reads it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layer {
    pub matrix: Matrix,
    pub transposed: bool,
}

/// What fills a register for a whole run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Uniform {
    Bits(u32),
    Value(Value, Type),
}

/// How tasks share a slot.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// No row stores to it.
    Read,
    /// Each row touches only its own.
    Split,
    Atomic,
    /// It is stored to and holds a table, so there is only one task.
    Exclusive,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// The values that all rows share.
    pub prologue: Vec<Let>,
    pub uniforms: Vec<(Reg, Uniform)>,
    pub instructions: Vec<Instruction>,
    pub registers: usize,
    /// The registers of a rendered kernel's arguments, by their numbers, and of its results.
    pub arguments: Vec<(u32, Reg)>,
    pub results: Vec<Reg>,
    pub sharing: Vec<Sharing>,
    /// The slots from which each row loads its own, with their strides.
    pub streams: Vec<(usize, usize)>,
    pub reductions: Vec<(Cell, Reduction)>,
    pub layers: Vec<Layer>,
    /// The matrices that get gradients, each with its place in a task's sums.
    pub outers: Vec<(Matrix, usize)>,
    /// Words in a task's sums.
    pub sums: usize,
    pub scatters: Vec<Scatter>,
    /// Registers in a batch's stash.
    pub stash: usize,
}

impl Plan {
    pub fn new(kernel: &Kernel) -> Self {
        let (mut plan, blocks) = select::instructions(kernel);
        plan.instructions = schedule::overlap_lookups(plan.instructions, blocks.len());
        allocate::registers(&mut plan, &blocks);
        plan
    }

    /// The first gather and its index, if so little precedes it that its positions can be computed twice.
    pub fn early_gather(&self) -> Option<(usize, &Gather)> {
        let is_heavy = |instruction: &_| {
            matches!(
                instruction,
                Instruction::Gather(_)
                    | Instruction::Locate(_)
                    | Instruction::Dense(_)
                    | Instruction::Outer { .. }
                    | Instruction::Stash(..)
            )
        };
        let index = self.instructions.iter().position(is_heavy)?;
        match &self.instructions[index] {
            Instruction::Gather(gather) => Some((index, gather)),
            _ => None,
        }
    }

    /// Roughly how many cycles a vector of rows takes.
    pub fn cost(&self) -> usize {
        let product = |matrix: &Matrix| matrix.rows as usize * matrix.columns as usize / 2;
        let cost = |instruction: &Instruction| match instruction {
            Instruction::Dense(dense) => product(&self.layers[dense.layer].matrix),
            Instruction::Outer { index, .. } => product(&self.outers[*index].0),
            Instruction::Gather(gather) => 100 * gather.columns.levels.len(),
            Instruction::Locate(_) | Instruction::Load(..) | Instruction::Store(..) => 10,
            _ => 2,
        };
        1 + self.instructions.iter().map(cost).sum::<usize>()
    }
}

impl Instruction {
    /// The registers that it names, those of scalar results first. One of a block stands for all of it.
    fn registers(&mut self) -> Vec<&mut Reg> {
        match self {
            Self::Guard(a, _) | Self::Reduce(_, a) | Self::Stash(_, a) => vec![a],
            Self::Copy(a, b) | Self::Unary(_, a, b) | Self::Outer { left: a, right: b, .. } => {
                vec![a, b]
            }
            Self::Binary(_, a, b, c) => vec![a, b, c],
            Self::Select(a, b, c, d) => vec![a, b, c, d],
            Self::Load(address, columns) | Self::Store(address, columns) => {
                columns.iter_mut().chain([&mut address.rows]).collect()
            }
            Self::Gather(gather) => gather.position.iter_mut().chain([&mut gather.columns.block]).collect(),
            Self::Locate(locate) => [&mut locate.address.rows].into_iter().chain(&mut locate.position).collect(),
            Self::Dense(Dense { output, input, then, .. }) => match then {
                Then::Nothing | Then::Relu => vec![output, input],
                Then::ReluSlope(gate) => vec![output, input, gate],
            },
        }
    }
}
