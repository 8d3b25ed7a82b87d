//! Rays, and where each sampler puts its samples.

use hashfield::rays::{Cells, Depth, Listing, OccupancyGrid, Rays, Spacing, Steps};
use hashfield::{Array, Camera, Device, Pose, RowCount};

use crate::batch::{Batch, TOLERANCE, agrees, random_rows, rays, widen};
use crate::support::{Outcome, Rng, Suite, close, ensure, equal};

const RESOLUTION: f64 = 16.0;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("samplers/cameras", cameras);
    suite.on_every_device("samplers/stratified", stratified);
    suite.on_every_device("samplers/march", march);
    suite.on_every_device("samplers/cells", cells);
    suite.on_every_device("samplers/resample", resample);
    suite.on_every_device("samplers/jitter", jitter);
    suite.on_every_device("samplers/room", room);
}

type Intervals = Vec<[f64; 2]>;

/// A ray with a unit direction, in f64.
struct Line([f64; 6]);

impl Line {
    fn new(row: &[f32; 6]) -> Self {
        let length = widen(&row[3..]).iter().map(|x| x * x).sum::<f64>().sqrt();
        Self(std::array::from_fn(|i| f64::from(row[i]) / if i < 3 { 1.0 } else { length }))
    }

    fn at(&self, t: f64) -> [f64; 3] {
        [0, 1, 2].map(|axis| self.0[axis] + t * self.0[3 + axis])
    }

    /// The distances at which each coordinate is `value`.
    fn crossings(&self, value: f64) -> [f64; 3] {
        [0, 1, 2].map(|axis| (value - self.0[axis]) / self.0[3 + axis])
    }

    /// Where it enters and leaves the cube of this side about the unit cube's middle.
    fn within(&self, side: f64) -> [f64; 2] {
        let [a, b] = [0.5 - side / 2.0, 0.5 + side / 2.0].map(|face| self.crossings(face));
        (0..3).fold([0.0, f64::MAX], |[near, far], i| [near.max(a[i].min(b[i])), far.min(a[i].max(b[i]))])
    }
}

/// The cascade and the place of a point's cell, of two cascades.
fn cell(point: [f64; 3]) -> Option<[i32; 4]> {
    let cascade = (0..2).find(|&k| point.iter().all(|x| (x - 0.5).abs() < f64::from(1 << k) / 2.0))?;
    let [x, y, z] = point.map(|x| (((x - 0.5) / f64::from(1 << cascade) + 0.5) * RESOLUTION) as i32);
    Some([cascade, x, y, z])
}

fn is_occupied(point: [f64; 3]) -> bool {
    cell(point).is_some_and(|[k, x, y, z]| (k + x + 2 * y + 4 * z + x * y) % 3 == 0)
}

fn chequered(device: &Device) -> Outcome<OccupancyGrid> {
    let cells = Cells::new(RESOLUTION as u32, 2)?;
    Ok(OccupancyGrid::new(device, cells, &cells.bits(|middle, _| is_occupied(middle.map(f64::from))))?)
}

/// Random rays, and some that are parallel to an axis, start on a face of either cascade, or miss both.
fn assorted() -> Vec<[f32; 6]> {
    let special = [
        [-2.0, 0.33, 0.71, 1.0, 0.0, 0.0],
        [0.21, 0.4, 0.6, 0.0, -0.0, -3.0],
        [0.0, 0.27, 0.4, 1.0, 0.31, 0.17],
        [0.3, 1.5, 0.4, 0.13, -1.0, 0.0],
        [6.0, 6.0, 6.0, 1.0, 1.0, 1.0],
    ];
    [special.to_vec(), random_rows(&mut Rng::new(4), 40)].concat()
}

/// Requires exactly the counts and rays of `expected`, and its distances.
fn lists(what: &str, actual: &Listing, expected: &[Intervals]) -> Outcome {
    let counts: Vec<_> = actual.spans.iter().map(|span| span.len()).collect();
    equal(&format!("{what}: counts"), &counts, &expected.iter().map(Vec::len).collect::<Vec<_>>())?;
    let rays: Vec<_> = expected.iter().enumerate().flat_map(|(ray, list)| vec![ray; list.len()]).collect();
    equal(&format!("{what}: rays"), &actual.rays, &rays)?;
    close(what, actual.intervals.as_flattened(), expected.concat().as_flattened(), TOLERANCE, TOLERANCE)
}

fn between(edges: impl Iterator<Item = f64>) -> Intervals {
    edges.collect::<Vec<_>>().windows(2).map(|pair| [pair[0], pair[1]]).collect()
}

fn cameras(device: &Device) -> Outcome {
    let camera = Camera::pinhole([5, 3], 0.9).with_pose(Pose::look_at([2.0, 1.0, 0.7], [0.5; 3], [0.0, 0.0, 1.0]));
    let row = |pixel: u32| {
        let ray = camera.ray([pixel % 5, pixel / 5].map(|at| f64::from(at) + 0.5)).expect("a pinhole images all");
        [&ray.origin[..], &ray.direction, &[0.25, 3.0]].concat()
    };
    let expected: Vec<_> = (0..15).flat_map(row).collect();
    agrees("the rays", Rays::from_camera(device, &camera)?.between(0.25, 3.0)?.array(), &expected)
}

fn stratified(device: &Device) -> Outcome {
    let rows = assorted();
    let boxed = rays(device, &rows)?.within([0.0; 3], [1.0; 3])?;
    let cut = |row| {
        let [near, far] = Line::new(row).within(1.0);
        between((0..=7).filter(|_| near < far).map(|k| near + f64::from(k) / 7.0 * (far - near)))
    };
    lists("in the box", &boxed.stratified(7, Spacing::Even)?.list()?, &rows.iter().map(cut).collect::<Vec<_>>())?;

    let own = rays(device, &[[0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 4.0], [0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 4.0, 10.0]])?;
    let expected = [between([0.0, 1.0, 2.0, 4.0].into_iter()), between([4.0, 5.0, 20.0 / 3.0, 10.0].into_iter())];
    let first = Rays::new(device, &own.array().counted(&RowCount::new(device, 1)?))?;
    lists("one live ray", &first.stratified(1, Spacing::Even)?.list()?, &[vec![[0.0, 4.0]], Vec::new()])?;
    lists("reciprocal", &own.stratified(3, Spacing::ReciprocalBeyond(2.0))?.list()?, &expected)
}

fn march(device: &Device) -> Outcome {
    const STEP: f64 = 0.037;
    let grid = chequered(device)?;
    for cone in [0.0, 0.03] {
        // Not for a ray with a sample at the edge of a cell.
        let reference = |row: &[f32; 6]| {
            let (line, mut list) = (Line::new(row), Vec::new());
            let [mut start, far] = line.within(2.0);
            while start < far {
                let end = start + STEP.max(cone * start);
                let [before, after] = [-1e-4, 1e-4].map(|shift| line.at((start + end) / 2.0 + shift));
                (cell(before) == cell(after)).then_some(())?;
                list.extend(is_occupied(before).then_some([start, end]));
                start = end;
            }
            Some((*row, list))
        };
        let (rows, expected): (Vec<_>, Vec<_>) = assorted().iter().filter_map(reference).unzip();
        ensure(rows.len() > 20, || format!("only {} rays avoid the cells' edges", rows.len()))?;
        let (rays, steps) = (rays(device, &rows)?, Steps::new(STEP as f32).cone(cone as f32));
        lists("marched", &rays.march(&grid, steps, 4000)?.list()?, &expected)?;
        let opacity = |list: &Intervals| 1.0 - (-list.iter().map(|[start, end]| end - start).sum::<f64>()).exp();
        let rendered = rays.render("fog", &grid, steps, 0.0, |sample| vec![sample.length])?;
        agrees("rendered", &rendered, &expected.iter().map(opacity).collect::<Vec<_>>())?;
    }
    Ok(())
}

fn cells(device: &Device) -> Outcome {
    // Not for a ray that grazes a cell.
    let reference = |row: &[f32; 6]| {
        let line = Line::new(row);
        let [near, far] = line.within(2.0);
        let faces = (-8..=24).flat_map(|face| line.crossings(f64::from(face) / RESOLUTION));
        let mut edges: Vec<_> = faces.filter(|t| (near..far).contains(t)).chain([near, far]).collect();
        edges.sort_by(f64::total_cmp);
        edges.dedup();
        let mut pieces = if near < far { between(edges.into_iter()) } else { Vec::new() };
        let middle = |[start, end]: [f64; 2]| line.at((start + end) / 2.0);
        pieces.dedup_by(|next, last| (cell(middle(*next)) == cell(middle(*last))).then(|| last[1] = next[1]).is_some());
        pieces.iter().all(|[start, end]| end - start > 5e-4).then_some(())?;
        let halves = |[start, end]: [f64; 2]| between([start, (start + end) / 2.0, end].into_iter());
        Some((*row, pieces.into_iter().filter(|&piece| is_occupied(middle(piece))).flat_map(halves).collect()))
    };
    let (rows, expected): (Vec<_>, Vec<Intervals>) = assorted().iter().filter_map(reference).unzip();
    ensure(rows.len() > 20, || format!("only {} rays avoid the cells' edges", rows.len()))?;
    lists("in cells", &rays(device, &rows)?.in_cells(&chequered(device)?, 2, 4000)?.list()?, &expected)
}

fn resample(device: &Device) -> Outcome {
    // With an even number of edges, none falls just between two samples of equal weight.
    const COUNT: usize = 15;
    let mut batch = Batch::new(device)?;
    let random = batch.rng.uniforms(batch.len(), -0.3, 1.0);
    let one_hot = (0..batch.len()).map(|i| f32::from(i == batch.span(i).start + batch.span(i).len() / 2)).collect();
    for (what, weights) in [("random", random), ("one-hot", one_hot), ("zero", vec![0.0; batch.len()])] {
        let list = |span: &std::ops::Range<usize>| {
            let mut masses: Vec<_> = widen(&weights[span.clone()]).iter().map(|w| w.max(0.0)).collect();
            if masses.iter().all(|&mass| mass == 0.0) {
                masses.fill(1.0);
            }
            let edge = |k: usize| {
                let mut left = (k as f64 + 0.5) / (COUNT + 1) as f64 * masses.iter().sum::<f64>();
                let index = masses.iter().position(|mass| (left < *mass, left -= mass).0)?;
                let [_, end] = batch.listing.intervals[span.start + index];
                Some(f64::from(end) + left / masses[index] * batch.length(span.start + index))
            };
            between((0..=COUNT).filter_map(edge))
        };
        let resampled = batch.samples.resample(&Array::new(device, 1, &weights)?, COUNT)?;
        lists(what, &resampled.list()?, &batch.listing.spans.iter().map(list).collect::<Vec<_>>())?;
    }
    Ok(())
}

/// Seeds move the samples, alike on every device, and never out of order or beyond near and far.
fn jitter(device: &Device) -> Outcome {
    const RANGE: [f32; 2] = [0.3, 1.4];
    let sample = |device: &Device, seed| -> Outcome<Vec<Listing>> {
        let rays = rays(device, &assorted())?.between(RANGE[0], RANGE[1])?.jittered(seed)?;
        let (grid, even) = (chequered(device)?, rays.stratified(7, Spacing::Even)?);
        let resampled = even.resample(&even.depths(Depth::Distance)?, 6)?;
        let all = [even, resampled, rays.march(&grid, Steps::new(0.037), 4000)?, rays.in_cells(&grid, 2, 4000)?];
        all.iter().map(|samples| Ok(samples.list()?)).collect()
    };
    let [first, second, on_cpu] = [sample(device, 1)?, sample(device, 2)?, sample(&hashfield_cpu::open(), 1)?];
    for (index, (listing, on_cpu)) in first.iter().zip(on_cpu).enumerate() {
        ensure(listing.intervals != second[index].intervals, || format!("sampler {index} ignores the seed"))?;
        let list =
            |span: &std::ops::Range<usize>| on_cpu.intervals[span.clone()].iter().map(|i| i.map(f64::from)).collect();
        lists(&format!("sampler {index}"), listing, &on_cpu.spans.iter().map(list).collect::<Vec<_>>())?;
        for span in &listing.spans {
            let edges = [&RANGE[..1], listing.intervals[span.clone()].as_flattened(), &RANGE[1..]].concat();
            // Ends are worked out from a middle and a length, to within an ulp or two.
            ensure(edges.is_sorted_by(|a, b| a - b <= 3e-7), || format!("sampler {index} gave {edges:?}"))?;
        }
    }
    Ok(())
}

fn room(device: &Device) -> Outcome {
    let (rays, grid) = (rays(device, &assorted())?, chequered(device)?);
    for in_cells in [false, true] {
        let sample =
            |room| if in_cells { rays.in_cells(&grid, 2, room) } else { rays.march(&grid, Steps::new(0.037), room) };
        let all = sample(4000)?.list()?;
        let (last, wanted) = (all.spans[20].clone(), all.rays.len());
        let cut = sample(last.end - 1)?;
        let counts = cut.counts()?.wait()?;
        equal(
            "the counts",
            &[counts.samples, counts.wanted, counts.dropped_rays],
            &[last.start, wanted, rays.len() - 20],
        )?;
        equal("what is left", &cut.list()?.intervals, &all.intervals[..last.start])?;
        let sums = cut.sum(&cut.map("one", &[], |sample, _| vec![sample.length.constant(1.0)])?)?;
        let expected = all.spans.iter().enumerate().map(|(ray, span)| if ray < 20 { span.len() as f64 } else { 0.0 });
        agrees("the rays' counts", &sums, &expected.collect::<Vec<_>>())?;
    }
    Ok(())
}
