use hashfield_core::grid::{COHERENT_PRIMES, GridLayout, GridShape, Interpolation, Level, Storage};
use hashfield_core::kernel::{Table, Tape};
use hashfield_core::op::Op;

use super::*;

#[test]
fn gathering_ahead_changes_nothing() -> Result<()> {
    const ROWS: u32 = 150_001;
    const FEW: u32 = 1000;
    let shape = GridShape {
        dimensions: 3,
        features: 4,
        levels: 16,
        base_resolution: 4,
        per_level_scale: 1.5,
        storage: Storage::Hash { log2_entries: 14 },
        primes: COHERENT_PRIMES,
        interpolation: Interpolation::Linear,
        periodic: false,
    };
    let (device, layout) = (crate::open(), std::sync::Arc::new(shape.layout()?));
    let noise = |count: u32| {
        let real = |index: u32| index.wrapping_mul(0x9e37_79b9) as f32 / u32::MAX as f32;
        device.upload("noise", &(0..count).map(real).collect::<Vec<_>>())
    };
    let (parameters, points) = (noise(8 + layout.parameters())?, noise(3 * ROWS)?);

    let tape = Tape::new();
    let position = tape.row(tape.slot("points", 3)).reals::<3>(0);
    tape.first(tape.slot("count", 1)).add_int(0, tape.int(1));
    let table = Table { slot: tape.slot("parameters", 1), offset: 8, half: false, layout };
    // The first level and a half are unused.
    let digest = tape.grid(&table, &position)[6..].iter().fold(position[0], |all, &x| x - all);
    tape.row(tape.slot("digests", 1)).set_real(0, digest);
    let kernel = tape.finish("digest")?;

    let plan = Plan::new(&kernel);
    let (_, gather) = plan.early_gather().expect("nothing heavy precedes it");
    assert!(gather.pays_ahead(ROWS as usize / 8) && !gather.pays_ahead(FEW as usize));
    assert!(ROWS as usize * gather.registers() > ROUND_WORDS, "there are two rounds");

    let results = |at_once: u32| {
        let (digests, count) = (device.zeros("digests", ROWS.into())?, device.zeros("count", 1)?);
        for first in (0..ROWS).step_by(at_once as usize) {
            let (points, digests) = (points.slice(3 * first, u32::MAX), digests.slice(first, u32::MAX));
            let views = [("points", &points), ("parameters", &parameters), ("digests", &digests), ("count", &count)];
            device.run(&[Op::rows(&kernel, Count::fixed(at_once.min(ROWS - first)), &views)?])?;
        }
        assert_eq!(device.read::<u32>(&count)?.wait()?, [ROWS]);
        device.read::<u32>(&digests)?.wait()
    };
    assert!(results(ROWS)? == results(FEW)?);
    Ok(())
}

#[test]
fn a_computed_row_that_is_the_rows_own_number_may_pass_the_end() -> Result<()> {
    let (device, tape) = (crate::open(), Tape::new());
    let at = |name| tape.row_at(tape.slot(name, 1), tape.row_number());
    at("to").set_int(0, at("from").int(0));
    let (from, to) = (device.upload("from", &[7u32, 8])?, device.zeros("to", 1001)?);
    device.run(&[Op::rows(&tape.finish("copy")?, Count::fixed(5000), &[("from", &from), ("to", &to)])?])?;
    assert_eq!(device.read::<u32>(&to)?.wait()?, [[7].as_slice(), &[8; 1000]].concat());
    Ok(())
}

/// Each row follows several chains of links through a table that is large enough to be prefetched.
#[test]
fn lookups_that_overlap_keep_their_dependencies() -> Result<()> {
    const ROWS: u32 = 1001;
    const LINKS: u32 = 1 << 17;
    const CHAINS: u32 = 9;
    let level = Level { scale: 1.0, resolution: LINKS, entries: LINKS, first: 0, hashed: false, factors: [1, 0, 0, 0] };
    let layout = GridLayout {
        dimensions: 1,
        features: 2,
        interpolation: Interpolation::Nearest,
        periodic: false,
        levels: vec![level],
    };
    let link = |at: u32| [at.wrapping_mul(0x9e37_79b9) % LINKS, at % 100];

    let (device, tape) = (crate::open(), Tape::new());
    let table = Table { slot: tape.slot("links", 1), offset: 8, half: false, layout: layout.into() };
    let totals = tape.row(tape.slot("totals", 1));
    let mut total = totals.int(0);
    for chain in 0..CHAINS {
        let mut at = tape.row_number() * CHAINS + chain;
        for _ in 0..chain {
            let link = tape.grid(&table, &[at.to_real()]);
            (at, total) = (link[0].to_int() / 2 + link[0].to_int() % 3, total * 3 + link[1].to_int());
        }
    }
    totals.set_int(0, total);

    let links: Vec<_> = [0; 8].into_iter().chain((0..LINKS).flat_map(link)).map(|number| number as f32).collect();
    let (links, totals) = (device.upload("links", &links)?, device.upload("totals", &[7u32; ROWS as usize])?);
    let views = [("links", &links), ("totals", &totals)];
    device.run(&[Op::rows(&tape.finish("follow")?, Count::fixed(ROWS), &views)?])?;

    let expected = |row: u32| {
        (0..CHAINS).fold(7u32, |total, chain| {
            let follow = |(at, total): (u32, u32), _| {
                let [next, value] = link(at);
                (next / 2 + next % 3, total.wrapping_mul(3).wrapping_add(value))
            };
            (0..chain).fold((row * CHAINS + chain, total), follow).1
        })
    };
    assert_eq!(device.read::<u32>(&totals)?.wait()?, (0..ROWS).map(expected).collect::<Vec<_>>());
    Ok(())
}
