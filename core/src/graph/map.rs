//! Arrays in kernels.

use std::sync::Arc;

use super::{Array, Element, Queue, Row, Thread};
use crate::kernel::{Index, Int, Real, Tape};
use crate::op::{Count, Op, SPAN_WORDS, Scan, totals};
use crate::{Result, invalid};

impl<'t> Thread<'t> {
    /// The row of `array` with the thread's number.
    pub fn row(self, array: &Array) -> Row<'t> {
        array.row_on(self.0, Index::This)
    }

    /// The first row of `array`, for values that all threads share.
    pub fn first(self, array: &Array) -> Row<'t> {
        array.row_on(self.0, Index::First)
    }
}

impl Array {
    /// Computes a row from each row of `inputs`, side by side. `name` is what errors and profiles call the kernel.
    ///
    /// The closure may evaluate fields, and look rows of tables and other arrays up. It is recorded if an input belongs to
    /// a graph, and else queued at once. The rows that are live in all inputs are live in the result.
    ///
    /// ```
    /// # use hashfield::{Array, Backend};
    /// # let device = Backend::Cpu.open()?;
    /// let (sides, palette) = (Array::from_rows(&device, &[[3.0, 4.0]])?, Array::new(&device, 1, &[10.0, 20.0])?);
    /// let results = Array::map("example", &[&sides], |row| {
    ///     vec![(row[0] * row[0] + row[1] * row[1]).sqrt(), palette.row(row[0].gt(0.0).to_int()).real(0)]
    /// })?;
    /// assert_eq!(results.to_vec()?, [5.0, 20.0]);
    /// # Ok::<(), hashfield::Error>(())
    /// ```
    ///
    /// # Errors
    /// If there are no inputs or results, the inputs have different numbers of rows, or `name` is no identifier.
    pub fn map(
        name: &'static str,
        inputs: &[&Self],
        function: impl for<'t> FnOnce(&[Real<'t>]) -> Vec<Real<'t>>,
    ) -> Result<Self> {
        let Some((first, others)) = inputs.split_first() else { return invalid("a map needs at least one input") };
        let queue =
            inputs.iter().map(|input| input.queue()).find(|queue| queue.is_recording()).unwrap_or(first.queue());
        let (count, kernel) = (queue.common(first.count(queue)?, others)?, queue.kernel());
        kernel.write(name, count, &function(&kernel.read(inputs)))
    }

    /// The columns of `inputs`, side by side.
    ///
    /// # Errors
    /// As [`map`](Self::map).
    pub fn concat(inputs: &[&Self]) -> Result<Self> {
        Self::map("concat", inputs, |row| row.to_vec())
    }

    /// Any row, in a kernel: a gather. Past the end it reads the last row, and writes nothing. Its gradient is added to
    /// that of the row.
    pub fn row<'t>(&self, index: Int<'t>) -> Row<'t> {
        self.row_on(index.tape, Index::At(index.value))
    }

    /// The same values as another element. Integers are rounded towards zero and saturated.
    pub fn cast(&self, element: Element) -> Result<Self> {
        self.converted(self.queue(), element, self.count(self.queue())?)
    }

    /// The numbers of the rows whose first column is not zero, in order: a [counted](Self::counted) array of `u32`.
    pub fn nonzero(&self) -> Result<Self> {
        let (queue, count) = (self.queue(), self.count(self.queue())?);
        let (kernel, room) = (queue.kernel(), count.capacity);
        let is_set = kernel.read(&[self])[0].abs().gt(0.0);
        let counts = kernel.write_ints("nonzero_mark", count.clone(), &[is_set.to_int()])?;
        let (spans, sums) =
            (queue.rows("the rows' places", room, SPAN_WORDS)?, queue.rows("a count", 1, totals::WORDS)?);
        queue.push(Op::Scan(Scan {
            count: count.clone(),
            counts,
            room,
            spans: spans.clone(),
            totals: sums.clone(),
        }))?;

        let listed = Self::zeros_of(self.device(), Element::U32, self.rows(), 1)?;
        let (listed, kernel) = (listed.with_count(queue, &Count::live(&sums, totals::SAMPLES, room)), queue.kernel());
        let span = kernel.row("spans", &spans, SPAN_WORDS, None);
        kernel.tape.guard(!span.int(1).equals(0));
        listed.row(span.int(0)).set_int(0, kernel.thread().index());
        kernel.run("nonzero_list", count).map(|()| listed)
    }

    /// A dense copy of the rows in `count`.
    pub(super) fn converted(&self, queue: &Queue, element: Element, count: Count) -> Result<Self> {
        let copy = Self::zeros_of(self.device(), element, self.rows(), self.columns())?.with_count(queue, &count);
        copy.assign(queue, self, count)?;
        let (source, result) = (self.clone(), copy.clone());
        queue.adjoint(&[self], &[&copy], move |pass| pass.chain(&result, &source, Ok));
        Ok(copy)
    }

    /// Sets the rows in `count` to those of `source`, which has the same shape.
    pub(super) fn assign(&self, queue: &Queue, source: &Self, count: Count) -> Result<()> {
        let kernel = queue.kernel();
        let (from, to) = (kernel.thread().row(source), kernel.thread().row(self));
        let columns = 0..self.columns() as u32;
        match [source.element(), self.element()] {
            [Element::U32, Element::U32] => columns.for_each(|column| to.set_int(column, from.int(column))),
            [_, Element::U32] => columns.zip(from.values()).for_each(|(column, x)| to.set_int(column, x.to_int())),
            _ => to.set_reals(0, &from.values()),
        }
        kernel.run("copy_columns", count)
    }

    /// Its row at `index`, from the slot `name`.
    pub(crate) fn named_row<'t>(&self, name: &str, tape: &'t Tape, index: Index) -> Row<'t> {
        tape.note_owner(Arc::new(self.clone()));
        let slot = tape.bind(name, self.view(), self.layout().stride());
        Row::new(tape, slot, index).of_array(self.layout(), self.gradient_key().is_some())
    }

    fn row_on<'t>(&self, tape: &'t Tape, index: Index) -> Row<'t> {
        self.named_row("array", tape, index)
    }
}
