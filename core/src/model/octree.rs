//! Features on the corners of a sparse octree's cells (Takikawa et al. 2021), or there a choice from a small dictionary
//! (Takikawa et al. 2022).
//!
//! Each depth numbers its cells from 1, and cell 0 stands for all that are missing. A lookup walks down from the root through
//! tables of children, and on each level with features blends the eight corners that another table names.

use super::custom::Custom;
use super::encoding::Names;
use super::{Constants, Layout, Weights};
use crate::kernel::{Int, Real};
use crate::spec::{Key, Network, OctreeCells, OctreeSpec, Reduction};
use crate::{Error, Result};

/// An octree without cells of its own has all, which it can afford down to this depth.
const MAX_DENSE_DEPTH: u32 = 7;

/// Numbers of cells and corners are constants, and so reals.
const MAX_CORNERS: usize = 1 << 24;

/// A corner's number on its level, and its weight.
type Corner<'t> = (Int<'t>, Real<'t>);

struct Tree {
    /// For each depth above the last: eight numbers for each cell.
    children: Vec<Constants>,
    /// The same for each level, with the count of its corners.
    corners: Vec<(Constants, usize)>,
}

pub(super) fn with_features(layout: &mut Layout, names: &Names, spec: &OctreeSpec) -> Result<Custom> {
    let tree = Tree::new(layout, names, spec)?;
    let table = |(level, &(_, count)): (usize, &(_, usize))| {
        layout.features(&format!("{}.table.{level}", names.part), [count, spec.features], spec.bits)
    };
    let tables: Vec<_> = tree.corners.iter().enumerate().map(table).collect::<Result<_>>()?;
    Ok(tree.encoding(spec, move |weights, level, corners| blend(corners, |index| tables[level].trace(weights, index))))
}

/// The corners' one-hot choices are blended first, so the dictionary is one product for each level.
pub(super) fn with_codebook(layout: &mut Layout, names: &Names, spec: &OctreeSpec, bits: u32) -> Result<Custom> {
    let tree = Tree::new(layout, names, spec)?;
    let parts = |(level, &(_, count)): (usize, &(_, usize))| {
        let choices = layout.choices(&format!("{}.logits.{level}", names.part), count, bits)?;
        let name = format!("{}.dictionary.{level}", names.part);
        Ok((choices, layout.network(&name, &Network::new(1, 0), 1 << bits, spec.features)?))
    };
    let levels: Vec<_> = tree.corners.iter().enumerate().map(parts).collect::<Result<_>>()?;
    Ok(tree.encoding(spec, move |weights, level, corners| {
        let (choices, dictionary) = &levels[level];
        dictionary.trace(weights, &blend(corners, |index| choices.one_hot(weights, index)))
    }))
}

fn blend<'t>(corners: [Corner<'t>; 8], row: impl Fn(Int<'t>) -> Vec<Real<'t>>) -> Vec<Real<'t>> {
    sum(corners.into_iter().map(|(index, weight)| row(index).into_iter().map(|value| value * weight).collect()))
}

fn sum<'t>(rows: impl Iterator<Item = Vec<Real<'t>>>) -> Vec<Real<'t>> {
    rows.reduce(|sums, row| sums.into_iter().zip(row).map(|(sum, value)| sum + value).collect()).unwrap_or_default()
}

impl Tree {
    fn new(layout: &mut Layout, names: &Names, spec: &OctreeSpec) -> Result<Self> {
        let depth = spec.max_depth;
        let given = match &spec.cells {
            Some(cells) => cells.clone(),
            None if depth <= MAX_DENSE_DEPTH => OctreeCells::all(),
            None => {
                let cause = format!("is missing, which only an octree with a max_depth up to {MAX_DENSE_DEPTH} may do");
                return Err(Error::config(format!("{}.points", names.key), cause));
            }
        };
        let too_large = |depth| Error::config(&names.key, format!("has over {MAX_CORNERS} corners at depth {depth}"));
        let mut depths = Vec::new();
        for depth in 0..=depth {
            depths.push(given.around(depth, spec.margin, MAX_CORNERS).ok_or_else(|| too_large(depth))?);
        }

        let mut add = |values: Vec<f32>| layout.constants(&names.key, &values);
        let children = depths.windows(2).map(|pair| add(numbers(&pair[0], Key::child, &pair[1], 1)));
        let children = children.collect::<Result<_>>()?;
        let corners = depths.iter().enumerate().skip(depths.len() - spec.levels).map(|(depth, cells)| {
            let corners = Key::spread(cells, [0, 1], Key::LAST);
            match corners.len() <= MAX_CORNERS {
                true => Ok((add(numbers(cells, Key::corner, &corners, 0))?, corners.len())),
                false => Err(too_large(depth as u32)),
            }
        });
        let corners = corners.collect::<Result<_>>()?;
        layout.declare_levels(spec.levels);
        Ok(Self { children, corners })
    }

    /// The encoding whose levels get their `features` from the corners around a point.
    fn encoding(
        self,
        spec: &OctreeSpec,
        features: impl for<'t> Fn(&Weights<'_, 't>, usize, [Corner<'t>; 8]) -> Vec<Real<'t>> + Send + Sync + 'static,
    ) -> Custom {
        let is_summed = spec.reduction == Reduction::Sum;
        let width = spec.features * if is_summed { 1 } else { spec.levels };
        Custom::of(width, (1 << spec.max_depth) as f32, move |weights, inputs| {
            let levels = self.walk(weights, [inputs[0], inputs[1], inputs[2]]).into_iter().enumerate();
            let levels = levels.map(|(level, corners)| features(weights, level, corners));
            if is_summed { sum(levels) } else { levels.flatten().collect() }
        })
    }

    /// Each level's corners around `point`. They weigh nothing where the level has no cell.
    fn walk<'t>(&self, weights: &Weights<'_, 't>, point: [Real<'t>; 3]) -> Vec<[Corner<'t>; 8]> {
        let (deepest, mut levels) = (self.children.len() as u32, Vec::new());
        let finest = point.map(|x| (x * (1 << deepest) as f32).to_int().min((1 << deepest) - 1));
        let [x, y, z] = point.map(|x| x.ge(0.0) & x.le(1.0));
        let mut cell = (x & y & z).to_int();
        for (depth, children) in (1..).zip(&self.children) {
            let at = finest.map(|coordinate| coordinate >> (deepest - depth));
            cell = children.trace(weights, cell * 8 + (at[0] & 1) + (at[1] & 1) * 2 + (at[2] & 1) * 4).to_int();
            let Some(level) = self.corners.len().checked_sub((deepest - depth) as usize + 1) else { continue };
            let fraction = [0, 1, 2].map(|axis| point[axis] * (1 << depth) as f32 - at[axis].to_real());
            let (gain, corners) = (cell.equals(0).select(0.0, weights.level_gain(level)), self.corners[level].0);
            levels.push(std::array::from_fn(|corner| {
                let side = |axis: usize| if corner >> axis & 1 == 1 { fraction[axis] } else { 1.0 - fraction[axis] };
                (corners.trace(weights, cell * 8 + corner as u32).to_int(), gain * side(2) * side(1) * side(0))
            }));
        }
        levels
    }
}

/// For the missing cell and then each of `cells`: which of `others` its eight `relatives` are, counted from `first`; or 0.
fn numbers(cells: &[Key], relative: fn(Key, u32) -> Key, others: &[Key], first: usize) -> Vec<f32> {
    let mut numbers = vec![0.0; 8 * (cells.len() + 1)];
    for octant in 0..8 {
        // Relatives on one side are in the order of their cells.
        let mut at = 0;
        for (row, &cell) in numbers[8..].chunks_mut(8).zip(cells) {
            let wanted = relative(cell, octant);
            at += others[at..].iter().take_while(|&&other| other < wanted).count();
            if others.get(at) == Some(&wanted) {
                row[octant as usize] = (first + at) as f32;
            }
        }
    }
    numbers
}
