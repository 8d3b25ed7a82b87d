//! Composing fields, tables, row-wise maths and the [ray operators](crate::rays) into one program, with a derived backward
//! pass.
//!
//! An operator on ordinary [`Array`]s is queued at once. The same operator on an array of a [`Graph`] is recorded, and
//! its result belongs to the graph too. [`compile`](Graph::compile) makes a [`Program`] of all that was recorded, which
//! runs any number of times without tracing or allocating.
//!
//! ```
//! use hashfield::graph::Graph;
//! use hashfield::model::{Layout, Model, Training};
//! use hashfield::spec::{Adam, FieldSpec, GridSpec, Network, Precision};
//! use hashfield::{Array, Backend};
//!
//! let device = Backend::Cpu.open()?;
//! let mut layout = Layout::new();
//! let curve = layout.field("curve", &FieldSpec::new(1, GridSpec::hash().levels(4)).network(Network::new(16, 1), 1))?;
//! let mut model = Model::new(&device, layout, Precision::F16, 7)?;
//! let training = Training::new(&mut model, Adam::new(1e-2))?;
//!
//! let graph = Graph::training(&training);
//! let points = graph.input(1024, 2)?; // x, y
//! let loss = Array::map("loss", &[&points], |point| vec![(curve.at(&model, &point[..1])[0] - point[1]).abs()])?;
//! graph.minimize(&loss)?;
//! let step = graph.compile()?;
//!
//! let batch = Array::from_rows(&device, &[[0.2, 1.0], [0.8, -1.0]])?;
//! for _ in 0..200 {
//!     step.run_with(&[(&points, &batch)])?;
//! }
//! assert!(training.status()?.wait()?.loss < 0.1);
//! # Ok::<(), hashfield::Error>(())
//! ```
//!
//! **One map is one kernel.** The fields and tables that its closure uses are fused into it. Its backward kernel
//! computes it again, so nothing but its results is kept in memory.

mod array;
mod builder;
mod count;
mod form;
mod gather;
mod map;
mod program;
mod queue;
mod reverse;
mod snapshot;
mod terms;
mod training;

use std::fmt;
use std::sync::{Arc, Mutex};

pub use array::Array;
pub(crate) use builder::KernelBuilder;
pub use count::{RowCount, Rows};
pub(crate) use form::Form;
pub use program::{Launch, Program};
pub(crate) use queue::Queue;
pub use snapshot::Snapshot;
pub(crate) use terms::Pass;

use self::queue::Recorded;
use crate::kernel::Real;
pub use crate::kernel::{Columns, Element, Random, Row, Thread};
use crate::op::Op;
use crate::optimize::Training;
use crate::{Device, Result, View, invalid, lock};

/// Work that is being recorded. See the [module](self).
///
/// Its arrays get their values when its program runs, and are ordinary arrays once it is compiled. Rows past an array's
/// count then keep the values of an earlier run.
pub struct Graph {
    queue: Queue,
    recorded: Arc<Mutex<Recorded>>,
}

impl Graph {
    /// A graph that trains nothing. Its backward pass gives the gradients of arrays alone.
    pub fn new(device: &Device) -> Self {
        Self::of(device, Recorded::default())
    }

    /// A graph in which the model of `training` gets gradients, and uses the parameters being trained and not their
    /// average. Any other model in it is frozen.
    pub fn training(training: &Training) -> Self {
        let run = training.run.clone();
        Self::of(
            training.device(),
            Recorded { trained: Some(run.parameters.clone()), run: Some(run), ..Default::default() },
        )
    }

    /// A graph that reads the training set in `parameters`, without an optimizer.
    pub(crate) fn reading(device: &Device, parameters: &View) -> Self {
        Self::of(device, Recorded { trained: Some(parameters.clone()), ..Recorded::default() })
    }

    fn of(device: &Device, recorded: Recorded) -> Self {
        let recorded = Arc::new(Mutex::new(recorded));
        Self { queue: Queue::recording(device, &recorded), recorded }
    }

    /// The device that it will run on.
    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    /// An array for [`Program::run_with`] to replace, with another of up to `rows` rows. What is computed from it follows
    /// that number. It also has memory of its own, which starts as zeros and can be [written](Array::write).
    pub fn input(&self, rows: usize, columns: usize) -> Result<Array> {
        self.input_of(Element::F32, rows, columns)
    }

    /// An [`input`](Self::input) of any element.
    pub fn input_of(&self, element: Element, rows: usize, columns: usize) -> Result<Array> {
        self.import(&Array::zeros_of(self.device(), element, rows, columns)?.into_input())
    }

    /// An [`input`](Self::input) that arrays like `array` can replace: with its element, its columns and its count, if that
    /// is a view of wider rows or a counted one.
    pub fn input_like(&self, rows: usize, array: &Array) -> Result<Array> {
        self.stand_in(self.input_of(Element::U32, rows, array.layout().stride() as usize)?, Form::of(array, None))
    }

    /// A view of `array` on which operators are recorded. Other arrays need none to be read beside one of the graph's.
    ///
    /// # Errors
    /// If it belongs to another graph.
    pub fn import(&self, array: &Array) -> Result<Array> {
        self.queue.admit(array).map(|()| array.in_queue(&self.queue))
    }

    /// Computes an array with a thread for each of `rows`. `name` is what errors and profiles call the kernel.
    /// [`Array::map`] is the short form.
    ///
    /// # Errors
    /// If the closure misuses an array or a model, the result is empty, or `name` is no identifier.
    pub fn map(
        &self,
        name: &'static str,
        rows: impl Into<Rows>,
        function: impl for<'t> FnOnce(Thread<'t>) -> Vec<Real<'t>>,
    ) -> Result<Array> {
        let (count, kernel) = (rows.into().count(&self.queue)?, self.queue.kernel());
        kernel.write(name, count, &function(kernel.thread()))
    }

    /// Runs a thread for each of `rows`, for what it writes or [adds to the loss](Thread::add_loss). No gradient passes
    /// through what it writes.
    ///
    /// # Errors
    /// As [`map`](Self::map).
    pub fn for_each(
        &self,
        name: &'static str,
        rows: impl Into<Rows>,
        function: impl for<'t> FnOnce(Thread<'t>),
    ) -> Result<()> {
        let (count, kernel) = (rows.into().count(&self.queue)?, self.queue.kernel());
        function(kernel.thread());
        kernel.run(name, count)
    }

    /// Sets `array` to zero.
    ///
    /// # Errors
    /// If it is some columns of wider rows.
    pub fn clear(&self, array: &Array) -> Result<()> {
        if !array.layout().is_dense() {
            return invalid("only whole rows can be cleared");
        }
        self.queue.admit(array)?;
        self.queue.push(Op::Clear(array.view().clone()))
    }

    /// Compiles all that was recorded.
    ///
    /// # Errors
    /// If an array is too short for a kernel that uses it, or the device lacks the memory.
    pub fn compile(self) -> Result<Program> {
        let program = self.finish();
        program.prepare(&[]).map(|()| program)
    }

    /// The program, whose kernels are compiled when it is first run.
    pub(crate) fn finish(self) -> Program {
        Program::new(self.device(), std::mem::take(&mut lock(&self.recorded)))
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(lock(&self.recorded).ops.iter().flatten().map(Op::label)).finish()
    }
}
