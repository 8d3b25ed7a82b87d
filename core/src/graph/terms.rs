//! The gradients of arrays during a backward pass.
//!
//! An array's gradient is a list of terms, one from each of its readers. They are summed in the kernel that needs the
//! sum, so a chain of maps costs no launch for adding or copying.

use std::collections::{HashMap, HashSet};

use super::{Array, KernelBuilder, Queue};
use crate::kernel::Real;
use crate::op::{Count, Op};
use crate::{Result, View, invalid};

/// What one reader adds to the gradient of some rows.
#[derive(Clone)]
pub(super) struct Term {
    /// The whole rows that it is a gradient of.
    pub of: View,
    /// For each value of such a row that has a gradient: its column there, and in `values`.
    pub columns: Vec<[u32; 2]>,
    pub values: Array,
    /// The rows of `values` that count. The others hold anything.
    pub count: Count,
    /// The column of `values` that says which row each is for. Without it, rows correspond. No row comes twice.
    pub picks: Option<u32>,
}

/// A backward pass that is being recorded.
pub(crate) struct Pass {
    pub(super) queue: Queue,
    /// By buffer: the terms that have yet to be passed on, and all that there have been.
    open: HashMap<u64, Vec<Term>>,
    all: HashMap<u64, Vec<Term>>,
    /// The buffers whose gradients anything asks for.
    pub(super) needed: HashSet<u64>,
}

impl Pass {
    pub(super) fn new(queue: &Queue) -> Self {
        Self { queue: queue.clone(), open: HashMap::new(), all: HashMap::new(), needed: HashSet::new() }
    }

    /// Adds `gradient` to that of `array`'s first columns.
    pub fn add(&mut self, array: &Array, gradient: &Array) -> Result<()> {
        let count = gradient.count(&self.queue)?;
        self.add_columns(array, gradient, 0..gradient.columns() as u32, count, None);
        Ok(())
    }

    /// The same for some `columns`, and for the rows in `count`, which a column of `gradient` may pick.
    pub fn add_columns(
        &mut self,
        array: &Array,
        gradient: &Array,
        columns: impl Iterator<Item = u32>,
        count: Count,
        picks: Option<u32>,
    ) {
        if array.gradient_key().is_some() {
            let columns = columns.map(|column| [array.layout().first + column, column]).collect();
            self.push(Term { of: array.view().clone(), columns, values: gradient.detach(), count, picks });
        }
    }

    /// Passes the gradient of `output`, if it has one, through `adjoint` on to `input`.
    pub fn chain(&mut self, output: &Array, input: &Array, adjoint: impl FnOnce(Array) -> Result<Array>) -> Result<()> {
        self.take(&[output])?.map_or(Ok(()), |gradient| self.add(input, &adjoint(gradient)?))
    }

    /// The gradients of `arrays`, which have the same rows, side by side; unless none has any.
    pub fn take(&mut self, arrays: &[&Array]) -> Result<Option<Array>> {
        let terms: Vec<_> = arrays.iter().flat_map(|array| self.take_terms(array)).collect();
        (!terms.is_empty()).then(|| self.sum(arrays, &terms)).transpose()
    }

    /// Has `kernel`, which runs on `count`, load the gradient of `array`. A column without one gives `None`.
    pub fn take_into<'t>(
        &mut self,
        kernel: &'t KernelBuilder,
        array: &Array,
        count: &Count,
    ) -> Result<Vec<Option<Real<'t>>>> {
        let terms = self.take_terms(array);
        self.load(kernel, array, count, &terms)
    }

    pub(super) fn push(&mut self, term: Term) {
        for terms in [&mut self.open, &mut self.all] {
            terms.entry(term.of.buffer_id()).or_default().push(term.clone());
        }
    }

    pub(super) fn has_terms(&self, buffer: u64) -> bool {
        self.open.contains_key(&buffer)
    }

    pub(super) fn take_terms(&mut self, array: &Array) -> Vec<Term> {
        self.open.remove(&array.view().buffer_id()).unwrap_or_default()
    }

    /// The whole gradient of `array`, once the pass is over.
    pub(super) fn result(&self, array: &Array) -> Result<Array> {
        self.sum(&[array], self.all.get(&array.view().buffer_id()).map_or(&[], Vec::as_slice))
    }

    fn sum(&self, arrays: &[&Array], terms: &[Term]) -> Result<Array> {
        let count = arrays[0].count(&self.queue)?;
        if let ([array], [term @ Term { picks: None, values, .. }]) = (arrays, terms) {
            let is_whole = term.columns.iter().copied().eq(array.layout().range().zip(0..).map(<[u32; 2]>::from));
            if is_whole && values.columns() == array.columns() && term.of == *array.view() && term.count == count {
                return Ok(values.clone());
            }
        }
        let (kernel, mut sums) = (self.queue.kernel(), Vec::new());
        for array in arrays {
            let loaded = self.load(&kernel, array, &count, terms)?;
            sums.extend(loaded.into_iter().map(|sum| sum.unwrap_or(kernel.tape.real(0.0))));
        }
        kernel.write("sum_gradients", count, &sums)
    }

    /// The sum of those `terms` that are of `array`, for the thread's row of it.
    pub(super) fn load<'t>(
        &self,
        kernel: &'t KernelBuilder,
        array: &Array,
        count: &Count,
        terms: &[Term],
    ) -> Result<Vec<Option<Real<'t>>>> {
        let (thread, layout) = (kernel.thread(), array.layout());
        let mut sums = vec![None; array.columns()];
        for term in terms.iter().filter(|term| term.of.buffer_id() == array.view().buffer_id()) {
            let Term { of, columns, values, count: own, .. } = self.unpicked(term, layout.stride())?;
            if own.input.is_some() && count.input.is_none() {
                return invalid("an array with a fixed number of rows has a gradient from a kernel on an input's rows");
            }
            let shift = (i64::from(array.view().offset()) - i64::from(of.offset())) / i64::from(layout.stride());
            let index = thread.index() + shift as u32;
            let is_aligned = shift == 0 && own.capacity >= count.capacity;
            let (row, mut counts) = match is_aligned {
                true => (thread.row(&values), thread.flag(true)),
                false => (values.row(index), index.lt(own.capacity)),
            };
            if let Some(live) = own.live.filter(|live| !is_aligned || Some(live) != count.live.as_ref()) {
                counts = counts & index.lt(kernel.first("count", &live).int(0));
            }
            for [column, source] in columns.into_iter().filter(|[column, _]| layout.range().contains(column)) {
                let (sum, value) = (&mut sums[(column - layout.first) as usize], counts.select(row.real(source), 0.0));
                *sum = Some(sum.map_or(value, |sum: Real<'t>| sum + value));
            }
        }
        Ok(sums)
    }

    /// The term with its rows in their places, and zeros between them.
    fn unpicked(&self, term: &Term, stride: u32) -> Result<Term> {
        let Some(picks) = term.picks else { return Ok(term.clone()) };
        let count = Count::fixed(term.of.words() / stride);
        let (values, kernel) = (self.queue.array(&count, term.columns.len())?, self.queue.kernel());
        self.queue.push(Op::Clear(values.view().clone()))?;
        let row = kernel.thread().row(&term.values);
        let own: Vec<_> = term.columns.iter().map(|&[_, source]| row.real(source)).collect();
        values.row(row.int(picks)).set_reals(0, &own);
        kernel.run("unpick_gradients", term.count.clone())?;
        let columns = term.columns.iter().zip(0..).map(|(&[column, _], source)| [column, source]).collect();
        Ok(Term { of: term.of.clone(), columns, values: values.detach(), count, picks: None })
    }
}
