//! A multiresolution grid, as tiny-cuda-nn 2.0 defines it.

use super::number::{Dual, Gradients, HALF, Noisy, SINGLE};

const PRIMES: [u32; 4] = [1, 2_654_435_761, 805_459_861, 3_674_653_429];

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// With this base-2 logarithm of the most entries that a level has.
    Hash(u32),
    Dense,
    Tiled,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Blend {
    Nearest,
    Linear,
    Smoothstep,
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub dimensions: usize,
    pub features: usize,
    pub levels: usize,
    pub base: u32,
    pub growth: f32,
    pub kind: Kind,
    pub blend: Blend,
    pub periodic: bool,
    /// The hash's factor along x. tiny-cuda-nn's default is 1.
    pub first_prime: u32,
}

struct Level {
    scale: f32,
    resolution: u32,
    /// `resolution` to the power of the dimensions.
    vertices: u128,
    entries: u32,
}

/// A vertex that a position reads.
struct Corner {
    /// The output column and the parameter of its first feature.
    column: usize,
    parameter: usize,
    weight: Dual,
    /// The weight's derivative along each axis.
    slopes: Vec<Dual>,
}

/// The vertices around one position, on all levels.
pub struct Lookup {
    grid: Grid,
    corners: Vec<Corner>,
    half: bool,
    /// Whether a multiply-add gives the same coordinates fused or not. WGSL's may be either.
    pub is_clear: bool,
}

impl Grid {
    pub fn columns(&self) -> usize {
        self.levels * self.features
    }

    pub fn parameters(&self) -> usize {
        (0..self.levels).map(|index| self.level(index).entries as usize * self.features).sum()
    }

    pub fn primes(&self) -> [u32; 4] {
        [self.first_prime, PRIMES[1], PRIMES[2], PRIMES[3]]
    }

    pub fn finest_scale(&self) -> f32 {
        self.level(self.levels - 1).scale
    }

    fn level(&self, index: usize) -> Level {
        let scale = (index as f32 * self.growth.log2()).exp2() * self.base as f32 - 1.0;
        let resolution = scale.ceil() as u32 + 1;
        let vertices = u128::from(resolution).pow(self.dimensions as u32);
        let padded = vertices.min((1 << 31) - 1).next_multiple_of(8) as u32;
        let entries = match self.kind {
            Kind::Hash(log2) => padded.min(1 << log2),
            Kind::Dense => padded,
            Kind::Tiled => padded.min(self.base.pow(self.dimensions as u32)),
        };
        let scale = if self.periodic { resolution as f32 } else { scale };
        Level { scale, resolution, vertices, entries }
    }

    fn entry(&self, level: &Level, vertex: &[u32]) -> usize {
        let wrapped = vertex.iter().map(|&g| if self.periodic { g % level.resolution } else { g });
        let index = if matches!(self.kind, Kind::Hash(_)) && level.vertices > level.entries.into() {
            wrapped.zip(self.primes()).fold(0, |hash, (g, prime)| hash ^ g.wrapping_mul(prime))
        } else if level.vertices > u32::MAX.into() {
            0
        } else {
            wrapped.rfold(0u32, |index, g| index.wrapping_mul(level.resolution).wrapping_add(g))
        };
        (index % level.entries) as usize
    }

    /// `first` is the index of the grid's first parameter.
    pub fn lookup(&self, first: usize, position: &[Dual], half: bool) -> Lookup {
        let mut lookup = Lookup { grid: *self, corners: Vec::new(), half, is_clear: true };
        let mut first = first;
        for index in 0..self.levels {
            let level = self.level(index);
            let axes: Vec<_> = position.iter().map(|&x| self.axis(level.scale, x, half)).collect();
            lookup.is_clear &= axes.iter().all(|axis| axis.is_clear);
            for corner in 0..if self.blend == Blend::Nearest { 1 } else { 1 << self.dimensions } {
                let sides = || axes.iter().enumerate().map(|(a, axis)| (a, axis, corner >> a & 1));
                let vertex: Vec<_> = sides().map(|(_, axis, side)| axis.cell.wrapping_add(side as u32)).collect();
                let product = |along: Option<usize>| {
                    let factors = sides().map(
                        |(a, axis, side)| {
                            if along == Some(a) { axis.slopes[side] } else { axis.weights[side] }
                        },
                    );
                    factors.fold(Dual::constant(1.0), |product, factor| product * factor)
                };
                lookup.corners.push(Corner {
                    column: index * self.features,
                    parameter: first + self.entry(&level, &vertex) * self.features,
                    weight: product(None),
                    slopes: (0..self.dimensions).map(|a| product(Some(a))).collect(),
                });
            }
            first += level.entries as usize * self.features;
        }
        lookup
    }

    fn axis(&self, scale: f32, x: Dual, half: bool) -> Axis {
        // The definition rounds p to f32. What x has beyond an f32 is kept, for finite differences.
        let near = x.value() as f32;
        let rounded = scale.mul_add(near, 0.5);
        let p = f64::from(rounded) + f64::from(scale) * (x.value() - f64::from(near));
        let (c, scale_of_x) = (Dual::constant, Dual::constant(scale.into()));
        let fraction = Noisy::exact(p - p.floor()).blurred(f64::from(scale) * x.primal.deviation());
        let f = Dual { primal: fraction.blurred(if half { HALF } else { SINGLE }), tangent: (x * scale_of_x).tangent };
        let (w, slope) = match self.blend {
            Blend::Nearest => (c(0.0), c(0.0)),
            Blend::Linear => (f, scale_of_x),
            Blend::Smoothstep => (f * f * (c(3.0) - c(2.0) * f), c(6.0) * f * (c(1.0) - f) * scale_of_x),
        };
        Axis {
            cell: p.floor() as i32 as u32,
            weights: [c(1.0) - w, w],
            slopes: [c(0.0) - slope, slope],
            is_clear: rounded == scale * near + 0.5,
        }
    }
}

/// A position along one axis of one level: its cell, and the weights of the vertices on either side.
struct Axis {
    cell: u32,
    weights: [Dual; 2],
    slopes: [Dual; 2],
    is_clear: bool,
}

impl Lookup {
    pub fn features(&self, parameters: &[f32]) -> Vec<Dual> {
        self.blend(parameters, |corner| corner.weight)
    }

    /// Adds the table's gradient to `gradients`, and returns the position's.
    pub fn backward(&self, parameters: &[f32], d_features: &[Dual], gradients: &mut Gradients) -> Vec<Dual> {
        for corner in &self.corners {
            for j in 0..self.grid.features {
                gradients.add(corner.parameter + j, d_features[corner.column + j], corner.weight);
            }
        }
        let along = |axis| {
            let slopes = self.blend(parameters, |corner| corner.slopes[axis]);
            let terms = slopes.into_iter().zip(d_features).map(|(slope, &d)| (Noisy::exact(1.0), slope * d));
            Dual::dot(terms, SINGLE)
        };
        (0..self.grid.dimensions).map(along).collect()
    }

    fn blend(&self, parameters: &[f32], weight: impl Fn(&Corner) -> Dual) -> Vec<Dual> {
        let mut columns = Vec::new();
        for corners in self.corners.chunks(self.corners.len() / self.grid.levels) {
            for j in 0..self.grid.features {
                let feature = |corner: &Corner| Noisy::exact(parameters[corner.parameter + j].into());
                let terms = corners.iter().map(|corner| (feature(corner), weight(corner)));
                columns.push(Dual::dot(terms, if self.half { HALF } else { SINGLE }).stored(self.half));
            }
        }
        columns
    }
}
