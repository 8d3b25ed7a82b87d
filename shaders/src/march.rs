//! The launches that list each ray's samples.

use std::ops::Range;

use hashfield_core::op::{March, Occupancy, SAMPLE_WORDS, StepSchedule};

use crate::launch::{Launch, MAX_GROUPS, Memory, Scratch, chunks};
use crate::shader::Element::Words;
use crate::template::wgsl;
use crate::{Capabilities, scan};

const THREADS: u32 = 128;

/// Lanes that share a ray, and intervals in a word of its mask.
const LANES: u32 = u32::BITS;

pub(crate) fn plan(march: &March, capabilities: &Capabilities) -> Vec<Launch> {
    let March { sampling, spans, samples, totals } = march;
    let (count, schedule) = (&sampling.count, &sampling.schedule);
    let ray_words = schedule.max_steps.div_ceil(LANES);
    let masks = |rays: &Range<u32>| Memory::Scratch(Scratch::Rows, rays.len() as u64 * u64::from(ray_words));
    let counts = Memory::Scratch(Scratch::Counts, count.capacity.into());
    let launch = |label: &str, rays: &Range<u32>, occupancy: Option<&Occupancy>| {
        let launch = Launch::new(label, count, rays.clone(), 16 * u64::from(schedule.max_steps));
        with_schedule(launch, schedule, occupancy)
            .file(wgsl!("march").number("THREADS", THREADS).flag("OCCUPANCY", occupancy.is_some()))
            .word("ray_words", ray_words)
            .read("rays", Words(4), &sampling.rays)
            .groups((rays.len() as u32).div_ceil(THREADS / LANES).min(2 * MAX_GROUPS), 1)
    };
    let mark = |rays: &Range<u32>| {
        launch("march/mark", rays, Some(&sampling.occupancy)).write("masks", Words(1), masks(rays)).write(
            "counts",
            Words(1),
            counts.clone(),
        )
    };
    let expand = |rays: &Range<u32>| {
        launch("march/expand", rays, None).read("masks", Words(1), masks(rays)).read("spans", Words(2), spans).write(
            "samples",
            Words(1),
            samples,
        )
    };

    let chunks = chunks(count.capacity, capabilities.scratch_words() / ray_words, 1);
    let mut launches: Vec<_> = chunks.clone().map(|rays| mark(&rays)).collect();
    let masks_are_kept = launches.len() == 1;
    let room = samples.words() / SAMPLE_WORDS;
    launches.extend(scan::allocate("march", count, counts.clone(), room, spans, totals));
    for rays in chunks {
        launches.extend((!masks_are_kept).then(|| mark(&rays)));
        launches.push(expand(&rays));
    }
    launches
}

/// Adds `schedule.wgsl` and what it reads.
pub(crate) fn with_schedule(launch: Launch, schedule: &StepSchedule, cells: Option<&Occupancy>) -> Launch {
    let &StepSchedule { step, cone, max_steps } = schedule;
    let launch = launch
        .file(wgsl!("schedule").flag("OCCUPANCY", cells.is_some()))
        .real("step", step)
        .real("cone", cone)
        .real("step_over_cone", (step / cone).min(f32::MAX))
        .real("log2_growth", (f64::from(cone).ln_1p() / std::f64::consts::LN_2) as f32)
        .word("max_steps", max_steps);
    let Some(Occupancy { bits, resolution, cascades }) = cells else { return launch };
    launch.word("resolution", *resolution).word("cascades", *cascades).read("bits", Words(2), bits)
}
