//! A compiled graph, and running it on other arrays.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::queue::Recorded;
use super::snapshot::{Family, Rebound};
use super::{Array, Queue};
use crate::model::Version;
use crate::op::Op;
use crate::{Device, Prepared, Result, View, invalid, lock};

/// How many sets of arrays a program remembers: enough for a dozen or two batches that take turns.
const REMEMBERED: usize = 32;

/// A kernel's name, and what it took on the device.
pub type Launch = (String, Duration);

/// Which memory a run was given, and the program as it is prepared for that.
type Memory = (Vec<(u64, u32, u32)>, Arc<Rebound>);

/// What [`Graph::compile`](super::Graph::compile) makes. A run is queued, and waits for nothing.
pub struct Program {
    device: Device,
    ops: Vec<Op>,
    /// A view of each array that the ops use, and which of their buffers they write.
    arrays: Vec<Array>,
    written: HashSet<u64>,
    /// Those of the written arrays, which may have snapshots.
    families: Vec<Arc<Family>>,
    ties: Vec<[Option<u64>; 2]>,
    models: Vec<Arc<Version>>,
    /// The model that it steps, and where among the ops.
    steps: Option<(Arc<Version>, usize)>,
    /// What the host knows of the weight of the loss, if the ops set that.
    reweighs: Option<Arc<Mutex<Option<f32>>>>,
    whole: OnceLock<Prepared>,
    halves: OnceLock<[Prepared; 2]>,
    /// The one that was used last at the end.
    memories: Mutex<VecDeque<Memory>>,
}

impl Program {
    pub(super) fn new(
        device: &Device,
        Recorded { ops, arrays, models, ties, run, applies_at, averages, .. }: Recorded,
    ) -> Self {
        let reweighs = run.as_ref().filter(|_| averages).map(|run| run.loss_weight.clone());
        let steps = run.zip(applies_at).map(|(run, at)| (run.version, ops[..at].iter().flatten().count()));
        let ops: Vec<_> = ops.into_iter().flatten().collect();
        let written: HashSet<_> = ops.iter().flat_map(Op::buffers).filter(|buffer| buffer.1).map(|it| it.0).collect();
        let mut seen = HashSet::new();
        let arrays: Vec<_> =
            arrays.into_iter().filter(|array| seen.insert((Arc::as_ptr(array.family()), array.input))).collect();
        let families = arrays.iter().filter(|array| written.contains(&array.view().buffer_id()));
        let families = families.map(|array| array.family().clone()).collect();
        let (whole, halves, memories) = Default::default();
        Self {
            device: device.clone(),
            ops,
            arrays,
            written,
            families,
            ties,
            models,
            steps,
            reweighs,
            whole,
            halves,
            memories,
        }
    }

    /// Runs it on the arrays that it was recorded with.
    pub fn run(&self) -> Result<()> {
        self.run_with(&[])
    }

    /// Runs it with the first array of each pair replaced by the second.
    ///
    /// The first is any array that the graph read or wrote. The second has its element and its columns, at the same place
    /// in the row; and its rows too, unless the first is an [input](super::Graph::input) or follows the rows of one. An
    /// input can get more rows than it had if all arrays that follow its rows are replaced.
    ///
    /// Nothing is traced, compiled or allocated, and on CUDA the kernels are launched directly. Arrays that come back
    /// get a prepared program of their own, which is cheaper still.
    ///
    /// # Errors
    /// If an array does not suit. Nothing has run then.
    pub fn run_with(&self, bindings: &[(&Array, &Array)]) -> Result<()> {
        match self.prepared(bindings, false)? {
            Some(prepared) => self.around(bindings, || prepared.run()),
            None => self.bound(bindings).and_then(|ops| self.around(bindings, || self.device.run(&ops))),
        }
    }

    /// Compiles whatever a [run](Self::run_with) on these arrays needs, and runs nothing.
    ///
    /// # Errors
    /// As that run.
    pub fn prepare(&self, bindings: &[(&Array, &Array)]) -> Result<()> {
        self.prepared(bindings, true).map(drop)
    }

    /// [Runs](Self::run_with) it, waits, and says what each launch took.
    ///
    /// # Errors
    /// As that run.
    pub fn profile(&self, bindings: &[(&Array, &Array)]) -> Result<Vec<Launch>> {
        let prepared = self.prepared(bindings, true)?.expect("it was insisted on");
        let timings = self.around(bindings, || prepared.profile())?;
        Ok(timings.into_iter().map(|timing| (timing.label, timing.time)).collect())
    }

    /// [Runs](Self::run) it, and calls `between` where the gradients are complete and the optimizer has yet to
    /// [apply](super::Graph::apply) them: to sum them over several devices, say.
    ///
    /// # Errors
    /// Those of `between`, after which the gradients are still there; or if it applies none.
    pub fn run_around(&self, between: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some((_, at)) = self.steps else { return invalid("the program applies no gradients") };
        if self.halves.get().is_none() {
            _ = self.halves.set([self.device.prepare(&self.ops[..at])?, self.device.prepare(&self.ops[at..])?]);
        }
        let [before, after] = self.halves.get().expect("they were just prepared");
        self.around(&[], || before.run().and_then(|()| between()).and_then(|()| after.run()))
    }

    /// Keeps snapshots and models in step with what `run` queues.
    fn around<T>(&self, bindings: &[(&Array, &Array)], run: impl FnOnce() -> Result<T>) -> Result<T> {
        self.models.iter().try_for_each(|model| model.refresh())?;
        let replaced = bindings.iter().filter(|(own, _)| self.written.contains(&own.view().buffer_id()));
        self.families.iter().chain(replaced.map(|(_, other)| other.family())).try_for_each(|it| it.detach())?;
        self.steps.iter().for_each(|(model, _)| model.advance());
        self.reweighs.iter().for_each(|weight| *lock(weight) = None);
        run()
    }

    /// The ops as they are prepared for these arrays. Unless the caller `insists`, that is done the second time that they
    /// come: it costs more than a direct launch saves.
    fn prepared(&self, bindings: &[(&Array, &Array)], insists: bool) -> Result<Option<Prepared>> {
        if bindings.is_empty() {
            if self.whole.get().is_none() {
                _ = self.whole.set(self.device.prepare(&self.ops)?);
            }
            return Ok(self.whole.get().cloned());
        }
        bindings.iter().try_for_each(|&(own, other)| self.check(own, other, bindings))?;
        let key: Vec<_> = replacements(bindings).flatten().map(View::place).collect();
        let mut memories = lock(&self.memories);
        let known = memories.iter().rposition(|(other, _)| *other == key).and_then(|at| memories.remove(at));
        // An application's second frame must find all that it needs.
        let is_wanted = insists || known.is_some() || self.device.info().records;
        let (key, cell) = known.unwrap_or((key, Arc::default()));
        if memories.len() == REMEMBERED {
            memories.pop_front();
        }
        memories.push_back((key, cell.clone()));
        drop(memories);

        let mut prepared = lock(&cell).clone();
        if is_wanted && prepared.is_none() {
            prepared = Some(self.device.prepare(&self.bound(bindings)?)?);
            lock(&cell).clone_from(&prepared);
            bindings.iter().for_each(|(_, other)| other.family().outlive(&cell));
        }
        Ok(prepared)
    }

    fn check(&self, own: &Array, other: &Array, bindings: &[(&Array, &Array)]) -> Result<()> {
        if other.queue().is_recording() {
            return Queue::eager(&self.device).admit(other);
        }
        if !self.arrays.iter().any(|array| array.view().buffer_id() == own.view().buffer_id()) {
            return invalid("a program does not use an array that is to be replaced");
        }
        let counting = |array: &Array| array.live.as_ref().map(|live| live.form);
        if own.layout() != other.layout() {
            let [own, other] =
                [own, other].map(|array| (array.element(), array.layout().range(), array.layout().stride()));
            return invalid(format!("an array's element, columns and stride are {other:?}, but must be {own:?}"));
        }
        if counting(other).is_some_and(|form| Some(form) != counting(own)) {
            return invalid("a counted array can replace only one that is counted alike");
        }
        if is_input(own) {
            return Ok(());
        }
        let input = bindings.iter().find(|(input, _)| is_input(input) && input.input == own.input);
        let rows = input.map_or(own.rows(), |(_, given)| given.rows());
        other.expect("replacements of an array that is no input", rows, own.columns())
    }

    /// The ops on the other arrays.
    fn bound(&self, bindings: &[(&Array, &Array)]) -> Result<Vec<Op>> {
        let inputs = || bindings.iter().filter(|(own, _)| is_input(own));
        let rows = |input: Option<u64>| {
            let changed = inputs().find(|(own, other)| own.input == input && own.rows() != other.rows());
            changed.map(|(_, other)| other.rows() as u32)
        };
        if self.ties.iter().any(|&[a, b]| rows(a) != rows(b)) {
            return invalid("arrays that one map reads were given different numbers of rows");
        }
        for (input, other) in inputs().filter(|(own, other)| own.rows() < other.rows()) {
            let is_replaced = |array: &Array| bindings.iter().any(|(own, _)| own.view() == array.view());
            if self.arrays.iter().any(|array| array.input == input.input && !is_replaced(array)) {
                return invalid(format!("an input has room for {} rows, and was given {}", input.rows(), other.rows()));
            }
        }
        let mut ops = self.ops.clone();
        for op in &mut ops {
            let (count, views) = op.parts_mut();
            let live = count.and_then(|count| {
                count.capacity = rows(count.input).unwrap_or(count.capacity);
                count.live.as_mut()
            });
            for view in views.into_iter().chain(live) {
                if let Some(other) = replacements(bindings).find_map(|[own, other]| view.moved(own, other)) {
                    *view = other;
                }
            }
        }
        Ok(ops)
    }
}

fn is_input(array: &Array) -> bool {
    array.input == Some(array.view().buffer_id())
}

/// Pairs of the program's own memory and what stands for it: the arrays', and their counts'.
fn replacements<'a>(bindings: &'a [(&Array, &Array)]) -> impl Iterator<Item = [&'a View; 2]> {
    bindings.iter().flat_map(|(own, other)| {
        let counts = own.live.as_ref().zip(other.live.as_ref()).map(|(own, other)| [&own.word, &other.word]);
        [[own.view(), other.view()]].into_iter().chain(counts)
    })
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.ops.iter().map(Op::label)).finish()
    }
}
