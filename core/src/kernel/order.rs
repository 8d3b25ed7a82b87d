//! A kernel's twin whose sums do not depend on the order in which threads run.
//!
//! The twin adds nothing in floating point. It leaves its terms in one more buffer, from which further kernels move
//! them to where they belong:
//!
//! - gradients are [summed exactly](Kernel::exact), before the factor, where the loss scale keeps them in range;
//! - each row stores what it would have added to a cell, and a tree of fixed shape sums the rows.
//!
//! That buffer starts with [`HEADER`], and has only zeros after it before and after these kernels.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{
    Binary, Cell, Expr, Gradients, Index, Kernel, Let, Reduction, Slot, Step, Tape, Type, Value, exact, lower,
};
use crate::Result;

/// The slots of the kernels here, besides those that [`target`] names.
pub(crate) const TERMS: &str = "ordered_terms";
pub(crate) const SUMS: &str = "ordered_sums";

/// The twin's factor is its first word.
pub(crate) const HEADER: [f32; exact::HEADER_WORDS as usize] = [1.0, 0.0, 0.0, 0.0];

/// How many rows one level of the tree sums into one.
pub(crate) const FAN: u32 = 16;

pub(crate) struct Ordered {
    pub twin: Arc<Kernel>,
    /// For each of so many parameters, adds its exact sum to its gradient. [`TERMS`] starts after the header.
    pub settle: Option<(Arc<Kernel>, u32)>,
    pub tree: Option<Tree>,
    /// The word at which the rows' terms start: after the header and the exact sums.
    pub rows_start: u64,
}

pub(crate) struct Tree {
    /// A row's terms.
    pub width: u32,
    /// For each row of [`SUMS`], moves [`FAN`] rows of [`TERMS`] into it.
    pub fold: Arc<Kernel>,
    /// For one row, moves the first of [`TERMS`] into the cells.
    pub root: Arc<Kernel>,
}

/// What `settle` and `root` call a slot of the original kernel.
pub(crate) fn target(slot: usize) -> String {
    format!("target_{slot}")
}

impl Ordered {
    /// Whether the results of `kernel` can depend on the order of its rows' sums.
    pub fn is_needed(kernel: &Kernel) -> bool {
        kernel.gradients.is_some() || kernel.steps.iter().any(|step| summed_cell(step).is_some())
    }

    pub fn new(kernel: &Kernel) -> Result<Self> {
        let cells: Vec<_> = kernel.steps.iter().filter_map(summed_cell).collect();
        let width = cells.len() as u32;
        let parameters = kernel.gradients.map_or(0, |gradients| kernel.slots[gradients.sums.0 as usize].reach);
        let exact_words = u64::from(exact::HEADER_WORDS) + u64::from(exact::WORDS) * u64::from(parameters);
        let rows_start = exact_words.next_multiple_of(4 * u64::from(width.max(1)));
        let tree = || Ok(Tree { width, fold: fold(width)?, root: root(&cells)? });
        Ok(Self {
            twin: Arc::new(twin(kernel, width, (rows_start / u64::from(width.max(1))) as u32)?),
            settle: kernel.gradients.map(|gradients| Ok((settle(gradients)?, parameters))).transpose()?,
            tree: (width > 0).then(tree).transpose()?,
            rows_start,
        })
    }
}

fn summed_cell(step: &Step) -> Option<Cell> {
    match *step {
        Step::Reduce(cell, Reduction::Sum, _) => Some(cell),
        _ => None,
    }
}

/// Row `i` stores its `width` terms in row `first_row + i` of [`TERMS`].
fn twin(kernel: &Kernel, width: u32, first_row: u32) -> Result<Kernel> {
    let terms = Slot(kernel.slots.len() as u32);
    let [row, first, own] = [0, 1, 2].map(|index| Value(kernel.values + index));
    let numbering =
        [(row, Expr::Row), (first, Expr::Constant(first_row)), (own, Expr::Binary(Binary::IntAdd, row, first))];
    let numbering = numbering.map(|(value, expr)| Step::Let(Let { value, ty: Type::Int, expr }));
    let mut columns = 0;
    let steps = kernel.steps.iter().map(|step| match *step {
        Step::Reduce(_, Reduction::Sum, value) => {
            columns += 1;
            Step::Store(terms, Index::At(own), columns - 1, value)
        }
        _ => step.clone(),
    });
    let factor = Cell { slot: terms, column: 0 };
    let twin = Kernel {
        steps: numbering.into_iter().filter(|_| width > 0).chain(steps).collect(),
        values: kernel.values + 3,
        gradients: kernel.gradients.map(|gradients| Gradients { sums: terms, factor, ..gradients }),
        exact: kernel.gradients.is_some(),
        settled: kernel.gradients,
        adam: None,
        slots: Vec::new(),
        results: kernel.results.clone(),
        tiles: kernel.tiles.clone(),
        ..*kernel
    };
    let slots = kernel.slots.iter().map(|slot| (slot.name.clone(), slot.stride));
    lower::seal(twin, &slots.chain([(TERMS.into(), width.max(1))]).collect::<Vec<_>>())
}

fn settle(Gradients { sums, factor, fault }: Gradients) -> Result<Arc<Kernel>> {
    let tape = Tape::new();
    let slot = |slot: Slot| tape.slot(&target(slot.0 as usize), 1);
    let sum = tape.row(tape.slot(TERMS, exact::WORDS));
    let words: Vec<_> = (0..exact::WORDS).map(|column| sum.int(column)).collect();
    tape.guard(!words.iter().fold(tape.int(0), |any, &word| any | word).equals(0));

    // The magnitude of a negative number is its complement, plus one.
    let sign = words[words.len() - 1] >> 31;
    let unit = |word: i32| 2f32.powi(32 * word - exact::FRACTION_BITS as i32);
    let magnitude = (0..).zip(words).fold(sign.to_real() * unit(0), |lower, (index, word)| {
        lower + (word ^ (tape.int(0) - sign)).to_real() * unit(index)
    });
    let gradient = sign.equals(0).select(magnitude, -magnitude) * tape.first(slot(factor.slot)).real(factor.column);
    tape.row(slot(sums)).set_real(0, tape.row(slot(sums)).real(0) + gradient);
    tape.first(slot(fault.slot)).or_int(fault.column, (!gradient.is_finite()).to_int());
    (0..exact::WORDS).for_each(|column| sum.set_int(column, 0));
    tape.finish("settle_gradients")
}

fn fold(width: u32) -> Result<Arc<Kernel>> {
    let tape = Tape::new();
    let terms = tape.row(tape.slot(TERMS, FAN * width));
    let sum = |column| (0..FAN).fold(tape.real(0.0), |sum, row| sum + terms.real(row * width + column));
    tape.row(tape.slot(SUMS, width)).set_reals(0, &(0..width).map(sum).collect::<Vec<_>>());
    (0..FAN * width).for_each(|column| terms.set_int(column, 0));
    tape.finish("fold_sums")
}

fn root(cells: &[Cell]) -> Result<Arc<Kernel>> {
    let tape = Tape::new();
    let terms = tape.first(tape.slot(TERMS, 1));
    let cells_of = |slot: Slot| tape.first(tape.slot(&target(slot.0 as usize), 1));
    let mut sums = BTreeMap::new();
    for (&Cell { slot, column }, term) in cells.iter().zip(0..) {
        let sum = sums.entry((slot, column)).or_insert_with(|| cells_of(slot).real(column));
        *sum = *sum + terms.real(term);
    }
    sums.into_iter().for_each(|((slot, column), sum)| cells_of(slot).set_real(column, sum));
    (0..cells.len() as u32).for_each(|term| terms.set_int(term, 0));
    tape.finish("add_sums")
}
