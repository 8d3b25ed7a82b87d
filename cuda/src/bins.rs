//! Prints the passes of a [binned scatter](hashfield_core::kernel::bins).

use hashfield_core::kernel::Lookup;
use hashfield_core::kernel::bins::{AT_ONCE, Bins, STRIPE};

use crate::Role;
use crate::rows::Assembly;
use crate::template::blank;

const THREADS: u32 = 512;

/// The words of records that a thread keeps in registers.
const THREAD_WORDS: u32 = 24;

/// Adds the passes for the lookup with the number `index`, whose `Scatter` the statement `terms` defines. Whether there
/// are any does not depend on the table's size, so that one template serves all sizes.
pub fn passes(assembly: &mut Assembly, index: usize, lookup: &Lookup, terms: &str) {
    // An atomic costs the same for four features as for two, and a record does not: on an H200, bins take grid3d's
    // scatter from 222 µs to 151, and gain nothing with four. In 2D they gain a twentieth of a step, and take a second
    // to compile. An optimizer that runs straight from a slice's sums is slower than the two apart, 214 µs against 192:
    // its registers halve the threads that sum.
    let layout = &lookup.table.layout;
    let pays = assembly.kernel.exact || (layout.features <= 2 && layout.dimensions >= 3);
    let Some(bins) = Bins::new(assembly.kernel, lookup, assembly.target.shared_bytes / 2).filter(|_| pays) else {
        return;
    };
    let thread_rows = bins.thread_rows(THREAD_WORDS);
    let rows = THREADS * thread_rows;

    let Bins { slices, slice_entries, sloped, record_words, .. } = bins;
    let code = &mut assembly.declarations;
    emit!(code, "struct Bins{index} {{");
    emit!(code, "static constexpr u32 STRIPE = {STRIPE}, THREADS = {THREADS}, THREAD_ROWS = {thread_rows};");
    emit!(code, "static constexpr int RECORD_WORDS = {record_words}, AT_ONCE = {AT_ONCE};");
    emit!(code, "static constexpr bool SLOPED = {sloped};\n}};");

    let slicing = [slices, slice_entries, bins.header_words(), bins.lanes(rows)].map(blank).join(", ");
    let rest = format!("Slicing{{{slicing}}}, scratch_end(spilled, capacity)");
    let bin = format!("{terms}bin_terms<Bins{index}>(scatter, LEVELS{index}, first_level + blockIdx.y, {rest});\n");
    let owned = if assembly.kernel.settled.is_some() { "settled" } else { "gradients" };
    let sum =
        format!("{terms}sum_bins<Bins{index}>(scatter, LEVELS{index}[first_level + blockIdx.y], {rest}, {owned});\n");
    let bin_bytes = 4 * (rows * bins.edges + slices + 1);
    let sum_bytes = 4 * slice_entries * layout.features;
    // Some blocks sum while others flush. Not every multiprocessor has threads for four, nor every record the
    // registers.
    let sum_blocks = if assembly.target.capability == 90 && record_words <= 2 { 4 } else { 2 };
    assembly.pass(&format!("bin{index}"), Role::Bin { bins, rows }, (THREADS, 2), bin_bytes, &bin);
    assembly.pass(&format!("sum_bins{index}"), Role::SumBins, (THREADS, sum_blocks), sum_bytes, &sum);
}
