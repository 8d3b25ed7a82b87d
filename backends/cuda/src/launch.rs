//! Turns ops into launches: the one place that sizes grids and orders arguments.
//!
//! Every kernel loops over its live rows, so a grid need only fill the device, and no count is too large for one.

use std::ffi::c_void;
use std::ops::Range;
use std::ptr;
use std::sync::Arc;

use cudarc::driver::sys;
use hashfield_core::kernel::bins::{Bins, MAX_ROUND_WORDS};
use hashfield_core::op::{Call, Count, Op, SAMPLE_WORDS, Samples, Sampling};
use hashfield_core::{Result, View};
use hashfield_cuda_kernels::Role;

use crate::driver::{During, Memory};
use crate::modules::{Function, Loaded};

const WARP: u32 = 32;

/// Clearing and flushing a level in shared memory pays only if each entry is hit this often.
const MIN_HITS: u64 = 8;

/// A kernel's parameter. Each is given eight bytes, of which a 32-bit one reads the first four.
#[derive(Clone, Copy)]
pub enum Argument {
    Bits(u64),
    /// The address of this word of the program's scratch memory.
    Scratch(u64),
}

impl From<u32> for Argument {
    fn from(value: u32) -> Self {
        Self::Bits(value.into())
    }
}

impl From<f32> for Argument {
    fn from(value: f32) -> Self {
        value.to_bits().into()
    }
}

impl From<&View> for Argument {
    fn from(view: &View) -> Self {
        Self::Bits(view.storage::<Memory>().address + 4 * u64::from(view.offset()))
    }
}

macro_rules! arguments {
    ($($value:expr),*) => { vec![$(Argument::from($value)),*] };
}

pub struct Launch {
    module: Arc<Loaded>,
    function: usize,
    pub grid: [u32; 2],
    pub arguments: Vec<Argument>,
}

impl Launch {
    pub fn function(&self) -> &Function {
        &self.module.functions[self.function]
    }

    /// Whether it may run at the same time as `previous`. The passes of a scatter only add, so they may.
    pub fn overlaps(&self, previous: &Self) -> bool {
        matches!(
            (&previous.function().pass.role, &self.function().pass.role),
            (Role::ScatterPrivatised { .. }, Role::ScatterDirect { .. })
                | (Role::ScatterPrivatised { .. } | Role::ScatterDirect { .. }, Role::Bin { .. })
        ) && Arc::ptr_eq(&self.module, &previous.module)
    }

    /// Hands the launch to the driver through `submit`, with its scratch memory at `scratch`.
    ///
    /// It touches only that and its op's views: the plan gave it the arguments that its kernel declares, the views were
    /// checked against what the kernel touches, and the kernel clamps every index that it reads.
    pub fn with_parameters(
        &self,
        scratch: sys::CUdeviceptr,
        submit: impl FnOnce(&sys::CUDA_KERNEL_NODE_PARAMS) -> sys::CUresult,
    ) -> Result<()> {
        let resolve = |argument: &Argument| match *argument {
            Argument::Bits(bits) => bits,
            Argument::Scratch(word) => scratch + 4 * word,
        };
        let mut values: Vec<u64> = self.arguments.iter().map(resolve).collect();
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| ptr::from_mut(value).cast()).collect();
        let function = self.function();
        submit(&sys::CUDA_KERNEL_NODE_PARAMS {
            func: function.handle,
            gridDimX: self.grid[0],
            gridDimY: self.grid[1],
            gridDimZ: 1,
            blockDimX: function.pass.threads,
            blockDimY: 1,
            blockDimZ: 1,
            sharedMemBytes: function.pass.shared_bytes,
            kernelParams: pointers.as_mut_ptr(),
            extra: ptr::null_mut(),
            kern: ptr::null_mut(),
            ctx: ptr::null_mut(),
        })
        .during(&function.pass.entry)
    }

    /// Queues the launch on `stream`.
    ///
    /// # Safety
    /// The stream is of the current context, which is the module's. Until the launch has run, the op's views stay
    /// allocated, and the plan's scratch memory at `scratch` is the plan's alone.
    pub unsafe fn queue(&self, stream: sys::CUstream, scratch: sys::CUdeviceptr) -> Result<()> {
        // SAFETY: see `with_parameters`; the rest is the caller's promise.
        self.with_parameters(scratch, |call| unsafe {
            let (x, y, threads, shared) = (call.gridDimX, call.gridDimY, call.blockDimX, call.sharedMemBytes);
            sys::cuLaunchKernel(call.func, x, y, 1, threads, 1, 1, shared, stream, call.kernelParams, call.extra)
        })
    }
}

/// A program's launches, in order.
pub struct Plan {
    multiprocessors: u32,
    pub launches: Vec<Launch>,
    /// The most scratch memory that one op needs.
    pub scratch_words: u64,
    /// The most rows that one kernel runs on.
    pub most_rows: u32,
}

impl Plan {
    /// Plans each op with its module.
    pub fn new(multiprocessors: u32, ops: &[Op], modules: &[Arc<Loaded>]) -> Self {
        let mut plan = Self { multiprocessors, launches: Vec::new(), scratch_words: 0, most_rows: 0 };
        ops.iter().zip(modules).for_each(|(op, module)| plan.add(op, module));
        plan
    }

    fn add(&mut self, op: &Op, module: &Arc<Loaded>) {
        match op {
            Op::Clear(view) => self.fixed(module, "clear", view.words().into(), arguments![view, view.words()]),
            Op::Copy { from, to } => {
                self.fixed(module, "copy", from.words().into(), arguments![from, to, from.words()])
            }
            Op::Rows(count, call) => self.passes(module, count, call, &[]),
            Op::Scan(scan) => {
                self.scan(module, &scan.count, (&scan.counts).into(), scan.room, [&scan.spans, &scan.totals])
            }
            Op::SegmentedScan(op) => {
                let partials = op.partials.as_ref().map_or(Argument::Bits(0), Argument::from);
                let inputs = arguments![&op.spans, &op.values, op.samples(), op.channels, op.stride()];
                let rest = arguments![op.start, u32::from(op.reversed), partials, &op.totals];
                let threads = warps(&op.count) * u64::from(op.channels);
                self.fixed(module, "segmented_scan", threads, [rows(&op.count), inputs, rest].concat());
            }
            Op::March(march) => {
                let Sampling { count, schedule, .. } = &march.sampling;
                // The scan's sums, a count for each ray, and a mask for every 32 of its intervals.
                let (counts, masks) = (SCAN_SCRATCH, SCAN_SCRATCH + u64::from(count.capacity));
                self.need(masks + u64::from(count.capacity) * u64::from(schedule.max_steps.div_ceil(WARP)));
                let (counts, masks) = (Argument::Scratch(counts), Argument::Scratch(masks));
                let common = [rows(count), sampling(&march.sampling), vec![masks]].concat();
                self.fixed(module, "march_mark", warps(count), [common.clone(), vec![counts]].concat());
                self.scan(module, count, counts, march.samples.words() / SAMPLE_WORDS, [&march.spans, &march.totals]);
                self.fixed(
                    module,
                    "march_emit",
                    warps(count),
                    [common, arguments![&march.spans, &march.samples]].concat(),
                );
            }
            Op::Composite(op) => {
                let arguments =
                    [samples(&op.samples), arguments![op.cutoff, &op.blends, &op.kept, &op.met_nan]].concat();
                self.fixed(module, "composite", warps(&op.samples.count), arguments);
            }
            Op::CompositeBackward(op) => {
                let room = op.d_values.words() / op.stride();
                let end = op.end.as_ref().map_or(Argument::Bits(0), Argument::from);
                let rest = arguments![end, &op.kept, &op.blends, &op.d_blends, &op.d_values, room];
                // A few rays may leave many rows to clear.
                let threads = warps(&op.samples.count).max(if op.compacts() { 0 } else { room.div_ceil(WARP).into() });
                self.fixed(module, "composite_backward", threads, [samples(&op.samples), rest].concat());
            }
            Op::Render(render) => {
                let rest = [sampling(&render.sampling), arguments![render.cutoff, &render.blends]].concat();
                self.fixed(module, "clear", 1, arguments![Argument::Scratch(0), 1u32]);
                self.passes(module, &render.sampling.count, &render.field, &rest);
            }
        }
    }

    fn scan(&mut self, module: &Arc<Loaded>, count: &Count, counts: Argument, room: u32, [spans, totals]: [&View; 2]) {
        self.need(SCAN_SCRATCH);
        let common = [rows(count), vec![counts, Argument::Scratch(0)]].concat();
        for (entry, rest) in [("scan_sum", Vec::new()), ("scan_allocate", arguments![room, spans, totals])] {
            let function = find(module, entry);
            let threads = module.functions[function].pass.threads;
            self.push(
                module,
                function,
                [count.capacity.div_ceil(threads).clamp(1, threads), 1],
                [common.clone(), rest].concat(),
            );
        }
    }

    /// The launches of a per-row kernel. Its main pass takes `rest` too.
    fn passes(&mut self, module: &Arc<Loaded>, count: &Count, call: &Call, rest: &[Argument]) {
        self.most_rows = self.most_rows.max(count.capacity);
        let (capacity, layout) = (u64::from(count.capacity), module.scratch);
        let slots = call
            .kernel
            .slots
            .iter()
            .zip(&call.views)
            .flat_map(|(slot, view)| [view.into(), (view.words() / slot.stride).into()]);
        let uniforms = call.uniforms[..call.kernel.uniforms as usize].iter().map(|&word| word.into());
        let common: Vec<_> =
            rows(count).into_iter().chain([Argument::Scratch(0)]).chain(slots).chain(uniforms).collect();
        let row_words = u64::from(layout.fixed) + u64::from(layout.per_row) * capacity.next_multiple_of(128);
        let (mut owned_levels, mut binned) = (0, 0..0);
        // Bins follow the direct scatter, which must know their levels first.
        let mut later = Vec::new();
        for (index, function) in module.functions.iter().enumerate().filter(|_| capacity > 0) {
            let mut arguments = common.clone();
            let grid = match function.pass.role {
                Role::Fixed | Role::SumBins => continue,
                Role::Weights(matrices) => [16, matrices],
                Role::Gather(levels) if function.pass.shared_bytes > 0 => {
                    [self.shares(function, levels, count.capacity / function.pass.threads), levels]
                }
                // One level after another, so that each has the cache to itself.
                Role::Gather(levels) | Role::ScatterTables(levels) => [self.blocks(function, capacity), levels],
                Role::Outer(pieces) => [self.shares(function, pieces, count.capacity / 256), pieces],
                Role::Main { rows } => {
                    let blocks = self
                        .shares(function, 1, count.capacity.div_ceil(rows))
                        .min(BLOCK_SCRATCH_BUDGET / layout.per_block.max(1))
                        .max(1);
                    self.need(row_words + u64::from(blocks) * u64::from(layout.per_block));
                    arguments.extend(rest);
                    [blocks, 1]
                }
                Role::ScatterPrivatised { ref layout, most_entries } => {
                    let most = u64::from(most_entries).min((capacity << layout.dimensions) / MIN_HITS);
                    owned_levels =
                        layout.levels.iter().take_while(|level| u64::from(level.entries) <= most).count() as u32;
                    let tasks = owned_levels * layout.features;
                    [tasks, self.shares(function, tasks, count.capacity / function.pass.threads)]
                }
                Role::Bin { ref bins, rows } => {
                    let Range { start, end } = bins.levels(count.capacity);
                    let start = owned_levels.max(start as u32);
                    binned = start..start.max(end as u32);
                    let blocks = count.capacity.div_ceil(rows);
                    later = self.binning(index, (bins, rows), blocks, binned.clone(), row_words);
                    continue;
                }
                Role::ScatterDirect { levels, lanes } => {
                    arguments.extend(arguments![binned.start, binned.len() as u32]);
                    [self.blocks(function, capacity * u64::from(lanes)), levels - owned_levels - binned.len() as u32]
                }
            };
            self.push(module, index, grid, arguments);
            for (function, grid, first_level) in later.drain(..) {
                self.push(module, function, grid, [common.clone(), arguments![first_level]].concat());
            }
        }
    }

    /// The functions, grids and first levels that bin and sum `levels`, as many at a time as the budget allows. `index`
    /// is the function that bins, in `blocks` blocks of `rows` rows. The bins start at word `start` of the scratch
    /// memory.
    fn binning(
        &mut self,
        index: usize,
        (bins, rows): (&Bins, u32),
        blocks: u32,
        levels: Range<u32>,
        start: u64,
    ) -> Vec<(usize, [u32; 2], u32)> {
        let (level_words, count) = (u64::from(blocks) * u64::from(bins.words(rows)), levels.len() as u32);
        let rounds = count.div_ceil((u64::from(MAX_ROUND_WORDS) / level_words).max(1) as u32);
        let round = |round: u32| {
            let [first, end] = [round, round + 1].map(|edge| levels.start + edge * count / rounds);
            self.need(start + u64::from(end - first) * level_words);
            [(index, [blocks, end - first], first), (index + 1, [bins.slices, end - first], first)]
        };
        (0..rounds).flat_map(round).collect()
    }

    /// A hand-written kernel with work for `threads` threads.
    fn fixed(&mut self, module: &Arc<Loaded>, entry: &str, threads: u64, arguments: Vec<Argument>) {
        let function = find(module, entry);
        self.push(module, function, [self.blocks(&module.functions[function], threads), 1], arguments);
    }

    /// An empty grid is no launch.
    fn push(&mut self, module: &Arc<Loaded>, function: usize, grid: [u32; 2], arguments: Vec<Argument>) {
        if !grid.contains(&0) {
            self.launches.push(Launch { module: module.clone(), function, grid, arguments });
        }
    }

    /// Enough blocks for `threads` threads, or as many as the device holds at once.
    fn blocks(&self, function: &Function, threads: u64) -> u32 {
        threads.div_ceil(function.pass.threads.into()).min((function.resident_blocks * self.multiprocessors).into())
            as u32
    }

    /// Into how many shares, `most` at most, to cut each of `tasks` tasks, so that all their blocks run at once.
    fn shares(&self, function: &Function, tasks: u32, most: u32) -> u32 {
        (function.resident_blocks * self.multiprocessors / tasks.max(1)).min(most).max(1)
    }

    fn need(&mut self, words: u64) {
        self.scratch_words = self.scratch_words.max(words);
    }
}

/// Room for a 64-bit sum from each of a scan's blocks.
const SCAN_SCRATCH: u64 = 2 * 1024;

/// The most words that the blocks of one launch keep tiles in: 256 MiB.
const BLOCK_SCRATCH_BUDGET: u32 = 1 << 26;

fn find(module: &Loaded, entry: &str) -> usize {
    module.functions.iter().position(|function| function.pass.entry == entry).expect("the op's module has its kernels")
}

fn warps(count: &Count) -> u64 {
    u64::from(count.capacity) * u64::from(WARP)
}

fn rows(count: &Count) -> Vec<Argument> {
    vec![count.capacity.into(), count.live.as_ref().map_or(Argument::Bits(0), Argument::from)]
}

/// schedule.cu's `SAMPLING_PARAMETERS`.
fn sampling(Sampling { rays, schedule, occupancy, .. }: &Sampling) -> Vec<Argument> {
    let log2_growth = (f64::from(schedule.cone).ln_1p() / std::f64::consts::LN_2) as f32;
    arguments![
        rays,
        &occupancy.bits,
        schedule.step,
        schedule.cone,
        log2_growth,
        schedule.max_steps,
        occupancy.resolution,
        occupancy.cascades
    ]
}

fn samples(samples: &Samples) -> Vec<Argument> {
    [rows(&samples.count), arguments![&samples.spans, &samples.values, samples.values.words() / (samples.channels + 1)]]
        .concat()
}
