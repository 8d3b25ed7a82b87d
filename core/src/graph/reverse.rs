//! The backward pass: the recorded nodes in reverse, each adding the ops of its adjoint.
//!
//! A kernel's adjoint is its own tape, continued. It computes the values again, and sweeps back from the gradients of its
//! results to the parameters and to what it read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use super::gather::{self, Gather};
use super::terms::Term;
use super::{Array, Graph, KernelBuilder, Pass};
use crate::kernel::{Index, Read, Real, Slot, Tape, Value, largest, power_of_two};
use crate::op::{Count, Op};
use crate::optimize::State;
use crate::{Error, Result, invalid, lock};

type Adjoint = Box<dyn FnOnce(&mut Pass) -> Result<()> + Send>;

/// Something that was recorded, and can pass a gradient on.
pub(super) struct Node {
    /// The buffers that a gradient can go to, and come from.
    inputs: Vec<u64>,
    outputs: Vec<u64>,
    /// How many ops there were with its own.
    end: usize,
    kind: Kind,
}

enum Kind {
    Kernel(Box<Kernel>),
    Operator(Adjoint),
}

struct Kernel {
    label: &'static str,
    tape: Tape,
    count: Count,
    results: Option<(Array, Vec<Value>)>,
    losses: Vec<Value>,
}

impl Node {
    pub fn operator(inputs: Vec<u64>, outputs: Vec<u64>, end: usize, adjoint: Adjoint) -> Self {
        Self { inputs, outputs, end, kind: Kind::Operator(adjoint) }
    }

    pub fn kernel(
        label: &'static str,
        tape: Tape,
        count: Count,
        results: Option<(&Array, &[Real])>,
        end: usize,
    ) -> Self {
        let inputs = tape.reads().iter().map(|read| tape.view(read.slot).0.buffer_id()).collect();
        let results = results.map(|(array, reals)| (array.clone(), reals.iter().map(|real| real.value).collect()));
        let outputs = results.iter().map(|(array, _)| array.view().buffer_id()).collect();
        let kernel = Kernel { label, losses: tape.losses(), tape, count, results };
        Self { inputs, outputs, end, kind: Kind::Kernel(Box::new(kernel)) }
    }

    fn as_kernel(&mut self) -> Option<&mut Kernel> {
        match &mut self.kind {
            Kind::Kernel(kernel) => Some(kernel),
            Kind::Operator(_) => None,
        }
    }
}

impl Graph {
    /// Records the backward pass of the loss, and gives the gradients of `arrays`. In a graph that
    /// [trains](Self::training), it also adds to those of the parameters.
    ///
    /// The loss is the sum of all live values of `losses`, and of all that kernels have
    /// [added](super::Thread::add_loss). No gradient passes through a sampler, an array of integers, or what a kernel
    /// writes in place.
    ///
    /// # Errors
    /// If the graph has a backward pass already, or that would read an array which has been overwritten since.
    pub fn backward(&self, losses: &[&Array], arrays: &[&Array]) -> Result<Vec<Array>> {
        if std::mem::replace(&mut lock(&self.recorded).has_backward, true) {
            return invalid("a graph has one backward pass; give it all the losses at once");
        }
        losses.iter().try_for_each(|loss| self.add_to_loss(loss))?;
        arrays.iter().try_for_each(|array| self.queue.admit(array))?;
        let mut nodes = std::mem::take(&mut lock(&self.recorded).nodes);
        let (mut pass, timeline) = (Pass::new(&self.queue), self.timeline());
        pass.needed.extend(arrays.iter().filter_map(|array| array.gradient_key()));
        nodes.retain_mut(|node| {
            let is_needed = node.inputs.iter().any(|input| pass.needed.contains(input))
                || node.as_kernel().is_some_and(|kernel| kernel.tape.has_trained_model());
            pass.needed.extend(node.outputs.iter().filter(|_| is_needed));
            is_needed || node.as_kernel().is_some_and(|kernel| !kernel.losses.is_empty())
        });
        for Node { inputs, outputs, end, kind } in nodes.into_iter().rev() {
            let has_gradient = outputs.iter().any(|&output| pass.has_terms(output));
            if has_gradient {
                timeline.unchanged(outputs, end, "an operator")?;
            }
            match kind {
                Kind::Operator(adjoint) if has_gradient => {
                    timeline.unchanged(inputs, end, "an operator")?;
                    adjoint(&mut pass)?;
                }
                Kind::Kernel(kernel) if has_gradient || !kernel.losses.is_empty() => {
                    self.differentiate(*kernel, end, &mut pass, &timeline)?;
                }
                _ => {}
            }
        }
        arrays.iter().map(|array| pass.result(array)).collect()
    }

    /// Where `loss` is all that a kernel gave and nothing has read it, that kernel and its backward one will be one.
    fn add_to_loss(&self, loss: &Array) -> Result<()> {
        self.queue.admit(loss)?;
        let (timeline, count) = (self.timeline(), loss.count(&self.queue)?);
        let mut recorded = lock(&self.recorded);
        let source = recorded.nodes.iter_mut().rfind(|node| loss.gradient_key().is_some_and(|it| node.outputs == [it]));
        let source = source.filter(|node| timeline.is_last(node.end - 1)).and_then(Node::as_kernel);
        if let Some(Kernel { results: Some((array, values)), count: own, losses, .. }) = source
            && (array.view(), &*own) == (loss.view(), &count)
        {
            losses.extend(loss.layout().range().map(|column| values[column as usize]));
            return Ok(());
        }
        drop(recorded);
        self.for_each("loss", loss, |thread| thread.row(loss).values().into_iter().for_each(|x| thread.add_loss(x)))
    }

    fn timeline(&self) -> Timeline {
        let recorded = lock(&self.recorded);
        let state = recorded.run.as_ref().map(|run| run.state.buffer_id());
        let buffers = |op: &Option<Op>| op.iter().flat_map(Op::buffers).filter(|it| Some(it.0) != state).collect();
        Timeline(recorded.ops.iter().map(buffers).collect())
    }

    /// Adds the backward kernel of `forward`, which was op `end − 1`.
    fn differentiate(&self, forward: Kernel, end: usize, pass: &mut Pass, timeline: &Timeline) -> Result<()> {
        let Kernel { label, tape, mut count, results, losses } = forward;
        if tape.has_guard() {
            return invalid(format!("kernel {label} has a guard, and so no gradient"));
        }
        let (reads, kernel) = (tape.reads(), KernelBuilder::resume(&self.queue, tape));
        let (tape, mut terms) =
            (&kernel.tape, results.iter().flat_map(|it| pass.take_terms(&it.0)).collect::<Vec<_>>());
        let is_fused = terms.is_empty() && timeline.is_last(end - 1);
        match is_fused {
            true => lock(&self.recorded).ops[end - 1] = None,
            false => tape.forget_effects(),
        }

        // After a composite, only the rows that it lists have a gradient.
        let mut picks = None;
        if let ([term @ Term { picks: Some(_), .. }], Some((array, _))) = (terms.as_mut_slice(), &results)
            && term.of == *array.view()
        {
            let (column, layout) = (term.picks.take().expect("it has some"), term.values.layout());
            tape.redirect(tape.bind("d_values", term.values.view(), layout.stride()), layout.first + column);
            (count, picks) = (term.count.clone(), Some(kernel.thread().row(&term.values).int(column)));
        }
        let mut seeds: Vec<_> = losses.iter().map(|&loss| (tape.recorded(loss), tape.real(1.0))).collect();
        let loss = seeds.iter().map(|&(loss, _)| loss).reduce(|sum, loss| sum + loss);
        if let Some((array, values)) = &results {
            let gradients = values.iter().zip(pass.load(&kernel, array, &count, &terms)?);
            seeds.extend(gradients.filter_map(|(&value, gradient)| Some((tape.recorded(value), gradient?))));
        }

        let trains = lock(&self.recorded).run.is_some();
        loss.into_iter().filter(|_| trains).for_each(|loss| State::on(tape).add_loss(loss));
        let is_needed = |read: &Read| pass.needed.contains(&tape.view(read.slot).0.buffer_id());
        let reads: Vec<_> = reads.into_iter().filter(is_needed).collect();
        let inputs: Vec<_> = reads.iter().map(|read| tape.recorded(read.value)).collect();
        let gradients = sweep(tape, &seeds, &inputs, trains && tape.has_trained_model());

        // One array takes the gradients of all that was read, each gather's with the number of its row.
        let (mut row, mut sources) = (Vec::new(), BTreeMap::<(Slot, Option<Value>), Vec<[u32; 2]>>::new());
        for (read, gradient) in reads.iter().zip(gradients).filter(|&(_, gradient)| !tape.is_zero(gradient)) {
            let index = match read.index {
                Index::This => None,
                Index::First => Some(tape.int(0).value),
                Index::At(index) => Some(index),
            };
            sources.entry((read.slot, index)).or_default().push([read.column, row.len() as u32]);
            row.push(gradient);
        }
        let mut column_of = |index: Value| {
            row.push(tape.recorded_int(index).as_real_bits());
            row.len() as u32 - 1
        };
        let picks = picks.filter(|_| sources.keys().any(|(_, index)| index.is_none())).map(|it| column_of(it.value));
        let sources: Vec<_> =
            sources.into_iter().map(|((slot, at), columns)| (slot, at.map(&mut column_of), columns)).collect();

        let name = if is_fused { label } else { backward_label(label) };
        let values = match row.is_empty() {
            true => kernel.run(name, count.clone()).map(|()| None)?,
            false => Some(kernel.write(name, count.clone(), &row)?.detach()),
        };
        let used: Vec<_> = lock(&self.recorded).ops.last().into_iter().flatten().flat_map(Op::buffers).collect();
        timeline.unchanged(
            used.into_iter().map(|it| it.0),
            end - usize::from(!is_fused),
            &format!("kernel {label}"),
        )?;
        let Some(values) = values else { return Ok(()) };
        for same in sources.chunk_by(|a, b| a.0 == b.0) {
            let ((of, stride), mut gathers) = (tape.view(same[0].0), Vec::new());
            for (_, index, columns) in same.iter().cloned() {
                match index {
                    Some(index) => gathers.push(Gather { index, columns }),
                    None => {
                        pass.push(Term { of: of.clone(), columns, values: values.clone(), count: count.clone(), picks })
                    }
                }
            }
            if !gathers.is_empty() {
                pass.push(gather::scatter(&self.queue, (of, stride), &values, &count, &gathers, tape.is_coherent())?);
            }
        }
        Ok(())
    }
}

/// The gradients of `inputs`. They pass through f16 within its range: by the run's loss scale if the kernel `trains`, since
/// the rows are summed then, and else by a scale for each row.
fn sweep<'t>(tape: &'t Tape, seeds: &[(Real<'t>, Real<'t>)], inputs: &[Real<'t>], trains: bool) -> Vec<Real<'t>> {
    if trains {
        return State::on(tape).backward(seeds, inputs);
    }
    let weights: Vec<_> = seeds.iter().map(|&(_, weight)| weight).collect();
    let unit = if tape.allows_half() { power_of_two(largest(tape, &weights)) } else { tape.real(1.0) };
    let seeds: Vec<_> = seeds.iter().map(|&(output, weight)| (output, weight / unit)).collect();
    tape.gradient(&seeds, inputs).into_iter().map(|d| if tape.is_zero(d) { d } else { d * unit }).collect()
}

/// For each op of the forward pass, the buffers that it uses and whether it writes them. The optimizer's state is left
/// out: what kernels do to that commutes.
struct Timeline(Vec<Vec<(u64, bool)>>);

impl Timeline {
    /// Whether op `index` could as well come after all the others.
    fn is_last(&self, index: usize) -> bool {
        let clashes =
            |&(buffer, written): &(u64, bool)| self.0[index].iter().any(|own| own.0 == buffer && (own.1 || written));
        !self.0[index + 1..].iter().flatten().any(clashes)
    }

    /// Fails if an op from `first` on writes one of `buffers`, which the backward pass of `what` relies on.
    fn unchanged(&self, buffers: impl IntoIterator<Item = u64>, first: usize, what: &str) -> Result<()> {
        let is_written = |buffer| self.0[first..].iter().flatten().any(|&other| other == (buffer, true));
        let cause = || format!("an array of {what} is overwritten before its backward pass; write it after that");
        if buffers.into_iter().any(is_written) { Err(Error::invalid(cause())) } else { Ok(()) }
    }
}

/// Labels are static, and a program has only so many.
fn backward_label(label: &'static str) -> &'static str {
    static LABELS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let (wanted, mut labels) = (format!("{label}_backward"), lock(&LABELS));
    let label = labels.get(wanted.as_str()).copied().unwrap_or_else(|| wanted.leak());
    labels.insert(label);
    label
}
