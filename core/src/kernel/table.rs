//! Looking a row up by its number, with a gradient.
//!
//! The values are plain loads. The gradient is that of a grid with a vertex for each row, so it is summed as a grid's is:
//! by the same kernels, and exactly in the deterministic mode.

use std::sync::Arc;

use super::tape::Node;
use super::{Int, Random, Real, Slot, Table, Tape, Type};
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
        let layout = Arc::new(GridLayout::of_rows(rows * columns / features, features));
        let table = Table { slot, offset, half: false, layout };
        let trained = (0..columns / features).flat_map(|part| tape.vertex(&table, index * (columns / features) + part));
        let loaded = |column: u32| tape.row_at(slot, index * columns + (offset + column)).real(0);
        trained.zip(0..).map(|(feature, column)| feature.with_value(loaded(column))).collect()
    }
}

impl Tape {
    /// A row of a grid that was made [of rows](GridLayout::of_rows).
    pub(crate) fn vertex<'t>(&'t self, table: &Table, index: Int<'t>) -> Vec<Real<'t>> {
        match table.layout.dimensions {
            1 => self.grid(table, &[index.to_real()]),
            _ => self.grid(table, &[index % LINE, index / LINE].map(Int::to_real)),
        }
    }

    /// As [`grid`](Self::grid), but on each level one vertex takes the features' whole gradient, with its weight as its
    /// chance. Derivatives by the position stay exact.
    pub(crate) fn stochastic_grid<'t>(&'t self, table: &Table, position: &[Real<'t>]) -> Vec<Real<'t>> {
        let (layout, exact) = (&table.layout, self.grid(table, position));
        // A level is looked up as a table of its own, which starts on a multiple of 8.
        if layout.levels.iter().any(|level| !(level.first * layout.features).is_multiple_of(8)) {
            return exact;
        }
        let place = self.record(Node::Place(table.clone(), position.iter().map(|x| x.value).collect()), Type::Real, 0);
        self.0.borrow_mut().resampled.insert(place);
        let mut random = Random::new(self.row_number(), &position.iter().map(|x| x.to_bits()).collect::<Vec<_>>());
        let chosen = layout.levels.iter().flat_map(|level| {
            let draw = random.uniform();
            let vertex = |&x: &Real<'t>| {
                let scaled = x.detach() * level.scale + 0.5;
                scaled.floor() + draw.lt(layout.interpolation.weight(scaled - scaled.floor())).select(1.0, 0.0)
            };
            let levels = vec![Level { scale: 1.0, first: 0, ..*level }];
            let own = Arc::new(GridLayout { interpolation: Interpolation::Nearest, levels, ..**layout });
            let own = Table { offset: table.offset + level.first * layout.features, layout: own, ..*table };
            self.grid(&own, &position.iter().map(vertex).collect::<Vec<_>>())
        });
        exact.into_iter().zip(chosen).map(|(exact, chosen)| (exact + chosen).with_value(exact)).collect()
    }
}

impl Interpolation {
    /// That of the upper vertex, at a `fraction` of the way to it.
    pub(crate) fn weight(self, fraction: Real<'_>) -> Real<'_> {
        match self {
            Self::Nearest => fraction.constant(0.0),
            Self::Linear => fraction,
            Self::Smoothstep => fraction * fraction * (3.0 - 2.0 * fraction),
        }
    }
}

impl GridLayout {
    /// A grid with a vertex for each of so many rows.
    pub(crate) fn of_rows(entries: u32, features: u32) -> Self {
        let (dimensions, factors) = if entries <= LINE { (1, [1, 0, 0, 0]) } else { (2, [1, LINE, 0, 0]) };
        let level = Level { scale: 1.0, resolution: entries.min(LINE), entries, first: 0, hashed: false, factors };
        Self { dimensions, features, interpolation: Interpolation::Nearest, periodic: false, levels: vec![level] }
    }
}
