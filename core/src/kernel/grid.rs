//! The level table of a multiresolution grid (Müller et al. 2022), laid out as in tiny-cuda-nn.
//!
//! On each axis of a level, `p = fma(scale, x, 0.5)`, `g = ⌊p⌋` (saturated to `i32`, NaN as 0, then read as `u32`) and
//! `f = p − ⌊p⌋`. Vertex `g + 1` weighs `w(f)` and vertex `g` weighs `1 − w(f)`; axes multiply. A vertex's entry is
//! given by [`GridLayout::entry`], so no position can leave the table. Feature `j` of entry `i` is parameter
//! `(level.first + i) · features + j`, and output column `level index · features + j`.

use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The most axes that a grid has.
pub const MAX_DIMENSIONS: usize = 4;

/// The hash that keeps neighbours along x in the same cache line.
pub const COHERENT_PRIMES: [u32; MAX_DIMENSIONS] = [1, 2_654_435_761, 805_459_861, 3_674_653_429];

/// How many times a feature is differentiated along each axis of its position.
pub type Derivative = [u8; MAX_DIMENSIONS];

/// How a grid blends the vertices around a position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Interpolation {
    /// The lower vertex alone: `w = 0`.
    Nearest,
    /// `w = f`.
    #[default]
    Linear,
    /// `w = 3f² − 2f³`, which has a continuous derivative.
    Smoothstep,
}

impl Interpolation {
    /// The highest order along one axis at which a derivative is not zero.
    pub fn degree(self) -> u8 {
        match self {
            Self::Nearest => 0,
            Self::Linear => 1,
            Self::Smoothstep => 3,
        }
    }
}

/// What a level does when it has more vertices than entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// Hashes them into `2^log2_entries` entries.
    Hash {
        /// At least 0 and at most 30.
        log2_entries: u32,
    },
    /// Has an entry for each.
    Dense,
    /// Wraps their linear index at the size of the coarsest level.
    Tiled,
}

/// One resolution of a grid.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Level {
    /// Cells per unit of position.
    pub scale: f32,
    /// Vertices per axis.
    pub resolution: u32,
    /// How many entries the level has. A power of two if it is hashed.
    pub entries: u32,
    /// How many entries the levels before it have.
    pub first: u32,
    /// Whether the products of coordinates and `factors` are combined by XOR, or else added.
    pub hashed: bool,
    /// Primes if the level is hashed, else strides.
    pub factors: [u32; MAX_DIMENSIONS],
}

impl Level {
    fn key(&self) -> impl Hash + Eq {
        (self.scale.to_bits(), self.resolution, self.entries, self.first, self.hashed, self.factors)
    }
}

impl PartialEq for Level {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Level {}

impl Hash for Level {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

/// Everything that decides which parameters a position reads. Computed once on the host and saved with the model,
/// because one ulp in a scale can change every index.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GridLayout {
    /// Axes: 1 to 4.
    pub dimensions: u32,
    /// Features per entry: 1, 2, 4 or 8.
    pub features: u32,
    /// How vertices are blended.
    pub interpolation: Interpolation,
    /// Whether each vertex coordinate is first taken modulo the resolution. Positions in `[0, 1]` then tile without a
    /// seam, because every scale equals its resolution.
    pub periodic: bool,
    /// Coarse to fine, each level's entries following the last's.
    pub levels: Vec<Level>,
}

/// What a [`GridLayout`] is computed from.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are those of GridLayout, or tiny-cuda-nn's keys")]
pub struct GridShape {
    pub dimensions: u32,
    pub features: u32,
    pub levels: u32,
    pub base_resolution: u32,
    pub per_level_scale: f32,
    pub storage: Storage,
    pub primes: [u32; MAX_DIMENSIONS],
    pub interpolation: Interpolation,
    pub periodic: bool,
}

impl GridShape {
    /// The level table. Fails if the shape is impossible or has 2³¹ parameters or more.
    pub fn layout(&self) -> Result<GridLayout> {
        let &Self { dimensions, features, interpolation, periodic, .. } = self;
        let mut layout = GridLayout { dimensions, features, interpolation, periodic, levels: Vec::new() };
        check_counts(dimensions, features, self.levels as usize)?;
        let mut first = 0u32;
        for index in 0..self.levels {
            let level = self.level(index, first);
            first = first.saturating_add(level.entries);
            layout.levels.push(level);
        }
        layout.check()?;
        Ok(layout)
    }

    fn level(&self, index: u32, first: u32) -> Level {
        // In f32 and in this order: 16 · 1.5³ must give 54 vertices, where f64 gives 55.
        let scale = (index as f32 * self.per_level_scale.log2()).exp2() * self.base_resolution as f32 - 1.0;
        let resolution = (scale.ceil() as u32).saturating_add(1);
        let vertices = resolution.checked_pow(self.dimensions);
        let dense = vertices.unwrap_or(u32::MAX).min(i32::MAX as u32).next_multiple_of(8);
        let entries = dense.min(match self.storage {
            Storage::Hash { log2_entries } => 1 << log2_entries.min(30),
            Storage::Dense => dense,
            Storage::Tiled => self.base_resolution.saturating_pow(self.dimensions),
        });
        let hashed = matches!(self.storage, Storage::Hash { .. }) && vertices.is_none_or(|count| count > entries);
        let factors = std::array::from_fn(|axis| match vertices {
            _ if axis as u32 >= self.dimensions => 0,
            _ if hashed => self.primes[axis],
            Some(_) => resolution.pow(axis as u32),
            None => 0, // As in tiny-cuda-nn, a linear index that overflows reads entry 0.
        });
        let scale = if self.periodic { resolution as f32 } else { scale };
        Level { scale, resolution, entries, first, hashed, factors }
    }
}

fn check_counts(dimensions: u32, features: u32, levels: usize) -> Result<()> {
    if (1..=MAX_DIMENSIONS as u32).contains(&dimensions)
        && [1, 2, 4, 8].contains(&features)
        && (1..=128).contains(&levels)
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a grid has 1 to 4 dimensions, 1, 2, 4 or 8 features and 1 to 128 levels, not {dimensions}, {features} and {levels}"
    )))
}

impl GridLayout {
    /// Checks what kernels rely on, for a table that came from a file.
    pub fn check(&self) -> Result<()> {
        check_counts(self.dimensions, self.features, self.levels.len())?;
        let mut first = 0u64;
        for (index, level) in self.levels.iter().enumerate() {
            let sound = level.scale.is_finite()
                && level.resolution > 0
                && level.entries > 0
                && u64::from(level.first) == first
                && (!level.hashed || level.entries.is_power_of_two());
            if !sound {
                return Err(Error::invalid(format!("level {index} of the grid is impossible: {level:?}")));
            }
            first += u64::from(level.entries);
            if first * u64::from(self.features) > i32::MAX as u64 {
                return Err(Error::invalid(format!("the grid passes 2^31 parameters at level {index}")));
            }
        }
        Ok(())
    }

    /// How many parameters the grid has.
    pub fn parameters(&self) -> u32 {
        self.levels.last().map_or(0, |last| (last.first + last.entries) * self.features)
    }

    /// How many values a lookup gives.
    pub fn columns(&self) -> u32 {
        self.levels.len() as u32 * self.features
    }

    /// The entry of `level` that holds `vertex`, in wrapping arithmetic.
    pub fn entry(&self, level: &Level, vertex: &[u32]) -> u32 {
        let wrap = |coordinate: u32| {
            if self.periodic { coordinate % level.resolution } else { coordinate }
        };
        let terms = vertex.iter().zip(level.factors).map(|(&coordinate, factor)| wrap(coordinate).wrapping_mul(factor));
        terms.fold(0, |all, term| if level.hashed { all ^ term } else { all.wrapping_add(term) }) % level.entries
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shape(levels: u32, features: u32, per_level_scale: f32) -> GridShape {
        GridShape {
            dimensions: 3,
            features,
            levels,
            base_resolution: 16,
            per_level_scale,
            storage: Storage::Hash { log2_entries: 19 },
            primes: COHERENT_PRIMES,
            interpolation: Interpolation::Linear,
            periodic: false,
        }
    }

    #[test]
    fn sizes_are_tiny_cuda_nns() {
        for (shape, parameters) in
            [(shape(16, 2, 2.0), 14_229_504), (shape(8, 4, 2.0), 11_681_792), (shape(16, 2, 1.381_912_8), 12_196_240)]
        {
            assert_eq!(shape.layout().unwrap().parameters(), parameters);
        }
        let resolutions: Vec<_> = shape(6, 2, 1.5).layout().unwrap().levels.iter().map(|l| l.resolution).collect();
        assert_eq!(resolutions, [16, 24, 36, 54, 81, 122]);
    }

    #[test]
    fn impossible_shapes_are_refused() {
        assert!(GridShape { storage: Storage::Dense, ..shape(16, 2, 2.0) }.layout().is_err());
        assert!(shape(16, 3, 2.0).layout().is_err());
        assert!(shape(16, 2, f32::NAN).layout().is_err());
        assert!(shape(u32::MAX, 2, 2.0).layout().is_err());
    }
}
