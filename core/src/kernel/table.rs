//! Looking a row up by its number, with a gradient.
//!
//! The values are plain loads. The gradient is that of a grid with a vertex for each row, so it is summed as a grid's is:
//! by the same kernels, and exactly in the deterministic mode.

use std::sync::Arc;

use super::{Int, Real, Slot, Table, Tape};
use crate::grid::{GridLayout, Interpolation, Level};

/// The most features that a grid has. A longer row is several vertices.
const MAX_FEATURES: u32 = 8;

/// A coordinate is an f32, so beyond this many vertices the grid has a second axis.
const LINE: u32 = 1 << 22;

/// A row-major matrix of f32 in a slot with a stride of 1. It has at least one row, and fewer than 2³¹ values.
#[derive(Clone, Copy)]
pub(crate) struct RowTable {
    pub slot: Slot,
    /// A multiple of 8.
    pub offset: u32,
    pub rows: u32,
    pub columns: u32,
}

impl RowTable {
    /// The least width from `columns` on whose rows take the fewest lookups.
    pub fn padded(columns: u32) -> u32 {
        columns.next_multiple_of(columns.next_power_of_two().min(MAX_FEATURES))
    }

    /// Row `index`, or the last if there is none such.
    pub fn row<'t>(self, tape: &'t Tape, index: Int<'t>) -> Vec<Real<'t>> {
        let Self { slot, offset, rows, columns } = self;
        let (index, features) = (index.min(rows - 1), MAX_FEATURES.min(1 << columns.trailing_zeros()));
        let table = Table { slot, offset, half: false, layout: Arc::new(grid(rows * columns / features, features)) };
        let trained = (0..columns / features).flat_map(|part| {
            let vertex = index * (columns / features) + part;
            match table.layout.dimensions {
                1 => tape.grid(&table, &[vertex.to_real()]),
                _ => tape.grid(&table, &[vertex % LINE, vertex / LINE].map(Int::to_real)),
            }
        });
        let loaded = |column: u32| tape.row_at(slot, index * columns + (offset + column)).real(0);
        trained.zip(0..).map(|(feature, column)| feature.with_value(loaded(column))).collect()
    }
}

fn grid(entries: u32, features: u32) -> GridLayout {
    let (dimensions, factors) = if entries <= LINE { (1, [1, 0, 0, 0]) } else { (2, [1, LINE, 0, 0]) };
    let level = Level { scale: 1.0, resolution: entries.min(LINE), entries, first: 0, hashed: false, factors };
    GridLayout { dimensions, features, interpolation: Interpolation::Nearest, periodic: false, levels: vec![level] }
}
