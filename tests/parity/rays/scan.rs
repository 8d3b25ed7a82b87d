//! The prefix sum that hands out samples.

use hashfield_core::op::{Op, Scan};

use crate::harness::{Bench, Cases, Rows};
use crate::reference::scan::allocate;
use crate::support::{Outcome, Rng};

const MOST_ROOM: u32 = i32::MAX as u32;

pub fn add(cases: &mut Cases) {
    cases.add("scan/sizes", |bench| bench.each(&Rows::all(), |rows| check(bench, rows, &counts(rows.live), MOST_ROOM)));
    cases.add("scan/room", |bench| {
        bench.each(&[1, 33, 257, 2049, 5000].map(Rows::fixed), |rows| {
            let counts = counts(rows.live);
            let sum = |rays: usize| counts[..rays].iter().sum::<u32>();
            let (all, half, block) = (sum(rows.live), sum(rows.live / 2), sum(rows.live.min(1024)));
            let mut rooms = vec![0, 1, half, half + 1, block, block + 1, all.saturating_sub(1), all];
            rooms.sort();
            rooms.dedup();
            rooms
                .into_iter()
                .try_for_each(|room| bench.stage(format_args!("room for {room}"), || check(bench, rows, &counts, room)))
        })
    });
    cases.add("scan/saturation", |bench| {
        // Each wraps to something small: within a thread's share, a subgroup, a block, or only across blocks.
        let spikes: [&[(usize, u32)]; 7] = [
            &[(0, u32::MAX)],
            &[(4999, u32::MAX)],
            &[(2500, MOST_ROOM)],
            &[(100, 1 << 31), (101, 1 << 31)],
            &[(100, 1 << 31), (120, 1 << 31)],
            &[(100, 1 << 31), (250, 1 << 31)],
            &[(100, 1 << 30), (1500, 1 << 30), (3000, 1 << 30), (4500, 1 << 30)],
        ];
        for spikes in spikes {
            let mut counts = counts(5000);
            spikes.iter().for_each(|&(ray, count)| counts[ray] = count);
            bench.stage(format_args!("{spikes:?}"), || check(bench, Rows::fixed(5000), &counts, MOST_ROOM))?;
        }
        bench.stage("zeros", || check(bench, Rows::fixed(3000), &[0; 3000], 0))?;
        check(bench, Rows::fixed(3000), &[u32::MAX; 3000], MOST_ROOM)
    });
    cases.add("scan/large", |bench| {
        // More blocks than one block can sum at once.
        let rows = Rows::counted(2048 * 1024 + 77, 2048 * 1024 + 5000);
        check(bench, rows, &rows.cycle(1, &counts(4099))[..rows.live], 25_000_000)
    });
}

/// A third of them are zero.
fn counts(rays: usize) -> Vec<u32> {
    let rng = &mut Rng::new(rays as u64);
    (0..rays).map(|_| rng.below(60).saturating_sub(20)).collect()
}

fn check(bench: &Bench, rows: Rows, counts: &[u32], room: u32) -> Outcome {
    let (spans, totals) = (bench.output("spans", 2, rows.capacity)?, bench.output("totals", 3, 1)?);
    let program = bench.prepare(&[Op::Scan(Scan {
        count: rows.count(bench)?,
        counts: bench.buffer("counts", 1, &rows.cycle(1, counts))?.view,
        room,
        spans: spans.view.clone(),
        totals: totals.view.clone(),
    })])?;
    // The second run meets whatever the first left in the backend's scratch memory.
    program.run()?;
    program.run()?;
    let expected = allocate(counts, room);
    bench.expect_bits(&totals, &expected.totals)?;
    bench.expect_bits(&spans, expected.spans.as_flattened())
}
