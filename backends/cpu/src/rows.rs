//! Runs a kernel on rows.
//!
//! Each task interprets a run of batches, and keeps its own reductions and sums of weights' gradients, which are merged
//! in order afterwards. Tables are best visited a level at a time for many rows, so their gradients wait in a stash, and
//! a large one is gathered in passes of its own beforehand. To bound what is kept in between, many rows take several
//! rounds.

#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use hashfield_core::kernel::{Cell, Gradients, Kernel};
use hashfield_core::op::{Call, Count};
use hashfield_core::{Result, View};

use crate::grid::{self, Stash};
use crate::machine::{Constants, Machine, Tally};
use crate::memory::{self, Reading, Words, Writing};
use crate::plan::{Gather, LANES, Plan, Register, Sharing};
use crate::port::Port;
use crate::simd::Isa;
use crate::stopwatch::Stopwatch;
use crate::{dense, pool, prefetch};

/// The least work in a task, in [`Plan::cost`] times batches: some 50 µs.
const GRAIN: usize = 1 << 13;

/// The most that a round stashes, and that its tasks' sums take unless there is just one.
const ROUND_WORDS: usize = 8 << 20;

enum Slot<'a> {
    Read(Reading<'a>),
    Written(Writing<'a>),
}

impl<'a> Slot<'a> {
    fn lock(view: &'a View, written: bool) -> Self {
        if written { Self::Written(memory::write(view)) } else { Self::Read(memory::read(view)) }
    }

    fn words(&self) -> &[u32] {
        match self {
            Self::Read(words) => words,
            Self::Written(words) => words,
        }
    }

    fn words_mut(&mut self) -> &mut [u32] {
        match self {
            Self::Read(_) => unreachable!("the kernel says which slots it writes"),
            Self::Written(words) => words,
        }
    }
}

fn cell<'a>(slots: &'a mut [Slot], cell: Cell) -> &'a mut u32 {
    &mut slots[cell.slot.0 as usize].words_mut()[cell.column as usize]
}

/// Into how many tasks to cut `batches`.
fn task_count(plan: &Plan, batches: usize) -> usize {
    if plan.sharing.contains(&Sharing::Exclusive) {
        return 1;
    }
    let most = (ROUND_WORDS / plan.sums.max(1)).max(pool::threads());
    pool::tasks(batches, GRAIN.div_ceil(plan.cost())).min(most)
}

/// Each task's ports, given its rows.
fn ports<'a>(kernel: &Kernel, plan: &Plan, slots: &'a mut [Slot], tasks: &[Range<usize>]) -> Vec<Vec<Port<'a>>> {
    let mut ports: Vec<_> = tasks.iter().map(|_| Vec::with_capacity(slots.len())).collect();
    for ((slot, sharing), used) in slots.iter_mut().zip(&plan.sharing).zip(&kernel.slots) {
        match sharing {
            Sharing::Read => {
                let words = Slot::words(slot);
                ports.iter_mut().for_each(|ports| ports.push(Port::Read(words)));
            }
            Sharing::Atomic => {
                let words = memory::share(slot.words_mut());
                ports.iter_mut().for_each(|ports| ports.push(Port::Atomic(words)));
            }
            Sharing::Exclusive => ports[0].push(Port::Own { words: slot.words_mut(), first: 0 }),
            Sharing::Split => {
                let stride = used.stride as usize;
                let mut rest = &mut slot.words_mut()[tasks[0].start * stride..];
                for (ports, rows) in ports.iter_mut().zip(tasks) {
                    let words;
                    (words, rest) = rest.split_at_mut(rows.len() * stride);
                    ports.push(Port::Own { words, first: rows.start as u32 });
                }
            }
        }
    }
    ports
}

/// What a pass does to a batch, given the batch's index and its part of the stash.
type Work<'a, I> = dyn Fn(&mut Machine<I>, usize, &mut [Register]) + Sync + 'a;

/// A kernel with its buffers locked.
struct Run<'a, I> {
    isa: I,
    kernel: &'a Kernel,
    plan: &'a Plan,
    constants: Constants<'a>,
    slots: Vec<Slot<'a>>,
    /// The tasks' scratch space.
    machines: &'a mut [u32],
}

impl<I: Isa> Run<'_, I> {
    /// Starts each batch of `rows` and does `work` on it. Returns each task's tallies.
    fn pass(&mut self, rows: Range<usize>, stash: &mut [Register], work: &Work<I>) -> Vec<Vec<Tally>> {
        let batches = rows.len().div_ceil(LANES);
        let (count, per_batch) = (task_count(self.plan, batches), stash.len() / batches);
        let edge = |task: usize| rows.end.min(rows.start + task * batches / count * LANES);
        let tasks: Vec<_> = (0..count).map(|task| edge(task)..edge(task + 1)).collect();
        let mut unclaimed = stash;
        let stashes = tasks
            .iter()
            .map(|task| unclaimed.split_off_mut(..task.len().div_ceil(LANES) * per_batch).unwrap_or_default());
        let ports = ports(self.kernel, self.plan, &mut self.slots, &tasks);
        let tools = ports.into_iter().zip(self.machines.chunks_mut(Machine::<I>::words(self.plan)));
        let mut tallies = vec![Vec::new(); count];
        pool::each(
            tasks.iter().zip(tools).zip(stashes.zip(&mut tallies)),
            |((task, (ports, scratch)), (stash, tallies))| {
                let mut machine = Machine::new(self.isa, &self.constants, ports, scratch);
                for (batch, first) in task.clone().step_by(LANES).enumerate() {
                    machine.start(first as u32, (task.end - first).min(LANES));
                    work(&mut machine, (first - rows.start) / LANES, &mut stash[batch * per_batch..]);
                }
                *tallies = machine.tallies;
            },
        );
        tallies
    }

    /// Computes `rows`, with the plan's early gather done for all of them first, in `space`.
    fn pass_with_gather(
        &mut self,
        rows: Range<usize>,
        stash: &mut [Register],
        (index, gather): (usize, &Gather),
        space: &mut [Register],
    ) -> Vec<Vec<Tally>> {
        let (before, after) = (&self.plan.instructions[..index], &self.plan.instructions[index + 1..]);
        let (batches, per_batch) = (rows.len().div_ceil(LANES), gather.position.len());
        let (positions, features) = space[..batches * gather.registers()].split_at_mut(batches * per_batch);
        self.pass(rows.clone(), positions, &|machine, _, position| {
            machine.execute(before, &mut []);
            position.iter_mut().zip(&gather.position).for_each(|(axis, &reg)| *axis = machine.batch.registers[reg]);
        });
        let positions = Stash { registers: positions, per_batch, rows: rows.len() };
        gather.ahead(self.isa, positions, self.slots[gather.table.slot.0 as usize].words(), features);
        let width = gather.table.layout.features as usize;
        self.pass(rows, stash, &|machine, batch, stash| {
            machine.execute(before, stash);
            let columns = machine.batch.registers[gather.columns.block..].chunks_mut(width);
            for (columns, level) in columns.zip(features.chunks(batches * width)) {
                columns.copy_from_slice(&level[batch * width..][..width]);
                // The next batch's arrive while this one is computed.
                prefetch::registers(machine.batch.isa, level.as_ptr().wrapping_add((batch + 1) * width), width);
            }
            machine.execute(after, stash);
        })
    }

    fn reduce(&mut self, tallies: &[Vec<Tally>]) {
        for (index, &(place, how)) in self.plan.reductions.iter().enumerate() {
            let cell = cell(&mut self.slots, place);
            *cell = Tally::total(how, *cell, tallies.iter().map(|tallies| tallies[index]));
        }
    }

    /// Adds what `tasks` tasks have summed and stashed to the gradients.
    fn train(&mut self, gradients: Gradients, factor: f32, tasks: usize, stash: Stash, stopwatch: &mut Stopwatch) {
        let sums = cast_slice_mut(self.slots[gradients.sums.0 as usize].words_mut());
        let mut finite = true;
        for task in self.machines.chunks(Machine::<I>::words(self.plan)).take(tasks) {
            for (matrix, place) in &self.plan.outers {
                finite &= dense::add_sums(matrix, cast_slice(&task[*place..]), factor, sums);
            }
        }
        if !self.plan.scatters.is_empty() {
            finite &= stopwatch.scatter(|| grid::scatter(self.isa, &self.plan.scatters, stash, factor, sums));
        }
        *cell(&mut self.slots, gradients.fault) |= u32::from(!finite);
    }
}

pub fn run<I: Isa>(
    isa: I,
    count: &Count,
    call @ Call { kernel, views, .. }: &Call,
    plan: &Plan,
    scratch: &mut Words,
    stopwatch: &mut Stopwatch,
) -> Result<()> {
    // Scratch space follows the capacity, so that it stays the same from one run to the next.
    let early = plan.early_gather().filter(|(_, gather)| gather.pays_ahead(count.capacity as usize));
    let kept = plan.stash + early.map_or(0, |(_, gather)| gather.registers());
    let most_batches = (ROUND_WORDS / LANES).checked_div(kept).unwrap_or(usize::MAX);
    let round = (count.capacity as usize).div_ceil(LANES).min(most_batches).max(1);
    let machine_words = task_count(plan, round) * Machine::<I>::words(plan);
    let scratch = scratch.scratch(Constants::words(plan) + machine_words + round * kept * LANES)?;
    let (packed, scratch) = scratch.split_at_mut(Constants::words(plan));
    let (machines, scratch) = scratch.split_at_mut(machine_words);
    let (stash, gathered) = scratch.as_chunks_mut().0.split_at_mut(round * plan.stash);

    let live = memory::live(count);
    let slots: Vec<_> = views.iter().zip(&kernel.slots).map(|(view, slot)| Slot::lock(view, slot.written)).collect();
    let words: Vec<_> = slots.iter().map(Slot::words).collect();
    let constants = Constants::new(call, plan, &words, packed);
    let gradients = kernel.gradients.map(|gradients| {
        let Cell { slot, column } = gradients.factor;
        (gradients, f32::from_bits(words[slot.0 as usize][column as usize]))
    });
    let mut run = Run { isa, kernel, plan, constants, slots, machines };

    for start in (0..live).step_by(round * LANES) {
        let rows = (live - start).min(round * LANES);
        let stash = &mut stash[..rows.div_ceil(LANES) * plan.stash];
        let tallies = match early.filter(|(_, gather)| gather.pays_ahead(rows)) {
            Some(early) => run.pass_with_gather(start..start + rows, stash, early, gathered),
            None => {
                run.pass(start..start + rows, stash, &|machine, _, stash| machine.execute(&plan.instructions, stash))
            }
        };
        run.reduce(&tallies);
        if let Some((gradients, factor)) = gradients {
            let stash = Stash { registers: stash, per_batch: plan.stash, rows };
            run.train(gradients, factor, tallies.len(), stash, stopwatch);
        }
    }
    Ok(())
}
