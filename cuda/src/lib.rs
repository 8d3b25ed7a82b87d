//! The CUDA kernels of hashfield: the `.cu` files, and their assembly into modules that NVRTC compiles.
//!
//! Assembly needs no GPU. What it generates is limited to constants, scalar formulas and sequences of calls.

/// Appends a formatted line to a `String`.
macro_rules! emit {
    ($code:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $code.push_str(&line);
        $code.push('\n');
    }};
}

mod arena;
mod bins;
mod dense;
mod function;
mod grid;
mod listing;
mod matrix;
mod outer;
mod rows;
mod scalars;
mod tables;
mod template;
mod weights;
mod wide;

use std::sync::Arc;

use hashfield_core::grid::GridLayout;
use hashfield_core::kernel::Kernel;
use hashfield_core::kernel::bins::Bins;
use hashfield_core::op::{MAX_THICKNESS, Op, totals};

pub use function::{function, packed_function};
pub use template::Template;

/// What assembly needs to know of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The compute capability: 75 for 7.5.
    pub capability: u32,
    /// The most shared memory that one block can have.
    pub shared_bytes: u32,
}

impl Target {
    /// Whether it has Hopper's products, which no other generation shares. They need code for `sm_90a`.
    pub fn has_warpgroups(self) -> bool {
        self.capability == 90
    }

    /// A GPU of this compute capability, with the shared memory that the programming guide lists for it.
    pub fn typical(capability: u32) -> Self {
        let kibibytes = match capability {
            ..80 => 64,
            80 | 87 => 163,
            90..120 => 227,
            _ => 99,
        };
        Self { capability, shared_bytes: 1024 * kibibytes }
    }
}

/// A unit of compilation. It holds structure only, so it is the key of the kernel cache.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Module {
    /// Clearing, copying, scanning, folding and marching.
    Common,
    /// Compositing and its gradient, for this many channels.
    Composite(u32),
    /// The [`Source::passes`] that run a kernel on rows.
    Rows(Arc<Kernel>),
    /// The [`Source::passes`] that render a kernel.
    Render(Arc<Kernel>),
}

impl Module {
    /// The module that runs `op`.
    pub fn of(op: &Op) -> Self {
        match op {
            Op::Clear(_) | Op::Copy { .. } | Op::Scan(_) | Op::SegmentedScan(_) | Op::March(_) => Self::Common,
            Op::Composite(op) => Self::Composite(op.samples.channels),
            Op::CompositeBackward(op) => Self::Composite(op.samples.channels),
            Op::Rows(_, call) => Self::Rows(call.kernel.clone()),
            Op::Render(render) => Self::Render(render.field.kernel.clone()),
        }
    }

    /// Names it in errors.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Common => "the common kernels",
            Self::Composite(_) => "composite",
            Self::Rows(kernel) | Self::Render(kernel) => kernel.label,
        }
    }

    /// Its source for `target`.
    pub fn assemble(&self, target: Target) -> Source {
        let mut source = match self {
            Self::Common => Source::of(
                &[kernels::FILL, kernels::SCAN, kernels::SEGMENTED_SCAN, kernels::SCHEDULE, kernels::MARCH],
                &["clear", "copy", "scan_sum", "scan_allocate", "segmented_scan", "march_mark", "march_emit"],
            ),
            Self::Composite(channels) => Source::of(
                &[&format!("constexpr int WIDTH = {};\n", channels + 1), kernels::COMPOSITE],
                &["composite", "composite_backward"],
            ),
            Self::Rows(kernel) => rows::assemble(kernel, rows::Frame::Rows, target),
            Self::Render(kernel) => rows::assemble(kernel, rows::Frame::Render, target),
        };
        let mut head = kernels::PRELUDE.to_owned();
        emit!(head, "constexpr float MAX_THICKNESS = {MAX_THICKNESS:?}f;");
        emit!(
            head,
            "enum {{ TOTAL_SAMPLES = {}, TOTAL_RAYS = {}, TOTAL_WANTED = {} }};",
            totals::SAMPLES,
            totals::RAYS,
            totals::WANTED
        );

        source.text.insert_str(0, &head);
        source
    }
}

mod kernels {
    pub const BINS: &str = include_str!("../kernels/bins.cu");
    pub const COMPOSITE: &str = include_str!("../kernels/composite.cu");
    pub const DENSE: &str = include_str!("../kernels/dense.cu");
    pub const EXACT: &str = include_str!("../kernels/exact.cu");
    pub const SEGMENTED_SCAN: &str = include_str!("../kernels/segmented_scan.cu");
    pub const FUNCTION: &str = include_str!("../kernels/function.cu");
    pub const GRID: &str = include_str!("../kernels/grid.cu");
    pub const SCHEDULE: &str = include_str!("../kernels/schedule.cu");
    pub const MARCH: &str = include_str!("../kernels/march.cu");
    pub const FILL: &str = include_str!("../kernels/fill.cu");
    pub const MATRIX: &str = include_str!("../kernels/matrix.cu");
    pub const OUTER: &str = include_str!("../kernels/outer.cu");
    pub const PACKED: &str = include_str!("../kernels/packed.cu");
    pub const PRELUDE: &str = include_str!("../kernels/prelude.cu");
    pub const RENDER: &str = include_str!("../kernels/render.cu");
    pub const ROWS: &str = include_str!("../kernels/rows.cu");
    pub const SCAN: &str = include_str!("../kernels/scan.cu");
    pub const SCATTER: &str = include_str!("../kernels/scatter.cu");
    pub const WARPGROUP: &str = include_str!("../kernels/warpgroup.cu");
    pub const WIDE: &str = include_str!("../kernels/wide.cu");
}

/// An assembled module.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// CUDA C++ that includes nothing.
    pub text: String,
    /// Its functions: for a per-row kernel, its launches in order.
    ///
    /// Each of those takes the capacity, the live count's address or null, the scratch memory, each slot's address
    /// and number of rows, and then the uniforms. Some take more, as their [`Role`] says.
    pub passes: Vec<Pass>,
    /// The memory in which the passes keep intermediate values.
    pub scratch: Scratch,
}

impl Source {
    /// Texts that can be compiled side by side, each with the next so many of the passes.
    pub fn parts(&self) -> Vec<(String, usize)> {
        if self.passes.iter().any(|pass| matches!(pass.role, Role::Fixed)) {
            return vec![(self.text.clone(), self.passes.len())];
        }
        let mut pieces = self.text.split(rows::PASS);
        let shared = pieces.next().unwrap_or_default();
        pieces.map(|pass| ([shared, rows::PASS, pass].concat(), 1)).collect()
    }

    /// Hand-written kernels.
    fn of(parts: &[&str], entries: &[&str]) -> Self {
        let pass = |&entry: &&str| Pass { entry: entry.into(), threads: 256, shared_bytes: 0, role: Role::Fixed };
        Self { text: parts.concat(), passes: entries.iter().map(pass).collect(), scratch: Scratch::default() }
    }
}

/// The layout of a per-row kernel's scratch memory, in words and in this order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// A fixed part. A render's starts with its ray counter, which must be cleared.
    pub fixed: u32,
    /// So many for each row of the capacity, rounded up to 128 rows.
    pub per_row: u32,
    /// So many for each block of the [`Role::Main`] pass.
    pub per_block: u32,
}

/// A function of a module.
#[derive(Clone, Debug)]
pub struct Pass {
    /// The function's name.
    pub entry: String,
    /// Threads in a block.
    pub threads: u32,
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// What it does, which decides its grid.
    pub role: Role,
}

/// What a [`Pass`] does.
#[derive(Clone, Debug)]
pub enum Role {
    /// A hand-written kernel, with the parameters that its file gives it.
    Fixed,
    /// Lays out weights, with a block along y for each of this many matrices.
    Weights(u32),
    /// Looks up a grid ahead of the main pass: a block along y for each of this many levels.
    Gather(u32),
    /// Runs the steps, a thread to a row. A render also takes the sampling, the cutoff and the blends.
    Main {
        /// The fewest rows that are worth a block.
        rows: u32,
    },
    /// Sums the gradients of weights: a block along y for each of this many pieces of matrices.
    Outer(u32),
    /// Scatters to single rows of tables: a block along y for each of this many tables.
    ScatterTables(u32),
    /// Scatters the first few levels through shared memory: a block along x for each of their features.
    ScatterPrivatised {
        /// The grid.
        layout: Arc<GridLayout>,
        /// The most entries that such a level has.
        most_entries: u32,
    },
    /// Sorts the terms of levels that the pass before it left, from the one that it also takes: a block along y for
    /// each, and one along x for so many rows. The bins follow the rows' scratch memory.
    Bin {
        /// Their format, and which levels are worth it.
        bins: Bins,
        /// The rows of a block.
        rows: u32,
    },
    /// Sums the bins of the pass before it, whose first level it also takes: a block along x for each slice.
    SumBins,
    /// Scatters the remaining levels, a block along y for each. It also takes the first binned level, and how many
    /// there are.
    ScatterDirect {
        /// How many levels the grid has.
        levels: u32,
        /// Threads to a row.
        lanes: u32,
    },
}
