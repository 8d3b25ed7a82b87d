//! Parameters that are looked up as they are.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::encoding::FEATURES;
use super::initialize::Start;
use super::weights::Signature;
use super::{Layout, Model, Role, Weights};
use crate::Result;
use crate::grid::GridLayout;
use crate::kernel::{Int, Real, Row, RowTable};
use crate::spec::{MAX_WIDTH, require, within};

/// What multiplies logits, which are stepped at the rate of features. On lego, on the CPU, 3 gains a codebook 0.3 dB
/// over 1, and 10 half of that.
const SHARPNESS: f32 = 4.0;

/// Trainable rows in a [`Layout`]: a code for each photo, say, or the features of an encoding of your own.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    tensor: usize,
    signature: Signature,
}

/// A table that is treated as a grid's level is: read in f16 where grids are, and quantised in compact files.
#[derive(Clone, Copy, Debug)]
pub struct Features(Table);

/// A trainable choice among some options, for each of many rows. Training keeps a logit for each option, and a compact file
/// only which is the largest.
#[derive(Clone, Copy, Debug)]
pub struct Choices(Table);

/// Numbers that are looked up and never trained, such as the structure of a tree. No file holds them: the part that adds
/// them makes them from its config.
#[derive(Clone, Copy, Debug)]
pub struct Constants {
    first: u32,
    count: u32,
    signature: Signature,
}

/// Trainable numbers that all rows share, such as a learned sharpness.
#[derive(Clone, Copy, Debug)]
pub struct Scalars {
    tensor: usize,
    signature: Signature,
}

impl Layout {
    /// Adds a table whose values are drawn evenly from `start`. Its gradient is summed fastest if it has 1, 2 or 4
    /// columns, or a multiple of 8.
    ///
    /// # Errors
    /// [`Error::Config`](crate::Error::Config) if it has no rows, no columns or too many, or `start` is not finite.
    pub fn table(&mut self, name: &str, [rows, columns]: [usize; 2], start: RangeInclusive<f32>) -> Result<Table> {
        let (low, high) = start.into_inner();
        within(name, "rows", rows, 1..=i32::MAX as usize)?;
        within(name, "columns", columns, 1..=MAX_WIDTH)?;
        require(
            name,
            "start",
            format_args!("{low}..={high}"),
            low <= high && (high - low).is_finite(),
            "a finite range",
        )?;
        let tensor = self.add(name.to_owned(), vec![rows, columns], Role::Table, 0, None)?;
        self.starts.push(match low < high {
            true => Start::Uniform(tensor, [low, high]),
            false => Start::Constant(tensor, low),
        });
        Ok(Table { tensor, signature: Signature { layout: self.id, inputs: 0, outputs: columns } })
    }

    /// Adds features, which start as a grid's do. With `bits`, they are trained to be stored in so many.
    ///
    /// # Errors
    /// As [`table`](Self::table), and unless there are 1, 2, 4 or 8 columns.
    pub fn features(&mut self, name: &str, [rows, columns]: [usize; 2], bits: Option<u32>) -> Result<Features> {
        require(name, "columns", columns, [1, 2, 4, 8].contains(&columns), "1, 2, 4 or 8")?;
        bits.map_or(Ok(()), |bits| within(name, "bits", bits, 1..=8))?;
        let table = self.table(name, [rows, columns], FEATURES[0]..=FEATURES[1])?;
        let tensor = &mut self.tensors[table.tensor];
        (tensor.grid, tensor.bits) = (Some(Arc::new(GridLayout::of_rows(rows as u32, columns as u32))), bits);
        Ok(Features(table))
    }

    /// Adds choices among `2^bits` options, which all start as the first.
    ///
    /// # Errors
    /// As [`table`](Self::table), and unless `bits` is from 1 to 6.
    pub fn choices(&mut self, name: &str, rows: usize, bits: u32) -> Result<Choices> {
        within(name, "bits", bits, 1..=6)?;
        let table = self.table(name, [rows, 1 << bits], 0.0..=0.0)?;
        self.choices.push(name.into());
        Ok(Choices(table))
    }

    /// Adds constants. Integers up to 2²⁴ are exact.
    ///
    /// # Errors
    /// If there are none, or the layout would have 2³⁰ or more.
    pub fn constants(&mut self, name: &str, values: &[f32]) -> Result<Constants> {
        let first = self.constants.len();
        within(name, "length", values.len(), 1..=(1 << 30) - 1 - first)?;
        Arc::make_mut(&mut self.constants).extend(values);
        let signature = Signature { layout: self.id, inputs: 0, outputs: 1 };
        Ok(Constants { first: first as u32, count: values.len() as u32, signature })
    }

    /// Adds scalars that start as `values`.
    pub fn scalars(&mut self, name: &str, values: &[f32]) -> Result<Scalars> {
        let tensor = self.add(name.to_owned(), vec![values.len()], Role::Scalars, 0, None)?;
        self.starts.push(Start::Values(tensor, values.to_vec()));
        Ok(Scalars { tensor, signature: Signature { layout: self.id, inputs: 0, outputs: values.len() } })
    }
}

impl Table {
    /// Row `index` in `model`, or the last if there is none such. Its gradient is added to that row's.
    pub fn row<'t>(&self, model: &Model, index: Int<'t>) -> Vec<Real<'t>> {
        self.trace(&model.weights(index.thread()), index)
    }

    /// As [`row`](Self::row).
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Vec<Real<'t>> {
        weights.checked(self.signature, 0, || {
            let tensor = &weights.layout.tensors()[self.tensor];
            let [rows, columns] = [0, 1].map(|axis| tensor.shape[axis] as u32);
            RowTable { slot: weights.slot, offset: tensor.offset, rows, columns }.row(weights.tape, index)
        })
    }
}

impl Features {
    /// As [`Table::trace`].
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Vec<Real<'t>> {
        weights.checked(self.0.signature, 0, || {
            let table = weights.grid(self.0.tensor);
            let index = index.min(table.layout.levels[0].entries - 1);
            match weights.codes(self.0.tensor) {
                Some(codes) => codes.features(weights, index, table.layout.features),
                None => weights.tape.vertex(&table, index),
            }
        })
    }
}

impl Choices {
    /// For row `index`: 1 for its option and 0 for the others, with the gradient of a softmax of 4 times the logits (Bengio et al.
    /// 2013).
    pub fn one_hot<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Vec<Real<'t>> {
        let Table { tensor, signature } = self.0;
        if let Some(codes) = weights.codes(tensor) {
            let chosen = codes.choice(weights, index);
            let options = (0..signature.outputs as u32).map(|option| chosen.equals(option).select(1.0, 0.0));
            return weights.checked(signature, 0, || options.collect());
        }
        let logits: Vec<_> = self.0.trace(weights, index).into_iter().map(|x| x * SHARPNESS).collect();
        let (largest, chosen) =
            (1..).zip(&logits[1..]).fold((logits[0], weights.tape.int(0)), |(best, at), (option, &logit)| {
                (best.max(logit), logit.gt(best).select_int(option, at))
            });
        let powers: Vec<_> = logits.iter().map(|&logit| (logit - largest.detach()).exp()).collect();
        let share = 1.0 / powers[1..].iter().fold(powers[0], |sum, &power| sum + power);
        (0..)
            .zip(powers)
            .map(|(option, power)| (power * share).with_value(chosen.equals(option).select(1.0, 0.0)))
            .collect()
    }
}

impl Constants {
    /// Number `index`, or the last if there is none such.
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Real<'t> {
        weights.checked(self.signature, 0, || vec![self.row(weights, index).real(0)])[0]
    }

    /// The bits of number `index`.
    pub(super) fn word<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Int<'t> {
        self.row(weights, index).int(0)
    }

    pub(super) fn values<'a>(&self, layout: &'a Layout) -> &'a [f32] {
        &layout.constants[self.first as usize..][..self.count as usize]
    }

    fn row<'t>(&self, weights: &Weights<'_, 't>, index: Int<'t>) -> Row<'t> {
        let tape = weights.tape;
        let (slot, start) =
            weights.constants.map_or_else(|| (tape.slot("constants", 1), 0), |start| (weights.slot, start));
        tape.row_at(slot, index.min(self.count - 1) + (start + self.first))
    }
}

impl Scalars {
    /// Their values.
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>) -> Vec<Real<'t>> {
        let parameter = |at: usize| weights.tape.parameter(weights.slot, at as u32);
        weights.checked(self.signature, 0, || weights.layout.tensors()[self.tensor].range().map(parameter).collect())
    }
}
