//! The launches that run a kernel on rows.
//!
//! 1. `weights.wgsl` packs the dense layers' weights, and `ahead/gather.wgsl` looks grids up where that pays.
//! 2. The kernel's steps run on a chunk of rows, as laid out in [`layout`] and printed by [`print`].
//! 3. Outer products that could not stay in the kernel's registers are summed from the tiles that it left.
//! 4. `scatter/tasks.wgsl` adds what the kernel left for each grid, except on the levels that are binned.
//! 5. After the last chunk, `partials.wgsl` adds up the matrices' gradients.

mod ahead;
mod bins;
pub(crate) mod grid;
mod layout;
mod outer;
mod print;
mod scatter;
mod shared_tiles;
mod slots;
mod sums;
mod tiled;
mod weights;

use hashfield_core::op::{Call, Count};

pub(crate) use layout::Layout;

use crate::Capabilities;
use crate::launch::{Launch, MAX_GROUPS, Memory, Scratch, chunks};
use crate::shader::{Element, Part};
use crate::template::wgsl;

/// Chunks and scratch come in multiples of this many rows: the unit of `scratch_index`, and a multiple of every batch.
const ROW_UNIT: u32 = 128;

pub(crate) fn plan(count: &Count, call: &Call, capabilities: &Capabilities) -> Vec<Launch> {
    // How rows are cut decides how their sums round, and a timing never comes out the same twice.
    let capabilities = if call.kernel.exact { &capabilities.untimed() } else { capabilities };
    let layout = Layout::new(&call.kernel, capabilities);
    let chunks = chunks(count.capacity, layout.most_rows(), ROW_UNIT);
    let Some(first) = chunks.clone().next() else { return Vec::new() };
    let longest = first.end;
    let slices = layout.slices(longest);
    let groups = if layout.holds_outers() {
        slices
    } else {
        // Each workgroup ends with an atomic on the same word for each reduction.
        let most = if layout.slots.reductions.is_empty() { MAX_GROUPS } else { MAX_GROUPS / 2 };
        longest.div_ceil(layout.rows()).min(most)
    };

    let mut launches = layout.pack_weights(call, longest);
    for rows in chunks {
        launches.extend(layout.gather_ahead(count, call, &rows, longest));
        let launch = Launch::new(call.kernel.label, count, rows.clone(), layout.cost());
        let file = wgsl!("rows").flag("TOGETHER", layout.uses_matrices() || layout.uses_thread_tiles());
        launches.push(layout.with_steps(launch, call, longest).file(file).groups(groups, 1));
        launches.extend(layout.sum_saved_outers(count, &rows, longest));
        launches.extend(layout.scatter(count, call, &rows, longest));
        if layout.holds_outers() {
            launches.extend(layout.add_partials(count, call, &rows, longest));
        }
    }
    if !layout.holds_outers() {
        launches.extend(layout.add_partials(count, call, &first, longest));
    }
    launches
}

impl Layout<'_> {
    /// Adds the kernel's steps, and the buffers that they use on up to `rows` rows at a time.
    pub fn with_steps(&self, launch: Launch, call: &Call, rows: u32) -> Launch {
        let mut launch = launch.matrices(self.uses_matrices()).part(Part::Steps(call.kernel.clone()));
        for ((buffer, stride), view) in self.slots.buffers.iter().zip(self.slots.own_strides()).zip(&call.views) {
            if let Some(buffer) = buffer {
                let reach = stride.map(|stride| launch.rows.start * stride..launch.rows.end * stride);
                launch = launch.bind(buffer.clone(), view.into()).within(reach);
            }
        }
        for (index, &word) in call.uniforms[..call.kernel.uniforms as usize].iter().enumerate() {
            launch = launch.word(format!("uniform_{index}"), word);
        }
        if self.weights.words > 0 && !self.weights_in_scratch {
            let element = if self.uses_matrices() { Element::MatrixHalves } else { Element::Words(4) };
            launch = launch.read("weights", element, self.weights_memory(rows));
        }
        if self.has_scratch() {
            launch = launch.write("scratch", Element::Words(4), self.rows_memory(rows));
        }
        if self.saved_vectors > 0 {
            launch = launch.write("saved", Element::HalfVector, self.saved_memory(rows));
        }
        if self.holds_outers() {
            launch = launch.write("partials", Element::MatrixReals, self.partials_memory(rows));
        }
        launch
    }

    fn has_scratch(&self) -> bool {
        self.scratch_columns > 0 || self.weights_in_scratch
    }

    /// The vec4 of scratch at which the scratch columns start.
    fn scratch_start(&self) -> u32 {
        if self.weights_in_scratch { (self.weights.words / 4) as u32 } else { 0 }
    }

    fn rows_memory(&self, rows: u32) -> Memory {
        let scratch_columns = u64::from(rows.next_multiple_of(ROW_UNIT)) * u64::from(self.scratch_columns);
        Memory::Scratch(Scratch::Rows, 4 * (u64::from(self.scratch_start()) + scratch_columns))
    }

    fn saved_memory(&self, rows: u32) -> Memory {
        let vectors = u64::from(rows.next_multiple_of(ROW_UNIT)) * u64::from(self.saved_vectors);
        Memory::Scratch(Scratch::Batches, 2 * vectors)
    }

    /// The most rows in a chunk: as many as scratch and bindings hold, and few enough for a quarter of a second.
    pub fn most_rows(&self) -> u32 {
        let room = self.capabilities.scratch_words().saturating_sub(4 * self.scratch_start());
        let row_words = (4 * self.scratch_columns).max(2 * self.saved_vectors);
        let fitting = room.checked_div(row_words).unwrap_or(u32::MAX);
        let short = ((self.capabilities.work_per_second / 4).min(1 << 37) / self.cost()).min(1 << 30) as u32;
        let binned =
            self.scatters().filter_map(|(lookup, _)| self.bins(lookup)).map(|bins| self.most_binned_rows(&bins));
        let bound = self.slots.own_strides().flatten().map(|stride| self.capabilities.part_words() / stride);
        (binned.chain(bound).fold(fitting.min(short), u32::min) / ROW_UNIT).max(1) * ROW_UNIT
    }
}
