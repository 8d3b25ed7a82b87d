//! Compositing and its gradient, chained through a scan as in training.

use std::iter::{repeat, repeat_n};
use std::sync::LazyLock;

use hashfield_core::op::{Composite, CompositeBackward, Op, Samples, Scan};

use crate::harness::{Bench, Buffer, Cases, POISON, Rows, Word};
use crate::hostile::{HOSTILE, is_victim, others_identical, victims};
use crate::reference::composite::{Blend, blend};
use crate::reference::scan::allocate;
use crate::support::{Outcome, Rng, ensure};

/// How far each sample's optical depth is from the cutoff's. f32 sums of thousands of thicknesses are ten times closer.
const CUTOFF_MARGIN: f64 = 2e-4;

/// Either side of each subgroup width and its multiples.
const LENGTHS: [usize; 17] = [5, 0, 1, 2, 7, 8, 9, 0, 16, 17, 31, 32, 33, 63, 64, 65, 129];

/// Rows of gradients past the last sample.
const SPARE_ROWS: usize = 150;

type Thickness = fn(&mut Rng) -> f32;
const HAZE: Thickness = |rng| rng.uniform(0.0, 0.5).powi(2);
const MIST: Thickness = |rng| rng.uniform(0.0, 0.004);
const EXTREMES: Thickness = |rng| match rng.below(24) {
    0 => [20.0, 64.0, 1e3, 3e38, f32::INFINITY][rng.below(5) as usize],
    1..4 => -rng.uniform(0.0, 100.0),
    4..8 => rng.uniform(0.0, 1e-7),
    8..16 => 0.0,
    _ => rng.uniform(0.0, 1.0),
};

pub fn add(cases: &mut Cases) {
    let mut add = |name: &str, channels, cutoff, lengths: &'static [usize], thickness, sizes: fn(bool) -> Vec<Rows>| {
        let pool = LazyLock::new(move || Pool::new(channels, cutoff, lengths, thickness));
        cases.add(&format!("composite/{name}"), move |bench| {
            bench.each(&sizes(bench.device.info().is_gpu), |rows| pool.check(bench, rows, |wanted| wanted + 3))
        });
    };
    let few = |_| vec![Rows::counted(69, 80)];
    add("sizes", 3, 0.05, &LENGTHS, HAZE, |_| Rows::all());
    add("large", 3, 0.6, &[3, 0, 1, 0, 9, 0, 2], HAZE, |is_gpu| vec![Rows::large(is_gpu)]);
    for channels in [0, 1, 2, 4, 7, 33, 64] {
        add(&format!("channels-{channels}"), channels, 0.05, &LENGTHS, HAZE, few);
    }
    add("long-rays", 3, 1e-3, &[1023, 1024, 1025, 0, 5000], MIST, |_| vec![Rows::fixed(7)]);
    add("no-cutoff", 3, 0.0, &LENGTHS, EXTREMES, few);
    add("extreme-thickness", 3, 1e-4, &LENGTHS, EXTREMES, few);
    add("cutoff-of-one", 3, 1.0, &LENGTHS, |rng| [0.0, 0.0, 0.0, 0.3][rng.below(4) as usize], few);
    add("no-samples", 3, 0.05, &[0], HAZE, few);

    cases.add("composite/room", |bench| {
        let pool = Pool::new(3, 0.05, &LENGTHS, HAZE);
        pool.check(bench, Rows::fixed(100), |wanted| wanted / 2)
    });
    cases.add("composite/cut-spans", cut_spans);
    cases.add("composite/nan", reports_visible_nan);
    cases.add("hostile/composite", |bench| {
        let pool = Pool::new(3, 0.05, &LENGTHS, HAZE);
        bad_values(bench, &pool)?;
        bad_spans(bench, &pool)
    });
}

struct Ray {
    /// The words of its samples.
    values: Vec<f32>,
    d_blend: Vec<f32>,
    blend: Blend,
    /// For each kept sample, its gradient.
    d_values: Vec<Vec<Word>>,
}

impl Ray {
    fn new(values: Vec<f32>, d_blend: Vec<f32>, cutoff: f32) -> Self {
        let widen = |reals: &[f32]| reals.iter().map(|&real| f64::from(real)).collect::<Vec<_>>();
        let (samples, upstream): (Vec<_>, _) = (values.chunks(d_blend.len()).map(widen).collect(), widen(&d_blend));
        let blend = blend(&samples, d_blend.len() - 1, cutoff.into());
        // What lies behind a sample may be taken as the whole blend less what lies before: two errors, in each channel.
        let of_thickness = 2.0 * upstream.iter().map(|g| g.abs()).sum::<f64>();
        let scales = || [of_thickness].into_iter().chain(upstream[1..].iter().map(|g| g.abs()));
        let tolerance = blend.tolerance();
        let words =
            |row: Vec<f64>| row.into_iter().zip(scales()).map(|(d, scale)| Word::real(d, scale * tolerance)).collect();
        let d_values = blend.backward(&samples, &upstream).into_iter().map(words).collect();
        Self { values, d_blend, blend, d_values }
    }

    fn blend_words(&self) -> impl Iterator<Item = Word> {
        let tolerance = if self.values.is_empty() { 0.0 } else { self.blend.tolerance() };
        self.blend.sums.iter().map(move |&sum| Word::real(sum, tolerance))
    }

    /// The rows of `d_values` for its first `count` samples, which start at row `first` of `values`.
    fn gradient_words(&self, first: u32, count: u32) -> impl Iterator<Item = Word> {
        (first..first + count)
            .zip(&self.d_values)
            .flat_map(|(index, row)| row.iter().copied().chain([Word::Bits(index)]))
    }
}

struct Pool {
    width: usize,
    cutoff: f32,
    rays: Vec<Ray>,
}

/// The inputs of both ops, as words.
#[derive(Clone)]
struct Batch {
    rows: Rows,
    spans: Vec<[u32; 2]>,
    values: Vec<u32>,
    d_blends: Vec<u32>,
}

struct Written {
    blends: Buffer,
    kept: Buffer,
    met_nan: Buffer,
    d_values: Buffer,
    /// The gradients in their samples' rows.
    in_place: Buffer,
}

impl Pool {
    fn new(channels: usize, cutoff: f32, lengths: &[usize], thickness: Thickness) -> Self {
        let rng = &mut Rng::new(channels as u64);
        let mut draw = |length: usize| loop {
            let values = (0..length).flat_map(|_| [vec![thickness(rng)], rng.uniforms(channels, -1.0, 1.0)].concat());
            let ray = Ray::new(values.collect(), rng.uniforms(1 + channels, -1.0, 1.0), cutoff);
            if ray.blend.is_clear_of(cutoff.into(), CUTOFF_MARGIN) {
                break ray;
            }
        };
        let rays = lengths.iter().cycle().take(3 * lengths.len()).map(|&length| draw(length)).collect();
        Self { width: 1 + channels, cutoff, rays }
    }

    /// Some rays have a poisoned sample between them, which belongs to neither.
    fn batch(&self, rows: Rows) -> Batch {
        let (mut spans, mut values) = (Vec::new(), Vec::new());
        for (index, ray) in self.rays.iter().cycle().take(rows.live).enumerate() {
            values.resize(values.len() + self.width * usize::from(index % 4 == 1), POISON);
            spans.push([values.len(), ray.values.len()].map(|words| (words / self.width) as u32));
            values.extend_from_slice(bytemuck::cast_slice(&ray.values));
        }
        let d_blends: Vec<_> = self.rays.iter().flat_map(|ray| ray.d_blend.clone()).collect();
        Batch { rows, spans, values, d_blends: rows.cycle(self.width, &d_blends) }
    }

    /// The kept spans are scanned on the device, unless they are given.
    fn run(&self, bench: &Bench, batch: &Batch, room: usize, given: Option<&[[u32; 2]]>) -> Outcome<Written> {
        let (rows, width) = (batch.rows, self.width);
        let samples = Samples {
            count: rows.count(bench)?,
            spans: bench.buffer("spans", 2, &rows.cycle(2, &batch.spans))?.view,
            values: bench.buffer("values", width, &batch.values)?.view,
            channels: width as u32 - 1,
        };
        let (blends, kept) = (bench.output("blends", width, rows.capacity)?, bench.output("kept", 1, rows.capacity)?);
        let kept_spans =
            bench.buffer("kept_spans", 2, &given.map_or(rows.poison(2), |spans| rows.cycle(2, spans)))?.view;
        let d_values = bench.output("d_values", width + 1, room)?;
        let in_place = bench.output("d_values", width, batch.values.len() / width + SPARE_ROWS)?;
        let met_nan = bench.buffer("met_nan", 1, &[0u32])?;
        let forward = Composite {
            samples: samples.clone(),
            cutoff: self.cutoff,
            blends: blends.view.clone(),
            kept: kept.view.clone(),
            met_nan: met_nan.view.clone(),
        };
        let scan = Scan {
            count: samples.count.clone(),
            counts: kept.view.clone(),
            room: room as u32,
            spans: kept_spans.clone(),
            totals: bench.output("totals", 3, 1)?.view,
        };
        let d_blends = bench.buffer("d_blends", width, &batch.d_blends)?.view;
        let backward = CompositeBackward {
            samples,
            end: None,
            kept: kept_spans,
            blends: blends.view.clone(),
            d_blends,
            d_values: d_values.view.clone(),
        };
        let mut ops = vec![Op::Composite(forward), Op::CompositeBackward(backward.clone())];
        if given.is_none() {
            let (kept, d_values) = (kept.view.clone(), in_place.view.clone());
            let end = Some(bench.buffer("end", 1, &[(batch.values.len() / width) as u32])?.view);
            ops.push(Op::CompositeBackward(CompositeBackward { end, kept, d_values, ..backward }));
            ops.insert(1, Op::Scan(scan));
        }
        bench.run(&ops)?;
        Ok(Written { blends, kept, met_nan, d_values, in_place })
    }

    fn check(&self, bench: &Bench, rows: Rows, room: impl Fn(usize) -> usize) -> Outcome {
        let (batch, rays) = (self.batch(rows), || self.rays.iter().cycle().take(rows.live));
        let kept: Vec<_> = rays().map(|ray| ray.blend.kept() as u32).collect();
        let room = room(kept.iter().sum::<u32>() as usize);
        let written = self.run(bench, &batch, room, None)?;
        bench.expect_bits(&written.kept, &kept)?;
        bench.expect(&written.blends, rays().flat_map(Ray::blend_words))?;
        bench.expect_bits(&written.met_nan, &[0])?;
        let in_place = |(ray, span): (&Ray, &[u32; 2])| {
            let words = ray.d_values.concat().into_iter().chain(repeat(Word::Bits(0))).take(ray.values.len());
            (self.width * span[0] as usize..).zip(words)
        };
        let spare = (batch.values.len()..).zip(repeat_n(Word::Bits(0), SPARE_ROWS * self.width));
        bench.expect_at(&written.in_place, rays().zip(&batch.spans).flat_map(in_place).chain(spare))?;
        let spans = batch.spans.iter().zip(allocate(&kept, room as u32).spans);
        bench.expect(
            &written.d_values,
            rays().zip(spans).flat_map(|(ray, (span, kept))| ray.gradient_words(span[0], kept[1])),
        )
    }
}

/// Spans that pass the end of `values`, and kept spans that pass their ray's end or that of `d_values`.
fn cut_spans(bench: &Bench) -> Outcome {
    let pool = Pool::new(3, 0.0, &[40], HAZE);
    let (whole, rng) = (&pool.rays[0].values, &mut Rng::new(9));
    // The ray's span and kept span, and how many samples and gradients it really has.
    let rays = [
        ([0, 40], [0, 7], 40, 7),
        ([5, 9], [10, 100], 9, 9),
        ([30, 11], [20, 10], 10, 10),
        ([4, u32::MAX], [30, u32::MAX], 36, 36),
        ([40, 5], [70, 5], 0, 0),
        ([u32::MAX, 2], [70, 2], 0, 0),
        ([1 << 30, 3], [70, 3], 0, 0),
        ([0, 40], [u32::MAX - 1, 40], 40, 0),
        ([0, 40], [u32::MAX / 5 + 1, 40], 40, 0),
        ([2, 38], [75, 38], 38, 5),
    ];
    let expected = rays.map(|([first, _], _, length, _)| {
        let values = whole.chunks(4).skip(first as usize).take(length).flatten().copied().collect();
        Ray::new(values, rng.uniforms(4, -1.0, 1.0), 0.0)
    });
    let d_blends = expected.iter().flat_map(|ray| &ray.d_blend).map(|real| real.to_bits()).collect();
    let values = [bytemuck::cast_slice(whole), &[POISON; 3][..]].concat();
    let batch = Batch { rows: Rows::fixed(rays.len()), spans: rays.map(|ray| ray.0).to_vec(), values, d_blends };
    let written = pool.run(bench, &batch, 80, Some(&rays.map(|ray| ray.1)))?;
    bench.expect_bits(&written.kept, &rays.map(|ray| ray.2 as u32))?;
    bench.expect(&written.blends, expected.iter().flat_map(Ray::blend_words))?;
    let gradients = rays
        .iter()
        .zip(&expected)
        .flat_map(|(&(span, kept, _, count), ray)| (5 * kept[0] as usize..).zip(ray.gradient_words(span[0], count)));
    bench.expect_at(&written.d_values, gradients)
}

fn reports_visible_nan(bench: &Bench) -> Outcome {
    let pool = Pool::new(3, 0.05, &[129], HAZE);
    let kept = pool.rays[0].blend.kept();
    ensure(kept < 100, || format!("the ray keeps {kept} samples"))?;
    [(4 * kept - 4, 1), (4 * kept - 1, 1), (4 * kept, 0), (4 * 128 + 2, 0)].into_iter().try_for_each(|(word, met)| {
        let mut batch = pool.batch(Rows::fixed(3));
        batch.values[word] = f32::NAN.to_bits();
        let check = || bench.expect_bits(&pool.run(bench, &batch, 400, None)?.met_nan, &[met]);
        bench.stage(format_args!("NaN in word {word}"), check)
    })
}

/// Each ray's gradients get this many rows to themselves, so that they stay put whatever others keep.
const ROWS_A_RAY: u32 = 130;
const HOSTILE_RAYS: usize = 103;

fn own_rows() -> Vec<[u32; 2]> {
    (0..HOSTILE_RAYS as u32).map(|ray| [ray * ROWS_A_RAY, ROWS_A_RAY]).collect()
}

/// Runs `batch`, and requires that only the victims' results differ from a clean batch's.
fn compare(bench: &Bench, pool: &Pool, batch: &Batch, kept_spans: &[[u32; 2]]) -> Outcome {
    let run = |batch: &Batch, kept_spans| -> Outcome<_> {
        let written = pool.run(bench, batch, HOSTILE_RAYS * ROWS_A_RAY as usize, Some(kept_spans))?;
        Ok([bench.read(&written.kept)?, bench.read(&written.blends)?, bench.read(&written.d_values)?])
    };
    let (clean, spoilt) = (run(&pool.batch(batch.rows), &own_rows())?, run(batch, kept_spans)?);
    for (ray, (&kept, span)) in spoilt[0].iter().zip(&batch.spans).enumerate() {
        ensure(kept <= span[1], || format!("ray {ray} keeps {kept} samples of {}", span[1]))?;
    }
    spoilt
        .iter()
        .zip(&clean)
        .try_for_each(|(spoilt, clean)| others_identical(clean.len() / HOSTILE_RAYS, spoilt, clean))
}

fn bad_values(bench: &Bench, pool: &Pool) -> Outcome {
    HOSTILE.into_iter().try_for_each(|value| {
        let mut batch = pool.batch(Rows::fixed(HOSTILE_RAYS));
        for (turn, ray) in victims(HOSTILE_RAYS).enumerate() {
            let [first, length] = batch.spans[ray].map(|word| word as usize);
            let word = match turn % 5 {
                column @ 0..4 if length > 0 => &mut batch.values[4 * (first + (length - 1) * (turn % 3) / 2) + column],
                _ => &mut batch.d_blends[4 * ray + turn % 4],
            };
            *word = value.to_bits();
        }
        bench.stage(format_args!("{value:e} in the values"), || compare(bench, pool, &batch, &own_rows()))
    })
}

fn bad_spans(bench: &Bench, pool: &Pool) -> Outcome {
    let (mut batch, mut kept_spans, rng) = (pool.batch(Rows::fixed(HOSTILE_RAYS)), own_rows(), &mut Rng::new(10));
    for ray in (0..HOSTILE_RAYS).filter(|&ray| is_victim(ray)) {
        batch.spans[ray] = [(); 2].map(|()| rng.bits() >> rng.below(32));
        if rng.below(2) == 0 {
            kept_spans[ray] = [rng.bits() | 1 << 20, rng.bits()];
        }
    }
    bench.stage("garbage in the spans", || compare(bench, pool, &batch, &kept_spans))
}
