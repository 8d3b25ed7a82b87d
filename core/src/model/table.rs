//! Parameters that are looked up as they are.

use std::ops::RangeInclusive;

use super::initialize::Start;
use super::weights::Signature;
use super::{Layout, Model, Role, Weights};
use crate::Result;
use crate::kernel::{Int, Real, RowTable};
use crate::spec::{MAX_WIDTH, require, within};

/// Trainable rows in a [`Layout`]: a code for each photo, say, or the features of an encoding of your own.
#[derive(Clone, Copy, Debug)]
pub struct Table {
    tensor: usize,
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

impl Scalars {
    /// Their values.
    pub fn trace<'t>(&self, weights: &Weights<'_, 't>) -> Vec<Real<'t>> {
        let parameter = |at: usize| weights.tape.parameter(weights.slot, at as u32);
        weights.checked(self.signature, 0, || weights.layout.tensors()[self.tensor].range().map(parameter).collect())
    }
}
