//! The launches of the fused renderer.

use hashfield_core::op::{RAY_WORDS, Render};

use crate::composite::{lane_group, opacity};
use crate::launch::{Launch, Memory, Scratch, chunks};
use crate::march::with_schedule;
use crate::rows::Layout;
use crate::shader::Element::{AtomicWord, Real, Words};
use crate::template::wgsl;
use crate::{Capabilities, fill};

const ENQUEUE_THREADS: u32 = 128;

/// The lanes that share a ray, where there are subgroups.
const RAY_LANES: u32 = 4;

/// The layout of `queue.wgsl`.
const HEADER_WORDS: u32 = 2;
const ENTRY_WORDS: u32 = RAY_WORDS + 2;

/// The most rays in the queue.
const MAX_RAYS: u64 = 1 << 20;

pub(crate) fn plan(render: &Render, capabilities: &Capabilities) -> Vec<Launch> {
    let Render { sampling, field, cutoff, blends } = render;
    let (count, label) = (&sampling.count, field.kernel.label);
    if count.capacity == 0 {
        return Vec::new();
    }
    let layout = Layout::new(&field.kernel, capabilities);
    let width = field.kernel.results.len() as u32;
    // At worst a ray has a sample in every interval, as through an untrained model. Even then a dispatch takes a
    // second.
    let cost = u64::from(sampling.schedule.max_steps) * layout.cost();
    let most_rays = (capabilities.work_per_second / cost).clamp(1, MAX_RAYS) as u32;
    let (lanes, lane_group) = lane_group(RAY_LANES, capabilities);
    // Enough threads to fill a GPU. Each stays until the queue is empty, and has a row's scratch to itself.
    let threads = (count.capacity.min(most_rays) * lanes).min(1 << 17).min(layout.most_rows());
    let groups = threads.div_ceil(layout.rows());

    let mut launches = layout.pack_weights(field, threads);
    for rays in chunks(count.capacity, most_rays, 1) {
        let length = rays.len() as u32;
        let queue = Memory::Scratch(Scratch::Batches, (HEADER_WORDS + length * ENTRY_WORDS).into());
        let launch = |label: &str, cost: u64| {
            let launch = Launch::new(label, count, rays.clone(), cost);
            let file = wgsl!("queue").number("HEADER_WORDS", HEADER_WORDS);
            with_schedule(launch, &sampling.schedule, Some(&sampling.occupancy))
                .file(file.number("ENTRY_WORDS", ENTRY_WORDS))
                .write("queue", AtomicWord, queue.clone())
                .write("blends", Real, blends)
        };
        let enqueue = launch(&format!("{label}/enqueue"), 4096)
            .file(wgsl!("enqueue").number("THREADS", ENQUEUE_THREADS))
            .word("width", width)
            .read("rays", Words(4), &sampling.rays)
            .groups(length.div_ceil(ENQUEUE_THREADS), 1);
        let file = wgsl!("render")
            .number("WIDTH", width)
            .flag("MATRICES", layout.uses_matrices())
            .flag("LANE_APART", capabilities.subgroups.is_some() && !layout.uses_matrices())
            .flag("BARRIERS", layout.uses_thread_tiles());
        let shade = layout
            .with_steps(launch(label, cost), field, threads)
            .file(opacity())
            .file(lane_group.clone())
            .file(file)
            .real("cutoff", *cutoff)
            .groups(groups, 1);
        launches.extend(fill::plan(&format!("{label}/reset"), None, queue, HEADER_WORDS));
        launches.extend([enqueue, shade]);
    }
    launches
}
