//! Writes, runs and reads take effect in order, and queued work keeps its memory.

use std::time::Duration;

use hashfield_core::kernel::Tape;
use hashfield_core::op::{Count, Op};
use hashfield_core::{Device, View};

use super::adder;
use crate::harness::{Bench, Cases, POISON};
use crate::support::{Outcome, ensure, equal};

pub fn add(cases: &mut Cases) {
    cases.add("queue/new-buffers-are-zero", |bench| {
        [0, 1, 1000, 100_003].into_iter().try_for_each(|words| {
            drop(bench.device.upload("dirty", &vec![POISON; words])?);
            equal("a new buffer", &read(bench.device, &bench.device.zeros("new", words as u64)?)?, &vec![0; words])
        })
    });
    cases.add("queue/clear-and-copy", |bench| {
        [0, 1, 2, 3, 255, 256, 257, 70_001]
            .into_iter()
            .try_for_each(|words| bench.stage(words, || clear_and_copy(bench, words)))
    });
    cases.add("queue/order", order);
    cases.add("queue/count-from-an-earlier-op", count_from_an_earlier_op);
    cases.add("queue/dropped-while-queued", dropped_while_queued);
    cases.add("queue/polled-read", |bench| {
        let mut readback = bench.device.read::<u32>(&bench.device.upload("words", &[1u32, 2, 3])?.slice(1, 2))?;
        for _ in 0..600_000 {
            if let Some(words) = readback.try_take()? {
                return equal("words", &words, &[2, 3]);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Err("the read never arrived".into())
    });
    cases.add("queue/profile", |bench| {
        let words = bench.buffer("words", 1, &[5u32; 100])?;
        let timings = bench.prepare(&[add_to(&words.view, 1)?])?.profile()?;
        ensure(timings.iter().any(|timing| timing.label.contains("adder")), || format!("no adder in {timings:?}"))?;
        bench.run(&[])?;
        bench.device.finish()?;
        bench.expect_bits(&words, &[6; 100])
    });
}

fn read(device: &Device, view: &View) -> Outcome<Vec<u32>> {
    Ok(device.read(view)?.wait()?)
}

fn add_to(view: &View, amount: u32) -> Outcome<Op> {
    Ok(Op::rows(&adder(amount)?, Count::fixed(view.words()), &[("words", view)])?)
}

fn clear_and_copy(bench: &Bench, words: u32) -> Outcome {
    let data: Vec<_> = (1..=words).collect();
    let (from, to) = (bench.buffer("from", 2, &data)?, bench.output("to", 1, data.len() + 5)?);
    bench.run(&[Op::Copy { from: from.view.clone(), to: to.view.clone() }, Op::Clear(from.view.slice(1, words))])?;
    bench.expect_bits(&to, &data)?;
    bench.expect_bits(&from, &data.iter().map(|&word| u32::from(word == 1)).collect::<Vec<_>>())
}

/// Nothing is waited for until everything is queued.
fn order(bench: &Bench) -> Outcome {
    let device = bench.device;
    let (words, copy) = (device.zeros("words", 300)?, device.zeros("copy", 300)?);
    let program =
        bench.prepare(&[add_to(&words, 1)?, Op::Copy { from: words.clone(), to: copy.clone() }, add_to(&copy, 1)?])?;
    let mut reads = Vec::new();
    for round in 0..20 {
        device.write(&words, &[1000 * round; 300])?;
        (0..=round).try_for_each(|_| program.run())?;
        reads.push((device.read::<u32>(&copy)?, 1001 * round + 2));
        device.write(&copy, &[POISON; 300])?;
    }
    reads.into_iter().rev().try_for_each(|(readback, expected)| equal("the copy", &readback.wait()?, &[expected; 300]))
}

/// The count grows by 100 at each run of one program.
fn count_from_an_earlier_op(bench: &Bench) -> Outcome {
    let tape = Tape::new();
    let state = tape.first(tape.slot("state", 1));
    state.set_int(1, state.int(1) + 100);
    let (state, words) = (bench.buffer("state", 1, &[POISON, 0])?, bench.buffer("words", 1, &[0u32; 450])?);
    let program = bench.prepare(&[
        Op::rows(&tape.finish("grow")?, Count::fixed(1), &[state.named()])?,
        Op::rows(&adder(1)?, Count::live(&state.view, 1, 450), &[words.named()])?,
    ])?;
    (0..6).try_for_each(|_| program.run())?;
    bench.expect_bits(&words, &(0..450).map(|row| 6 - row / 100).collect::<Vec<_>>())
}

/// Memory that is freed too early is handed out again, and shows as poison.
fn dropped_while_queued(bench: &Bench) -> Outcome {
    let (device, results) = (bench.device, bench.output("results", 1000, 30)?);
    for round in 0..30 {
        let words = device.upload("words", &[round; 1000])?;
        let to = results.view.slice(1000 * round, 1000);
        let program = device.prepare(&[add_to(&words, 1)?, Op::Copy { from: words, to }])?;
        drop(device.upload("before", &[POISON; 1000])?);
        program.run()?;
        drop(program);
        drop(device.read::<u32>(&device.upload("after", &[POISON; 1000])?)?);
    }
    bench.expect_bits(&results, &(0..30_000).map(|word| word / 1000 + 1).collect::<Vec<_>>())
}
