//! Sums and products along rays.

use hashfield_core::op::{Op, SegmentedScan};

use crate::harness::{Bench, Buffer, Cases, POISON, Rows, Word};
use crate::hostile::{HOSTILE, others_identical, victims};
use crate::reference::segmented_scan::segmented_scan;
use crate::support::{Outcome, Rng};

/// Either side of each subgroup width.
const LENGTHS: [u32; 13] = [5, 0, 1, 7, 8, 9, 0, 16, 17, 31, 32, 33, 65];

#[derive(Clone, Copy, Debug)]
struct Shape {
    channels: usize,
    affine: bool,
    reversed: bool,
    partials: bool,
}

const FULL: Shape = Shape { channels: 3, affine: true, reversed: false, partials: true };

pub fn add(cases: &mut Cases) {
    cases.add("segmented_scan/sizes", |bench| {
        bench.each(&Rows::up_to(257), |rows| Batch::new(FULL, rows, &LENGTHS).check(bench))
    });
    cases.add("segmented_scan/shapes", |bench| {
        (0..8).zip([1, 2, 33, 4, 1, 3, 6, 1]).try_for_each(|(bits, channels)| {
            let shape = Shape { channels, affine: bits & 1 > 0, reversed: bits & 2 > 0, partials: bits & 4 > 0 };
            bench.stage(format_args!("{shape:?}"), || Batch::new(shape, Rows::counted(69, 80), &LENGTHS).check(bench))
        })
    });
    cases.add("segmented_scan/large", |bench| {
        Batch::new(FULL, Rows::large(bench.device.info().is_gpu), &[2, 0, 1]).check(bench)
    });
    cases.add("segmented_scan/long-rays", |bench| Batch::new(FULL, Rows::fixed(3), &[1025, 0, 8192]).check(bench));
    cases.add("segmented_scan/no-samples", |bench| Batch::new(FULL, Rows::fixed(1), &[0]).check(bench));
    cases.add("segmented_scan/cut-spans", |bench| {
        let batch = Batch::new(Shape { reversed: true, ..FULL }, Rows::fixed(1), &[40]);
        let spans = vec![[0, 7], [30, u32::MAX], [40, 5], [u32::MAX, 2], [1 << 30, 3]];
        Batch { rows: Rows::fixed(spans.len()), spans, ..batch }.check(bench)
    });
    cases.add("hostile/segmented_scan", hostile);
}

#[derive(Clone)]
struct Batch {
    shape: Shape,
    rows: Rows,
    spans: Vec<[u32; 2]>,
    values: Vec<f32>,
}

const START: f32 = 0.75;

impl Batch {
    /// Some factors are exactly 0 or 1. Some rays have a poisoned sample between them, which belongs to neither.
    fn new(shape: Shape, rows: Rows, lengths: &[u32]) -> Self {
        let (mut batch, rng) = (Self { shape, rows, spans: Vec::new(), values: Vec::new() }, &mut Rng::new(21));
        let stride = batch.stride();
        for (ray, &length) in lengths.iter().cycle().take(rows.live).enumerate() {
            batch.values.extend(vec![f32::from_bits(POISON); stride * usize::from(ray % 4 == 1)]);
            batch.spans.push([(batch.values.len() / stride) as u32, length]);
            let value = |_| [0.0, 1.0, rng.uniform(-1.2, 1.2)][rng.below(12).min(2) as usize];
            batch.values.extend((0..stride * length as usize).map(value));
        }
        batch
    }

    fn stride(&self) -> usize {
        self.shape.channels << u32::from(self.shape.affine)
    }

    /// The partials and the totals.
    fn run(&self, bench: &Bench) -> Outcome<[Buffer; 2]> {
        let Shape { channels, affine, reversed, .. } = self.shape;
        let partials = bench.output("partials", channels, self.values.len() / self.stride())?;
        let totals = bench.output("totals", channels, self.rows.capacity)?;
        bench.run(&[Op::SegmentedScan(SegmentedScan {
            count: self.rows.count(bench)?,
            spans: bench.buffer("spans", 2, &self.rows.cycle(2, &self.spans))?.view,
            values: bench.buffer("values", self.stride(), &self.values)?.view,
            channels: channels as u32,
            affine,
            start: START,
            reversed,
            partials: self.shape.partials.then(|| partials.view.clone()),
            totals: totals.view.clone(),
        })])?;
        Ok([partials, totals])
    }

    fn check(&self, bench: &Bench) -> Outcome {
        let (Shape { channels, affine, reversed, .. }, stride) = (self.shape, self.stride());
        let (mut partials, mut totals) = (Vec::new(), Vec::new());
        for &[start, count] in &self.spans {
            let mut samples: Vec<_> = (start as usize..self.values.len() / stride).take(count as usize).collect();
            if reversed {
                samples.reverse();
            }
            for channel in 0..channels {
                let value = |sample: usize, column: usize| f64::from(self.values[sample * stride + column]);
                let pair = |&at: &usize| [if affine { value(at, channels + channel) } else { 1.0 }, value(at, channel)];
                let states = segmented_scan(START.into(), samples.iter().map(pair));
                let word = |at: usize| Word::real(states[at][0], states[at][1]);
                partials.extend(samples.iter().enumerate().map(|(at, sample)| (sample * channels + channel, word(at))));
                totals.push(word(samples.len()));
            }
        }
        let written = self.run(bench)?;
        bench.expect_at(&written[0], partials.into_iter().filter(|_| self.shape.partials))?;
        bench.expect(&written[1], totals)
    }
}

fn hostile(bench: &Bench) -> Outcome {
    const RAYS: usize = 103;
    let (clean, rng) = (Batch::new(FULL, Rows::fixed(RAYS), &[9]), &mut Rng::new(22));
    let totals = |batch: &Batch| bench.read(&batch.run(bench)?[1]);
    let expected = totals(&clean)?;
    for value in HOSTILE {
        let mut batch = clean.clone();
        for (turn, ray) in victims(RAYS).enumerate() {
            batch.values[6 * (batch.spans[ray][0] as usize + 4 * (turn % 3)) + turn / 3 % 6] = value;
        }
        bench.stage(format_args!("{value:e} in the values"), || others_identical(3, &totals(&batch)?, &expected))?;
    }
    let mut batch = clean.clone();
    victims(RAYS).for_each(|ray| batch.spans[ray] = [(); 2].map(|()| rng.bits() >> rng.below(32)));
    bench.stage("garbage in the spans", || others_identical(3, &totals(&batch)?, &expected))
}
