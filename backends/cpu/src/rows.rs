//! Runs a kernel on rows.
//!
//! Each task interprets a run of batches, and keeps its own reductions and sums of weights' gradients, which are merged
//! in order afterwards. Grids' gradients wait in a stash. To bound that, many rows take several rounds.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use hashfield_core::kernel::{Cell, Kernel};
use hashfield_core::op::{Call, Count};
use hashfield_core::{Result, View};

use crate::grid::{self, Stash};
use crate::machine::{Constants, Machine, Tally};
use crate::memory::{self, Reading, Words, Writing};
use crate::plan::{LANES, Plan, Register, Sharing};
use crate::port::Port;
use crate::simd::Isa;
use crate::stopwatch::Stopwatch;
use crate::{dense, pool};

/// The least work in a task, in [`Plan::cost`] times batches: some 50 µs.
const GRAIN: usize = 1 << 13;

/// The most that a round stashes, and that its tasks' sums take unless there is just one.
const ROUND_WORDS: usize = 4 << 20;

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
fn ports<'a>(
    kernel: &Kernel,
    plan: &Plan,
    slots: &'a mut [Slot],
    tasks: &[Range<usize>],
) -> Vec<Vec<Port<'a>>> {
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

pub fn run<I: Isa>(
    isa: I,
    count: &Count,
    Call { kernel, views }: &Call,
    plan: &Plan,
    scratch: &mut Words,
    stopwatch: &mut Stopwatch,
) -> Result<()> {
    // Scratch space follows the capacity, so that it stays the same from one run to the next.
    let most_batches = (ROUND_WORDS / LANES).checked_div(plan.stash).unwrap_or(usize::MAX);
    let round = (count.capacity as usize).div_ceil(LANES).min(most_batches).max(1);
    let (task_words, stash_words) = (Machine::<I>::words(plan), round * plan.stash * LANES);
    let scratch = scratch
        .scratch(Constants::words(plan) + stash_words + task_count(plan, round) * task_words)?;
    let (packed, scratch) = scratch.split_at_mut(Constants::words(plan));
    let (stash, scratch) = scratch.split_at_mut(stash_words);
    let stash: &mut [Register] = stash.as_chunks_mut().0;

    let live = memory::live(count);
    let mut slots: Vec<_> = views
        .iter()
        .zip(&kernel.slots)
        .map(|(view, slot)| Slot::lock(view, slot.written))
        .collect();
    let words: Vec<_> = slots.iter().map(Slot::words).collect();
    let constants = Constants::new(kernel, plan, &words, packed);
    let gradients = kernel.gradients.map(|gradients| {
        let Cell { slot, column } = gradients.factor;
        (gradients, f32::from_bits(words[slot.0 as usize][column as usize]))
    });

    for start in (0..live).step_by(round * LANES) {
        let rows = (live - start).min(round * LANES);
        let batches = rows.div_ceil(LANES);
        let count = task_count(plan, batches);
        let edge = |task: usize| start + rows.min(task * batches / count * LANES);
        let tasks: Vec<_> = (0..count).map(|task| edge(task)..edge(task + 1)).collect();
        let mut tallies = vec![Vec::new(); count];
        let mut unclaimed = &mut *stash;
        let stashes = tasks.iter().map(|rows| {
            unclaimed.split_off_mut(..rows.len().div_ceil(LANES) * plan.stash).unwrap_or_default()
        });
        let tools =
            ports(kernel, plan, &mut slots, &tasks).into_iter().zip(scratch.chunks_mut(task_words));
        pool::each(
            tasks.iter().zip(tools).zip(stashes.zip(&mut tallies)),
            |((rows, (ports, scratch)), (stash, tallies))| {
                let mut machine = Machine::new(isa, &constants, ports, scratch);
                for (batch, first) in rows.clone().step_by(LANES).enumerate() {
                    machine.run(
                        first as u32,
                        (rows.end - first).min(LANES),
                        &mut stash[batch * plan.stash..],
                    );
                }
                *tallies = machine.tallies;
            },
        );

        for (index, &(place, how)) in plan.reductions.iter().enumerate() {
            let cell = cell(&mut slots, place);
            *cell = Tally::total(how, *cell, tallies.iter().map(|tallies| tallies[index]));
        }
        let Some((gradients, factor)) = gradients else { continue };
        let sums = cast_slice_mut(slots[gradients.sums.0 as usize].words_mut());
        let mut finite = true;
        for task in scratch.chunks(task_words).take(count) {
            for (matrix, place) in &plan.outers {
                finite &= dense::add_sums(matrix, cast_slice(&task[*place..]), factor, sums);
            }
        }
        let stash =
            Stash { registers: &stash[..batches * plan.stash], per_batch: plan.stash, rows };
        for scatter in &plan.scatters {
            finite &= stopwatch.scatter(|| grid::scatter(isa, scatter, &stash, factor, sums));
        }
        *cell(&mut slots, gradients.fault) |= u32::from(!finite);
    }
    Ok(())
}
