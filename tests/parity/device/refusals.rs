//! What a device refuses before its backend sees it. Each case spoils an op that is accepted.

use hashfield_core::kernel::{Matrix, Tape};
use hashfield_core::op::{
    Call, Composite, CompositeBackward, Count, March, Occupancy, Op, Render, Samples, Sampling, Scan, SegmentedScan,
    StepSchedule,
};
use hashfield_core::{Device, Error, View};

use super::adder;
use crate::support::{Outcome, Suite, Target, ensure};

const RAYS: u32 = 10;

/// What the refusal mentions, and the spoiling.
type Mistake<T> = (&'static str, fn(&mut T));

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, check: fn(&Device) -> Outcome| {
        suite.on_targets(&[Target::Cpu], &format!("refusals/{name}"), move |target| check(target.device()?));
    };
    add("copy", copy);
    add("rows", rows);
    add("scan", scan);
    add("segmented_scan", segmented_scan);
    add("march", march);
    add("composite", composite);
    add("render", render);
    add("another-device", |device| {
        let foreign = Target::Cpu.open()?.zeros("foreign", 4)?;
        refused(device.prepare(&[Op::Clear(foreign.clone())]), "another device")?;
        refused(device.write(&foreign, &[0u32]), "another device")?;
        refused(device.read::<u32>(&foreign), "another device")
    });
    suite.on_every_device("refusals/sizes", |device| {
        refused(device.zeros("huge", u64::from(device.info().max_allocation_words) + 1), "huge needs")?;
        refused(device.zeros("huge", u64::MAX), "huge needs")?;
        refused(device.write(&device.zeros("short", 2)?, &[0u32; 3]), "3 words")
    });
}

fn refused<T>(result: hashfield_core::Result<T>, mention: &str) -> Outcome {
    match result {
        Err(Error::Invalid(cause)) => {
            ensure(cause.contains(mention), || format!("{cause:?} does not mention {mention:?}"))
        }
        Err(other) => Err(other.into()),
        Ok(_) => Err(format!("the mistake about {mention:?} was accepted").into()),
    }
}

fn check<T: Clone>(device: &Device, sound: &T, op: fn(T) -> Op, mistakes: &[Mistake<T>]) -> Outcome {
    device.prepare(&[op(sound.clone())])?;
    mistakes.iter().try_for_each(|(mention, spoil)| {
        let mut spoilt = sound.clone();
        spoil(&mut spoilt);
        refused(device.prepare(&[op(spoilt)]), mention)
    })
}

/// Takes away the last word.
fn shorten(view: &mut View) {
    *view = view.slice(0, view.words() - 1);
}

fn zeros(device: &Device, words: u32) -> Outcome<View> {
    Ok(device.zeros("operand", words.into())?)
}

fn copy(device: &Device) -> Outcome {
    let mistakes: [Mistake<[View; 2]>; 2] = [
        ("the destination has 7 words and needs 8", |[_, to]| shorten(to)),
        ("share a buffer", |[from, to]| (*from, *to) = (from.slice(0, 4), from.slice(4, 4))),
    ];
    check(device, &[zeros(device, 8)?, zeros(device, 8)?], |[from, to]| Op::Copy { from, to }, &mistakes)
}

fn rows(device: &Device) -> Outcome {
    let tape = Tape::new();
    let x = tape.row_at(tape.slot("table", 2), tape.row_number() + tape.uniform(1)).reals::<2>(0);
    let matrix = Matrix { slot: tape.slot("weights", 1), offset: 1, rows: 3, columns: 2, bias: Some(7) };
    tape.row(tape.slot("out", 4)).set_reals(0, &tape.vector(&x).dense(matrix).columns());
    let [table, weights, out, live] =
        [zeros(device, 3)?, zeros(device, 10)?, zeros(device, 4 * RAYS + 2)?, zeros(device, 1)?];
    let kernel = tape.finish("layer")?;
    refused(Call::new(&kernel, &[("table", &table)]), "no buffer was given for weights")?;
    let call = Call::new(&kernel, &[("table", &table), ("weights", &weights), ("out", &out)])?;
    let call = Call { uniforms: vec![0; 2], ..call };
    let mistakes: [Mistake<(Count, Call)>; 11] = [
        ("1 uniforms for a kernel that needs 2", |(_, call)| call.uniforms.truncate(1)),
        ("layer: out has 42 words and needs 44", |(count, _)| count.capacity += 1),
        ("not below 2^31", |(count, _)| count.capacity = 1 << 31),
        ("out has 42 words and needs 4294967296", |(count, _)| count.capacity = 1 << 30),
        ("the live count has 0 words", |(count, _)| count.live.iter_mut().for_each(shorten)),
        ("out and the live count share", |(count, call)| count.live = Some(call.views[2].slice(41, 1))),
        ("table has 1 words and needs 2", |(_, call)| call.views[0] = call.views[0].slice(0, 1)),
        ("table starts at word 1", |(_, call)| call.views[0] = call.views[0].slice(1, 2)),
        ("weights has 9 words and needs 10", |(_, call)| shorten(&mut call.views[1])),
        ("out starts at word 2", |(_, call)| call.views[2] = call.views[2].slice(2, 40)),
        ("2 buffers for 3 slots", |(_, call)| call.views.truncate(2)),
    ];
    check(device, &(Count::live(&live, 0, RAYS), call), |(count, call)| Op::Rows(count, call), &mistakes)?;
    refused(device.prepare(&[Op::Rows(Count::fixed(1), field(|_| {})?)]), "only a rendered kernel")
}

fn scan(device: &Device) -> Outcome {
    let (counts, spans, totals) = (zeros(device, RAYS)?, zeros(device, 2 * RAYS)?, zeros(device, 3)?);
    let mistakes: [Mistake<Scan>; 6] = [
        ("totals and counts share", |op| op.totals = op.counts.clone()),
        ("counts has 9", |op| shorten(&mut op.counts)),
        ("spans has 19", |op| shorten(&mut op.spans)),
        ("totals has 2", |op| shorten(&mut op.totals)),
        ("a room of 2147483648", |op| op.room += 1),
        ("spans and counts share", |op| op.counts = op.spans.clone()),
    ];
    check(
        device,
        &Scan { count: Count::fixed(RAYS), counts, room: i32::MAX as u32, spans, totals },
        Op::Scan,
        &mistakes,
    )
}

fn segmented_scan(device: &Device) -> Outcome {
    let segmented_scan = SegmentedScan {
        count: Count::fixed(RAYS),
        spans: zeros(device, 2 * RAYS)?,
        values: zeros(device, 42)?,
        channels: 3,
        affine: true,
        start: 0.0,
        reversed: false,
        partials: Some(zeros(device, 21)?),
        totals: zeros(device, 3 * RAYS)?,
    };
    let mistakes: [Mistake<SegmentedScan>; 6] = [
        ("spans has 19", |op| shorten(&mut op.spans)),
        ("totals has 29", |op| shorten(&mut op.totals)),
        ("partials has 21 words and needs 42", |op| op.affine = false),
        ("partials and values share", |op| op.partials = Some(op.values.clone())),
        ("channels, not 0", |op| op.channels = 0),
        ("channels, not 2147483648", |op| op.channels = 1 << 31),
    ];
    check(device, &segmented_scan, Op::SegmentedScan, &mistakes)
}

fn sampling(device: &Device) -> Outcome<Sampling> {
    Ok(Sampling {
        count: Count::fixed(RAYS),
        rays: zeros(device, 8 * RAYS)?,
        schedule: StepSchedule { step: 0.1, cone: 1.0, max_steps: 8192 },
        occupancy: Occupancy { bits: zeros(device, 32)?, resolution: 8, cascades: 2 },
    })
}

fn march(device: &Device) -> Outcome {
    let (spans, samples, totals) = (zeros(device, 2 * RAYS)?, zeros(device, 0)?, zeros(device, 3)?);
    let mistakes: [Mistake<March>; 17] = [
        ("rays has 79", |op| shorten(&mut op.sampling.rays)),
        ("spans has 19", |op| shorten(&mut op.spans)),
        ("totals has 2", |op| shorten(&mut op.totals)),
        ("samples and rays share", |op| op.samples = op.sampling.rays.clone()),
        ("the occupancy grid has 31", |op| shorten(&mut op.sampling.occupancy.bits)),
        ("step: 0.0", |op| op.sampling.schedule.step = 0.0),
        ("step: -1.0", |op| op.sampling.schedule.step = -1.0),
        ("step: NaN", |op| op.sampling.schedule.step = f32::NAN),
        ("cone: NaN", |op| op.sampling.schedule.cone = f32::NAN),
        ("cone: 1.5", |op| op.sampling.schedule.cone = 1.5),
        ("max_steps: 0", |op| op.sampling.schedule.max_steps = 0),
        ("max_steps: 8193", |op| op.sampling.schedule.max_steps += 1),
        ("not 2 of 6", |op| op.sampling.occupancy.resolution = 6),
        ("not 2 of 0", |op| op.sampling.occupancy.resolution = 0),
        ("not 2 of 516", |op| op.sampling.occupancy.resolution = 516),
        ("not 0 of 8", |op| op.sampling.occupancy.cascades = 0),
        ("not 17 of 8", |op| op.sampling.occupancy.cascades = 17),
    ];
    check(device, &March { sampling: sampling(device)?, spans, samples, totals }, Op::March, &mistakes)
}

fn composite(device: &Device) -> Outcome {
    let samples =
        Samples { count: Count::fixed(RAYS), spans: zeros(device, 2 * RAYS)?, values: zeros(device, 8)?, channels: 3 };
    let forward = Composite {
        samples: samples.clone(),
        cutoff: 1.0,
        blends: zeros(device, 4 * RAYS)?,
        kept: zeros(device, RAYS)?,
        met_nan: zeros(device, 1)?,
    };
    let mistakes: [Mistake<Composite>; 10] = [
        ("kept and spans share", |op| op.kept = op.samples.spans.clone()),
        ("blends and values share", |op| op.samples.values = op.blends.clone()),
        ("spans has 19", |op| shorten(&mut op.samples.spans)),
        ("blends has 39", |op| shorten(&mut op.blends)),
        ("kept has 9", |op| shorten(&mut op.kept)),
        ("values starts at word 2", |op| op.samples.values = op.samples.values.slice(2, 4)),
        ("65 channels", |op| op.samples.channels = 65),
        ("4294967295 channels", |op| op.samples.channels = u32::MAX),
        ("the cutoff is NaN", |op| op.cutoff = f32::NAN),
        ("the cutoff is -0.5", |op| op.cutoff = -0.5),
    ];
    check(device, &forward, Op::Composite, &mistakes)?;
    let (kept, d_blends, d_values) = (zeros(device, 2 * RAYS)?, zeros(device, 4 * RAYS)?, zeros(device, 5)?);
    let mistakes: [Mistake<CompositeBackward>; 4] = [
        ("kept has 19", |op| shorten(&mut op.kept)),
        (": blends has 39", |op| shorten(&mut op.blends)),
        ("d_blends has 39", |op| shorten(&mut op.d_blends)),
        ("d_values and values share", |op| op.d_values = op.samples.values.clone()),
    ];
    let backward = CompositeBackward { samples, end: None, kept, blends: forward.blends, d_blends, d_values };
    check(device, &backward, Op::CompositeBackward, &mistakes)
}

/// A field of two results, which `more` may record over. Each slot gets the same buffer.
fn field(more: impl FnOnce(&Tape)) -> Outcome<Call> {
    let tape = Tape::new();
    tape.set_results(&[tape.argument(7), tape.argument(0)]);
    more(&tape);
    let kernel = tape.finish("field")?;
    Ok(Call { views: vec![zeros(Target::Cpu.device()?, RAYS)?; kernel.slots.len()], kernel, uniforms: Vec::new() })
}

fn render(device: &Device) -> Outcome {
    let sound =
        Render { sampling: sampling(device)?, field: field(|_| {})?, cutoff: 0.0, blends: zeros(device, 2 * RAYS)? };
    let mistakes: [Mistake<Render>; 3] = [
        ("blends has 19", |op| shorten(&mut op.blends)),
        ("the cutoff is 2", |op| op.cutoff = 2.0),
        ("blends and rays share", |op| op.blends = op.sampling.rays.clone()),
    ];
    check(device, &sound, Op::Render, &mistakes)?;
    let unsuitable = [
        Call::new(&adder(1)?, &[("words", &zeros(device, 1)?)])?,
        field(|tape| tape.set_results(&[tape.argument(8)]))?,
        field(|tape| tape.set_results(&[tape.argument(0); 66]))?,
        field(|tape| tape.set_results(&[tape.row_number().to_real()]))?,
        field(|tape| tape.set_results(&[tape.row(tape.slot("own", 1)).real(0)]))?,
        field(|tape| tape.first(tape.slot("written", 1)).set_int(0, 1))?,
        field(|tape| tape.set_results(&["a", "b", "c", "d", "e"].map(|name| tape.first(tape.slot(name, 1)).real(0))))?,
    ];
    unsuitable.into_iter().try_for_each(|field| {
        refused(device.prepare(&[Op::Render(Render { field, ..sound.clone() })]), "a rendered kernel has")
    })
}
