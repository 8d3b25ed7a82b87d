//! Batches with nothing in them, values that are no numbers, and calls that are refused.

use hashfield::rays::{Cells, OccupancyGrid, Opacity, Rays, Round, Sample, Samples, Spacing, Steps, Survey, Tracing};
use hashfield::{Array, Camera, Device, Pose, Real};

use crate::batch::{Batch, LENGTHS, random_rows, rays};
use crate::support::{Outcome, Rng, Suite, Target, ensure, equal, identical, refused};

const HOSTILE: [f32; 8] = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 1e38, -1e38, -1.0, -0.0, 1e-41];

pub fn add(suite: &mut Suite) {
    suite.on_every_device("degenerate/no_ray_hits_anything", no_ray_hits);
    suite.on_every_device("hostile/rays", hostile_rays);
    suite.on_every_device("hostile/weights_and_resampling", hostile_values);
    suite.on_every_device("hostile/check_names_what_was_left_out", left_out);
    suite.on_targets(&[Target::Cpu], "degenerate/other_numbers_compile_nothing", |target| flat(&target.open()?));
    suite.on_targets(&[Target::Cpu], "degenerate/refusals", |target| refusals(target.device()?));
}

fn every_sampler(rays: &Rays, grid: &OccupancyGrid) -> Outcome<[Samples; 4]> {
    let even = rays.within([0.0; 3], [1.0; 3])?.stratified(7, Spacing::Even)?;
    Ok([
        rays.march(grid, Steps::new(0.05).cone(0.02), 1000)?,
        rays.in_cells(grid, 1, 1000)?,
        even.resample(&even.map("length", &[], |sample, _| vec![sample.length])?, 6)?,
        even,
    ])
}

/// All that rendering and training compute, for fog.
fn results(device: &Device, samples: &Samples) -> Outcome<[Vec<f32>; 6]> {
    let values = samples.map("fog", &[], |sample, _| vec![sample.length, sample.position[0]])?;
    let (blend, weights) = (samples.composite(&values, 1e-4)?, samples.weights(&values, Opacity::Thickness)?);
    let distortion = samples.distortion(weights.array(), Spacing::Even)?;
    let arrays = [
        blend.sums(),
        &distortion.losses()?,
        &samples.proposal_loss(weights.array(), samples, weights.transmittance())?.losses()?,
        &samples.ray_gradients(&samples.positions()?)?,
        &blend.backward(&Array::new(device, 2, &vec![1.0; 2 * samples.rays().len()])?)?,
        &weights.backward(distortion.gradient())?,
    ];
    Ok(arrays.iter().map(|array| array.to_vec()).collect::<Result<Vec<_>, _>>()?.try_into().expect("there are six"))
}

fn no_ray_hits(device: &Device) -> Outcome {
    let cells = Cells::new(16, 1)?;
    let (full, empty) =
        (OccupancyGrid::full(device, cells)?, OccupancyGrid::new(device, cells, &cells.bits(|_, _| false))?);
    let camera = |target| {
        Rays::from_camera(
            device,
            &Camera::pinhole([3, 2], 0.05).with_pose(Pose::look_at([6.0; 3], target, [0.0, 0.0, 1.0])),
        )
    };
    let (facing, away) = (camera([0.5; 3])?, camera([7.0; 3])?);
    for samples in every_sampler(&facing, &full)? {
        let is_lit = |values: &Vec<f32>| values.iter().all(|x| x.is_finite()) && values.iter().any(|&x| x != 0.0);
        ensure(results(device, &samples)?.iter().all(is_lit), || format!("{samples:?} give nothing in fog"))?;
    }
    let mut nothing = Vec::from(every_sampler(&away, &full)?);
    nothing.extend(every_sampler(&rays::<6>(device, &[])?, &full)?);
    nothing.extend(every_sampler(&facing.between(2.0, 1.0)?, &full)?);
    nothing.extend(every_sampler(&facing, &empty)?.into_iter().take(2));
    for (case, samples) in nothing.iter().enumerate() {
        let counts = samples.counts()?.wait()?;
        equal(&format!("the counts of case {case}"), &[counts.samples, counts.wanted, counts.dropped_rays], &[0; 3])?;
        let hits = samples.sphere_trace(Tracing::new(1), |points| Array::zeros(device, points.rows(), 1))?;
        let all = [results(device, samples)?.concat(), hits.depths.to_vec()?].concat();
        equal(&format!("the results of case {case}"), &all, &vec![0.0; all.len()])?;
        samples.rays().check()?;
    }
    Ok(())
}

/// Each word of a ray is spoilt in turn, with a sound ray after it.
fn hostile_rays(device: &Device) -> Outcome {
    let with_range = |row: &[f32; 6]| std::array::from_fn(|i| *row.get(i).unwrap_or(if i == 6 { &0.0 } else { &5.0 }));
    let clean: Vec<[f32; 8]> = random_rows(&mut Rng::new(6), 16).iter().map(with_range).collect();
    let grid = OccupancyGrid::full(device, Cells::new(16, 1)?)?;
    let sound = |rays: &Rays| -> Outcome<Vec<f32>> {
        let mut edges = Vec::new();
        for samples in every_sampler(rays, &grid)? {
            let listing = samples.list()?;
            ensure(listing.intervals.as_flattened().iter().all(|t| t.is_finite()), || format!("{listing:?}"))?;
            edges.extend(
                listing.spans.iter().skip(1).step_by(2).flat_map(|span| listing.intervals[span.clone()].concat()),
            );
        }
        Ok(edges)
    };
    let expected = sound(&rays(device, &clean)?)?;
    for value in HOSTILE {
        let mut rows = clean.clone();
        (0..8).for_each(|word| rows[2 * word][word] = value);
        let rays = rays(device, &rows)?;
        identical(&format!("the sound rays beside {value:e}"), &sound(&rays)?, &expected)?;
        if value.abs() <= 1.0 { rays.check()? } else { refused(rays.check(), "Rays::new")? }
    }
    Ok(())
}

/// The first, a middle and the last sample of the longest ray are spoilt, and then all of them.
fn hostile_values(device: &Device) -> Outcome {
    const VICTIM: usize = 4;
    let run = |spoil: &dyn Fn(&mut [f32])| -> Outcome<_> {
        let mut batch = Batch::new(device)?;
        let (samples, span) = (&batch.samples, batch.listing.spans[VICTIM].clone());
        let mut values = batch.rng.uniforms(batch.listing.rays.len(), 0.0, 0.2);
        spoil(&mut values[span.clone()]);
        let values = Array::new(device, 1, &values)?;
        let resampled = samples.resample(&values, 6)?.list()?;
        let fault = samples.rays().check();

        let (first, last) = (batch.listing.intervals[span.start][0], batch.listing.intervals[span.end - 1][1]);
        let edges = [&[first], resampled.intervals[resampled.spans[VICTIM].clone()].as_flattened(), &[last]].concat();
        ensure(edges.len() == 14 && edges.is_sorted_by(|a, b| a - b <= 1e-6), || format!("the edges are {edges:?}"))?;
        let mut others = resampled.intervals;
        others.drain(resampled.spans[VICTIM].clone());
        let mut others = others.concat();
        for opacity in [Opacity::Density, Opacity::Alpha] {
            let weights = samples.weights(&values, opacity)?;
            let (mut w, mut d) = (weights.array().to_vec()?, weights.backward(weights.transmittance())?.to_vec()?);
            let is_sound =
                w.drain(span.clone()).all(|w| (0.0..=1.0).contains(&w)) & d.drain(span.clone()).all(f32::is_finite);
            ensure(is_sound, || format!("the victim's weights from {opacity:?} or their gradients are out of range"))?;
            others.extend([w, d].concat());
        }
        Ok((others, fault, samples.rays().check()))
    };
    let (expected, ..) = run(&|_| {})?;
    for (value, everywhere) in HOSTILE.into_iter().flat_map(|value| [(value, false), (value, true)]) {
        let spoil =
            |values: &mut [f32]| values.iter_mut().step_by(if everywhere { 1 } else { 13 }).for_each(|x| *x = value);
        let (others, resampling, earliest) = run(&spoil).map_err(|stop| stop.during(format_args!("{value:e}")))?;
        identical(&format!("the other rays beside {value:e}"), &others, &expected)?;
        if value.is_finite() {
            resampling?
        } else {
            refused(resampling, "Samples::resample")?
        }
        if value.is_nan() {
            refused(earliest, "Samples::weights")?;
        }
    }
    Ok(())
}

fn left_out(device: &Device) -> Outcome {
    let (grid, steps) = (OccupancyGrid::full(device, Cells::new(16, 1)?)?, Steps::new(0.1));
    let fresh = || rays(device, &[[-1.0, 0.3, 0.5, 1.0, 0.0, 0.0], [-1.0, 0.7, 0.5, 1.0, 0.0, 0.0]]);
    // The second ray passes through fog of this thickness.
    fn fog(sample: Sample<'_>, thickness: f32) -> Vec<Real<'_>> {
        let is_spoilt = sample.position[1].gt(0.5) & sample.position[0].gt(0.5);
        vec![is_spoilt.select_int(thickness.to_bits(), 0.1f32.to_bits()).as_real_bits(), sample.distance]
    }
    let checked = |room, thickness, visible_room| -> Outcome<_> {
        let samples = fresh()?.march(&grid, steps, room)?;
        let blend = samples.composite(&samples.map("fog", &[], |sample, _| fog(sample, thickness))?, 0.0)?;
        blend.backward_visible(blend.sums(), visible_room)?;
        Ok(samples.rays().check())
    };
    checked(20, 0.1, 20)??;
    refused(checked(19, 0.1, 20)?, "Rays::march")?;
    refused(checked(20, f32::NAN, 20)?, "Samples::composite")?;
    refused(checked(20, 0.1, 19)?, "Blend::backward_visible")?;
    fresh()?.in_cells(&grid, 1, 32)?.rays().check()?;
    refused(fresh()?.in_cells(&grid, 1, 31)?.rays().check(), "Rays::in_cells")?;

    let (sound, spoilt) = (fresh()?, fresh()?);
    let expected = sound.render("fog", &grid, steps, 0.0, |sample| fog(sample, 0.0))?.to_vec()?;
    let sums = spoilt.render("fog", &grid, steps, 0.0, |sample| fog(sample, f32::NAN))?.to_vec()?;
    identical("the sums", &sums, &expected)?;
    sound.check()?;
    refused(spoilt.check(), "Rays::render")
}

fn flat(device: &Device) -> Outcome {
    let grid = OccupancyGrid::full(device, Cells::new(16, 1)?)?;
    let counters = [0u8, 1].map(|turn| -> Outcome<_> {
        let (more, shift) = (usize::from(turn), f32::from(turn) / 10.0);
        let rays = rays(device, &random_rows(&mut Rng::new(7), 5 + more))?.jittered(turn.into())?;
        let even = rays.within([shift; 3], [1.0; 3])?.stratified(9 + more, Spacing::ReciprocalBeyond(1.0 + shift))?;
        results(device, &even)?;
        rays.march(&grid, Steps::new(0.1 + shift), 99 + more)?;
        rays.in_cells(&grid, 1 + more, 99)?;
        Ok(device.counters().compilations)
    });
    let [first, second] = counters;
    equal("the compilations", &[second?], &[first?])
}

fn refusals(device: &Device) -> Outcome {
    let Batch { samples, .. } = Batch::new(device)?;
    let (rays, cells) = (samples.rays(), Cells::new(16, 1)?);
    let (grid, column) = (OccupancyGrid::full(device, cells)?, Array::zeros(device, samples.capacity(), 1)?);
    let short = Array::zeros(device, 3, 1)?;
    refused(Rays::new(device, &short), "6 or 8 columns, not 1")?;
    refused(Rays::new(&hashfield_cpu::open(), rays.array()), "another device")?;
    refused(rays.within([0.0; 3], [f32::NAN; 3]), "must be finite")?;
    refused(rays.between(f32::NAN, 1.0), "must be numbers")?;
    refused(rays.stratified(0, Spacing::Even), "1 to 8192")?;
    refused(rays.stratified(4, Spacing::ReciprocalBeyond(-1.0)), "changes at -1")?;
    refused(rays.march(&grid, Steps::new(0.1), 0), "the room is 0")?;
    for length in [0.0, -1.0, f32::NAN, 1e-9] {
        refused(rays.march(&grid, Steps::new(length), 9), "needs a positive step")?;
    }
    refused(rays.in_cells(&grid, usize::MAX, 9), "1 to 256")?;
    refused(
        rays.with_intervals(&[[[1.0, 2.0], [1.5, 3.0]]; LENGTHS.len()]),
        "ray 0 must be finite, follow one another",
    )?;
    refused(samples.sum(&short), "are 3 × 1, but must be 57 × 1")?;
    refused(samples.spread(&short), "must be 7 × 1")?;
    refused(samples.resample(&samples.positions()?, 4), "must be 57 × 1")?;
    refused(samples.composite(&column, 2.0), "the cutoff is 2")?;
    refused(samples.map("two words", &[], |sample, _| vec![sample.length]), "is an identifier")?;
    refused(samples.map("nothing", &[], |_, _| Vec::new()), "at least one column")?;
    refused(samples.proposal_loss(&column, &Batch::new(device)?.samples, &column), "different rays")?;
    refused(samples.sphere_trace(Tracing::new(1).factor(0.0), |points| Ok(points.clone())), "the factor is 0")?;
    refused(Cells::new(20, 1), "not 1 of 20")?;
    refused(OccupancyGrid::new(device, cells, &[0]), "1 words of bits")?;
    refused(Survey::new(&grid)?.update(Round::new(0, 1.0), |_| Ok(short.clone())), "must be 4096 × 1")
}
