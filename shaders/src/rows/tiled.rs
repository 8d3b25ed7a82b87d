//! How the threads of a GPU share dense layers without cooperative matrices. See `tiled/exchange.wgsl`.

use hashfield_core::kernel::Step;

use super::ROW_UNIT;
use super::layout::{Home, outer_operands};
use super::shared_tiles::arguments;
use crate::Capabilities;
use crate::template::{Template, wgsl};

/// A workgroup's threads. With 256, or with strips of 8 rows, an H200 is slower.
const THREADS: u32 = 128;

/// The rows of a strip, in a tile that is wide enough for all threads.
const HEIGHT: u32 = 4;

/// How a workgroup shares a batch.
#[derive(Clone, Copy, Debug)]
pub(super) struct ThreadTiles {
    pub rows: u32,
    /// How many rows share an element of scratch: two if they are f16.
    pub packing: u32,
    /// The most panels that a thread sums at once.
    span: u32,
}

/// How one tile is dealt out: see `tiled/tile.wgsl`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Strips {
    /// The vec4s of a panel, and the rows of a strip.
    pub lanes: u32,
    pub height: u32,
    pub panels: u32,
    /// How many panels are made at once.
    pub span: u32,
}

impl ThreadTiles {
    /// `None` without products, and on a software device, which takes five times as long to compile the barriers.
    pub fn choose(steps: &[Step], half: bool, device: &Capabilities) -> Option<Self> {
        let outputs = steps.iter().filter_map(|step| match step {
            Step::Dense { matrix, .. } | Step::Outer { matrix, .. } => Some(matrix.rows.div_ceil(4)),
            _ => None,
        });
        let widest = outputs.max().filter(|_| device.unroll)?.next_power_of_two();
        // A GPU offers narrow subgroups if it is short of registers: Intel's has 128 for a thread even in the
        // narrowest.
        let span = if device.subgroups.is_some_and(|lanes| lanes.min < 32) { 1 } else { 2 };
        // As many rows as let the widest layer stay in registers.
        let rows = (THREADS * HEIGHT * span / widest).clamp(32, ROW_UNIT);
        Some(Self { rows, packing: if half { 2 } else { 1 }, span })
    }

    fn panel_vectors(&self) -> u32 {
        THREADS * HEIGHT / self.rows
    }

    /// For a tile of `vectors` vec4s.
    pub fn strips(&self, vectors: u32) -> Strips {
        let lanes = vectors.next_power_of_two().min(self.panel_vectors());
        let panels = vectors.div_ceil(lanes);
        Strips { lanes, height: (self.rows * lanes / THREADS).max(2), panels, span: panels.min(self.span) }
    }

    /// `tiled/exchange.wgsl`.
    pub fn exchange(&self) -> Template {
        wgsl!("tiled/exchange")
            .number("THREADS", THREADS)
            .number("ROWS", self.rows)
            .number("PANEL_VECTORS", self.panel_vectors())
    }

    /// A tile stays in registers, if it fits, until the next product needs them for its sums. If anything reads it
    /// after that, it also gets scratch columns.
    pub fn homes(&self, steps: &[Step], widths: &[u32], scratch_columns: &mut u32) -> Vec<Home> {
        let is_outer_operand = outer_operands(steps, widths.len());
        let mut homes = vec![Home::Private; widths.len()];
        for (index, tile) in steps.iter().enumerate().filter_map(|(index, step)| Some((index, step.tile_defined()?))) {
            let vectors = widths[tile.0 as usize].div_ceil(4);
            let Strips { panels, span, .. } = self.strips(vectors);
            let next_product = (index + 1..steps.len()).find(|&later| matches!(steps[later], Step::Dense { .. }));
            let until = (panels == span).then_some(next_product.unwrap_or(steps.len()));
            let is_read_late = until.is_none_or(|until| {
                steps.get(until).is_some_and(|product| arguments(product).contains(&tile))
                    || steps.iter().skip(until + 1).any(|step| step.tiles_read().contains(&tile))
            });
            let saved = (is_read_late || is_outer_operand[tile.0 as usize]).then_some(*scratch_columns);
            *scratch_columns += saved.map_or(0, |_| vectors.div_ceil(self.packing));
            homes[tile.0 as usize] = Home::Strips { until, saved };
        }
        homes
    }
}
