//! Grids of bools as nerfacc has them: of any shape, and over any `boxes`. `settings` starts with their resolution.

use hashfield::rays::{Ray, Triple};
use hashfield_core::kernel::{Flag, Int, Real, Tape};
use pyo3::prelude::*;

use super::{Kernel, Tensors, set_long};
use crate::error::Result;

/// How space is mapped to a grid's unit cube. Numbered as nerfacc's `ContractionType`.
#[derive(Clone, Copy, PartialEq)]
pub enum Contraction {
    None,
    Tanh,
    Sphere,
}

impl Contraction {
    pub fn numbered(number: u32) -> Self {
        match number {
            1 => Self::Tanh,
            2 => Self::Sphere,
            _ => Self::None,
        }
    }

    /// Of a point whose box is the unit cube.
    fn apply(self, point: Triple<'_>) -> Triple<'_> {
        match self {
            Self::None => point,
            Self::Tanh => point.map(|x| (x - 0.5).tanh() * 0.5 + 0.5),
            Self::Sphere => {
                let centred = point.map(|x| 2.0 * x - 1.0);
                let shrink = 1.0 / length(centred).max(1.0);
                centred.map(|x| x * shrink * (2.0 - shrink) * 0.25 + 0.5)
            }
        }
    }

    fn invert(self, point: Triple<'_>) -> Triple<'_> {
        const FARTHEST: f32 = 1e10;
        match self {
            Self::None => point,
            Self::Tanh => point.map(|y| (0.5 * (y / (1.0 - y)).ln()).clamp(-FARTHEST, FARTHEST) + 0.5),
            Self::Sphere => {
                let centred = point.map(|y| 4.0 * (y - 0.5));
                let radius = length(centred).max(1.0);
                centred.map(|y| y / (radius * (2.0 - radius)).max(1.0 / FARTHEST) * 0.5 + 0.5)
            }
        }
    }
}

pub fn length([x, y, z]: Triple<'_>) -> Real<'_> {
    (x * x + y * y + z * z).sqrt()
}

/// The lowest and the highest corner of box number `level`.
pub fn corners(tape: &Tape, level: u32) -> [Triple<'_>; 2] {
    [0, 3].map(|column| tape.first(tape.slot("boxes", 1)).reals(6 * level + column))
}

/// `point` in a frame where the box is the unit cube.
fn relative<'t>(point: Triple<'t>, [low, high]: [Triple<'t>; 2]) -> Triple<'t> {
    [0, 1, 2].map(|axis| (point[axis] - low[axis]) * (1.0 / (high[axis] - low[axis])))
}

/// The cell that holds a point, in the first grid that does.
pub struct Cell<'t> {
    tape: &'t Tape,
    pub exists: Flag<'t>,
    level: Int<'t>,
    coordinates: [Int<'t>; 3],
}

impl<'t> Cell<'t> {
    pub fn new(tape: &'t Tape, point: Triple<'t>, levels: u32, contraction: Contraction) -> Self {
        let in_level = |level| {
            let unit = contraction.apply(relative(point, corners(tape, level)));
            let is_inside = unit.iter().fold(tape.flag(true), |all, x| all & x.ge(0.0) & x.le(1.0));
            (unit, tape.int(level), if contraction == Contraction::None { is_inside } else { tape.flag(true) })
        };
        let inner = (0..levels - 1).rev().map(in_level);
        let (unit, level, exists) = inner.fold(in_level(levels - 1), |outer, (unit, level, is_inside)| {
            let unit = [0, 1, 2].map(|axis| is_inside.select(unit[axis], outer.0[axis]));
            (unit, is_inside.select_int(level, outer.1), is_inside | outer.2)
        });
        let coordinate = |axis| (unit[axis] * side(tape, axis).to_real()).to_int().min(side(tape, axis) - 1);
        Self { tape, exists, level, coordinates: [0, 1, 2].map(coordinate) }
    }

    /// Z varies fastest.
    fn index(&self) -> Int<'t> {
        (0..3).fold(self.level, |index, axis| index * side(self.tape, axis) + self.coordinates[axis])
    }

    /// Its byte of `occupied`.
    pub fn is_occupied(&self) -> Flag<'t> {
        let word = self.tape.at("occupied", 1, self.index() >> 2).int(0);
        self.exists & !((word >> ((self.index() & 3) << 3)) & 0xff).equals(0)
    }

    /// Its lowest and its highest corner, in a grid without contraction.
    pub fn corners(&self, levels: u32) -> [Triple<'t>; 2] {
        let pick = |corner: usize, axis: usize| {
            let of = |level| corners(self.tape, level)[corner][axis];
            (1..levels).fold(of(0), |picked, level| self.level.equals(level).select(of(level), picked))
        };
        [0, 1].map(|next| {
            [0, 1, 2].map(|axis| {
                let share = (self.coordinates[axis] + next).to_real() / side(self.tape, axis).to_real();
                pick(0, axis) + share * (pick(1, axis) - pick(0, axis))
            })
        })
    }
}

fn side(tape: &Tape, axis: usize) -> Int<'_> {
    tape.settings().int(axis as u32)
}

/// For each of `points`: `boxes` → its int64 index in `cells`, and 1 in `inside` if it has one.
#[pyfunction]
pub fn query_grid(levels: u32, contraction: u32) -> Result<Kernel> {
    Kernel::trace("query_grid", |tape| {
        let cell = Cell::new(tape, tape.this("points", 3).reals(0), levels, Contraction::numbered(contraction));
        set_long(tape.this("cells", 2), cell.index());
        tape.this("inside", 1).set_int(0, cell.exists.to_int());
    })
}

/// For each of `points`: one of `boxes` → `results` in the unit cube or, if `inverse`, back from it.
#[pyfunction]
pub fn contraction(contraction: u32, inverse: bool) -> Result<Kernel> {
    Kernel::trace("contraction", |tape| {
        let (point, corners @ [low, high]) = (tape.this("points", 3).reals(0), corners(tape, 0));
        let contraction = Contraction::numbered(contraction);
        let result = if inverse {
            let unit = contraction.invert(point);
            [0, 1, 2].map(|axis| low[axis] + unit[axis] * (high[axis] - low[axis]))
        } else {
            contraction.apply(relative(point, corners))
        };
        tape.this("results", 3).set_reals(0, &result);
    })
}

/// For each ray and each of `settings` `boxes`: `origins`, `directions` → where its whole line `enters` and `leaves` the box.
#[pyfunction]
pub fn box_distances() -> Result<Kernel> {
    Kernel::trace("box_distances", |tape| {
        let (row, boxes) = (tape.row_number(), tape.settings().int(0));
        let [origin, direction] = ["origins", "directions"].map(|name| tape.at(name, 3, row / boxes).reals(0));
        let corners = [0, 3].map(|column| tape.at("boxes", 6, row % boxes).reals(column));
        let inside = Ray::within(origin, direction, tape.real(f32::MIN), corners);
        tape.this("enters", 1).set_real(0, inside.near);
        tape.this("leaves", 1).set_real(0, inside.far);
    })
}
