//! A kernel that is being written, whose slots know their buffers.

use super::reverse::Node;
use super::{Array, Queue};
use crate::kernel::{Int, Real, Row, Tape, Thread};
use crate::model::Version;
use crate::op::{Call, Count, Op};
use crate::optimize::state::{GRADIENTS, STATE};
use crate::{Result, View, invalid};

pub(crate) struct KernelBuilder<'q> {
    queue: &'q Queue,
    pub tape: Tape,
}

impl<'q> KernelBuilder<'q> {
    pub(super) fn new(queue: &'q Queue) -> Self {
        let tape = Tape::new();
        // First, so that a backward pass can put another row's number in its place.
        tape.row_number();
        queue.record(|graph| {
            graph.trained.iter().for_each(|parameters| tape.train(parameters));
            if let Some(run) = &graph.run {
                tape.bind(GRADIENTS, &run.gradients, 1);
                tape.bind(STATE, &run.state, 1);
            }
        });
        Self { queue, tape }
    }

    /// Goes on from where another kernel ended.
    pub(super) fn resume(queue: &'q Queue, tape: Tape) -> Self {
        Self { queue, tape }
    }

    pub fn thread(&self) -> Thread<'_> {
        self.tape.thread()
    }

    /// Row `index` of `view`, or else the thread's own. It has no gradient.
    pub fn row<'t>(&'t self, name: &str, view: &View, stride: u32, index: Option<Int<'t>>) -> Row<'t> {
        let slot = self.tape.bind(name, view, stride);
        index.map_or(self.tape.row(slot), |index| self.tape.row_at(slot, index))
    }

    /// The words of `view`, which all threads share.
    pub fn first(&self, name: &str, view: &View) -> Row<'_> {
        self.tape.first(self.tape.bind(name, view, 1))
    }

    /// The thread's rows of `arrays`, side by side.
    pub fn read(&self, arrays: &[&Array]) -> Vec<Real<'_>> {
        arrays.iter().flat_map(|array| self.thread().row(array).values()).collect()
    }

    /// Row `index` of `array`.
    pub fn read_at<'t>(&'t self, array: &Array, index: Int<'t>) -> Vec<Real<'t>> {
        array.row(index).values()
    }

    /// Words that the kernel reads when it runs, so that other values compile nothing.
    pub fn numbers(&self, words: &[u32]) -> Result<Row<'_>> {
        Ok(self.first("numbers", &self.queue.device.upload("a kernel's numbers", words)?))
    }

    /// Runs the kernel, and gives its `values` as an array.
    pub fn write(&self, label: &'static str, count: Count, values: &[Real<'_>]) -> Result<Array> {
        let results = self.queue.array(&count, values.len())?;
        self.row("results", results.view(), values.len() as u32, None).set_reals(0, values);
        self.submit(label, count, Some((&results, values)))?;
        Ok(results)
    }

    /// As [`write`](Self::write), on only the rows that `parts` asks for. That gets the results, and a function that runs
    /// the kernel on a list of rows' numbers. The other rows hold anything.
    pub fn write_in_parts(
        &self,
        label: &'static str,
        count: Count,
        values: &[Real<'_>],
        parts: impl FnOnce(&Array, &dyn Fn(&View, Count) -> Result<()>) -> Result<()>,
    ) -> Result<Array> {
        if count.capacity == 0 || values.is_empty() {
            return self.write(label, count, values);
        }
        let results = self.queue.array(&count, values.len())?;
        self.row("results", results.view(), values.len() as u32, None).set_reals(0, values);
        // A part may read any row, so only the whole shows that an array has too few.
        self.queue.device.check(&[Op::Rows(count.clone(), self.call(label)?)])?;
        parts(&results, &|picks, count| {
            let part = Self::resume(self.queue, self.tape.clone());
            part.tape.redirect(part.tape.bind("picks", picks, 1), 0);
            self.queue.push(Op::Rows(count, part.call(label)?))
        })?;
        self.queue.record(|graph| {
            let node = Node::kernel(label, self.tape.clone(), count, Some((&results, values)), graph.ops.len());
            graph.nodes.push(node);
        });
        Ok(results)
    }

    /// Runs the kernel, and gives its `words` as rows of a buffer.
    pub fn write_ints(&self, label: &'static str, count: Count, words: &[Int<'_>]) -> Result<View> {
        let results = self.queue.rows(label, count.capacity, words.len() as u32)?;
        let row = self.row("results", &results, words.len() as u32, None);
        (0..).zip(words).for_each(|(column, &word)| row.set_int(column, word));
        self.run(label, count).map(|()| results)
    }

    pub fn run(&self, label: &'static str, count: Count) -> Result<()> {
        self.submit(label, count, None)
    }

    fn submit(&self, label: &'static str, count: Count, results: Option<(&Array, &[Real<'_>])>) -> Result<()> {
        let call = self.call(label)?;
        // An empty batch has buffers without the one row that an index is clamped to.
        if count.capacity == 0 {
            return Ok(());
        }
        let op = (!call.kernel.steps.is_empty()).then(|| Op::Rows(count.clone(), call));
        if !self.queue.is_recording() {
            return self.queue.device.run(op.as_slice());
        }
        self.queue.record(|graph| {
            graph.ops.push(op);
            graph.nodes.push(Node::kernel(label, self.tape.clone(), count, results, graph.ops.len()));
        });
        Ok(())
    }

    /// The kernel with its buffers, for an op that is pushed next.
    pub fn call(&self, label: &'static str) -> Result<Call> {
        if !label.starts_with(|c: char| c.is_ascii_alphabetic())
            || !label.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        {
            return invalid(format!("a kernel's name is an identifier, which {label:?} is not"));
        }
        self.tape.owners::<Array>().iter().try_for_each(|array| self.queue.admit(array))?;
        for model in self.tape.owners::<Version>() {
            if self.queue.record(|graph| graph.models.push(model.clone())).is_none() {
                model.refresh()?;
            }
        }
        let views = self.tape.views();
        Call::new(
            &self.tape.finish(label)?,
            &views.iter().map(|(name, view)| (name.as_str(), view)).collect::<Vec<_>>(),
        )
    }
}
