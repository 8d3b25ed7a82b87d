//! The kernels of the PyTorch modules. Each function traces one, for Python to keep; its arguments are structure.
//!
//! A slot is bound to the tensor of its name. Numbers that change at run time are its uniforms, `settings`.

pub mod adam;
pub mod blend;
pub mod field;
pub mod grid;
pub mod lens;
pub mod march;
pub mod packing;
pub mod resample;
pub mod weights;

use std::sync::Arc;

use hashfield_core::kernel::{self, Expr, Int, Let, Real, Row, Step, Tape};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::Result;

/// A traced kernel, for any device.
#[pyclass(frozen, module = "hashfield._native")]
pub struct Kernel {
    pub kernel: Arc<kernel::Kernel>,
    /// Those of its slots.
    pub names: Vec<Py<PyString>>,
    /// Whether its rows can be run a batch at a time: none knows its number, or reads another's part of a tensor.
    pub is_divisible: bool,
    /// The most rows whose part of every tensor fits a buffer. A multiple of 8, which keeps batches aligned.
    pub most_rows: usize,
}

impl Kernel {
    fn trace(label: &'static str, record: impl FnOnce(&Tape)) -> Result<Self> {
        let tape = Tape::new();
        record(&tape);
        let kernel = tape.finish(label)?;
        let is_numbered = kernel.steps.iter().any(|step| matches!(step, Step::Let(Let { expr: Expr::Row, .. })));
        let per_row = || kernel.slots.iter().filter(|slot| slot.per_row);
        Ok(Self {
            names: Python::attach(|py| {
                kernel.slots.iter().map(|slot| PyString::intern(py, &slot.name).unbind()).collect()
            }),
            is_divisible: !is_numbered && per_row().all(|slot| slot.reach == 0),
            most_rows: i32::MAX as usize / per_row().map(|slot| slot.stride as usize).max().unwrap_or(1) / 8 * 8,
            kernel,
        })
    }
}

/// Slots by name.
trait Tensors {
    /// This row of a tensor with `columns` words to a row.
    fn this(&self, name: &str, columns: u32) -> Row<'_>;

    /// Any row of it. Past the end, loads read the last row and stores do nothing.
    fn at<'t>(&'t self, name: &str, columns: u32, row: Int<'t>) -> Row<'t>;

    /// The words that all rows share.
    fn settings(&self) -> Settings<'_>;

    /// A real that may be given as a tensor, of which this is the `row`, and else is this `word` of the settings.
    fn either<'t>(&'t self, is_tensor: bool, name: &str, row: Int<'t>, word: u32) -> Real<'t> {
        if is_tensor { self.at(name, 1, row).real(0) } else { self.settings().real(word) }
    }

    /// This row of a tensor of single reals.
    fn scalar(&self, name: &str) -> Real<'_> {
        self.this(name, 1).real(0)
    }

    /// The same if it is `given`, else zero.
    fn scalar_if(&self, given: bool, name: &str) -> Real<'_>;
}

impl Tensors for Tape {
    fn this(&self, name: &str, columns: u32) -> Row<'_> {
        self.row(self.slot(name, columns))
    }

    fn at<'t>(&'t self, name: &str, columns: u32, row: Int<'t>) -> Row<'t> {
        self.row_at(self.slot(name, columns), row)
    }

    fn settings(&self) -> Settings<'_> {
        Settings(self)
    }

    fn scalar_if(&self, given: bool, name: &str) -> Real<'_> {
        if given { self.scalar(name) } else { self.real(0.0) }
    }
}

#[derive(Clone, Copy)]
struct Settings<'t>(&'t Tape);

impl<'t> Settings<'t> {
    fn int(self, word: u32) -> Int<'t> {
        self.0.uniform(word)
    }

    fn real(self, word: u32) -> Real<'t> {
        self.int(word).as_real_bits()
    }
}

/// The first `count` reals of a row.
fn reals(row: Row<'_>, count: u32) -> Vec<Real<'_>> {
    (0..count).map(|column| row.real(column)).collect()
}

/// Writes a row of an int64 tensor, which has two words.
fn set_long<'t>(row: Row<'t>, value: Int<'t>) {
    row.set_int(0, value);
    row.set_int(1, 0);
}
