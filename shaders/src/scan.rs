//! The launches of a prefix sum.

use hashfield_core::View;
use hashfield_core::op::{Count, Scan, totals};

use crate::launch::{Launch, Memory, Scratch};
use crate::shader::Element::Words;
use crate::template::wgsl;

const THREADS: u32 = 256;
const ITEMS: u32 = 4;

pub(crate) fn plan(Scan { count, counts, room, spans, totals }: &Scan) -> Vec<Launch> {
    allocate("scan", count, counts.into(), *room, spans, totals).into()
}

/// A [`Scan`] whose counts may be in scratch.
pub(crate) fn allocate(
    label: &str,
    count: &Count,
    counts: Memory,
    room: u32,
    spans: &View,
    sums: &View,
) -> [Launch; 2] {
    let ranges = || Memory::Scratch(Scratch::Partials, THREADS.into());
    let launch = |part: &str, allocates: bool| {
        let file = wgsl!("scan")
            .flag("ALLOCATE", allocates)
            .number("THREADS", THREADS)
            .number("ITEMS", ITEMS)
            .number("SAMPLES", totals::SAMPLES)
            .number("RAYS", totals::RAYS)
            .number("WANTED", totals::WANTED);
        Launch::new(format!("{label}/{part}"), count, 0..count.capacity, 64)
            .file(file)
            .read("counts", Words(1), counts.clone())
            .groups(count.capacity.div_ceil(THREADS * ITEMS).clamp(1, THREADS), 1)
    };
    [
        launch("sum", false).write("ranges", Words(1), ranges()),
        launch("allocate", true)
            .word("room", room)
            .read("ranges", Words(1), ranges())
            .write("spans", Words(2), spans)
            .write("totals", Words(1), sums),
    ]
}
