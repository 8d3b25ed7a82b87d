//! Choosing the grid that fills a compact file of a given size.

use crate::spec::{Encoding, GridSpec};
use crate::{Error, FieldSpec, Result};

/// What a compact file's header takes at most besides the task's own entries, and for each level of a grid.
const HEADER_BYTES: u64 = 2000;
const LEVEL_BYTES: u64 = 320;

const LEVELS: std::ops::RangeInclusive<usize> = 2..=32;

/// A grid with a better number of levels is preferred to one that is up to this much larger.
const SLACK: f64 = 0.95;

/// The grids that suit a task.
pub(super) struct Sizing {
    /// With the `bits`, and the number of levels that works best. The search may take other levels, and decides the entries.
    pub grid: GridSpec,
    pub dimensions: usize,
    /// Of the finest level.
    pub resolution: f64,
    /// What the file holds besides its parameters and its header.
    pub other_bytes: u64,
}

impl Sizing {
    /// The grid that makes the most of so many `bytes`. `around` makes the model's encoding of it, and `parameters` counts
    /// those of the whole model with that.
    ///
    /// # Errors
    /// If even the smallest does not fit.
    pub fn fill(
        &self,
        bytes: u64,
        around: impl Fn(GridSpec) -> Encoding,
        parameters: impl Fn(&Encoding) -> Result<usize>,
    ) -> Result<Encoding> {
        let candidate = |(levels, log2_entries)| {
            let grid = self.grid.clone().levels(levels).log2_hashmap_size(log2_entries);
            let [alone, grid] = [grid.clone().into(), around(grid)].map(|it| it.reaching(self.resolution));
            let features = FieldSpec::new(self.dimensions, alone).parameters().ok()? as u64;
            let weights = parameters(&grid).ok()? as u64 - features;
            let codes = (features * u64::from(self.grid.bits?)).div_ceil(8);
            Some((
                HEADER_BYTES + LEVEL_BYTES * levels as u64 + self.other_bytes + 2 * weights + codes,
                codes,
                levels,
                grid,
            ))
        };
        let all: Vec<_> =
            LEVELS.flat_map(|levels| (6..=24).map(move |log2| (levels, log2))).filter_map(candidate).collect();
        let fitting = || all.iter().filter(|(size, ..)| *size <= bytes);
        let most = fitting().map(|&(_, codes, levels, _)| self.worth(codes, levels)).fold(0.0, f64::max);
        let good = fitting().filter(|&&(_, codes, levels, _)| self.worth(codes, levels) >= SLACK * most);
        let best = good.min_by_key(|&&(_, codes, levels, _)| (levels.abs_diff(self.grid.levels), u64::MAX - codes));
        best.map(|(.., grid)| grid.clone()).ok_or_else(|| {
            let least = all.iter().map(|(size, ..)| *size).min().unwrap_or(u64::MAX);
            Error::invalid(format!("a model of this input takes at least {least} bytes, and cannot be made {bytes}"))
        })
    }

    /// Few levels make poor use of their bytes, and many are slow.
    fn worth(&self, codes: u64, levels: usize) -> f64 {
        let ratio = levels as f64 / self.grid.levels as f64;
        codes as f64 * (1.5 * ratio).min(1.5 / ratio).min(1.0)
    }
}
