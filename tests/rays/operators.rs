//! What is computed along rays, and its gradients.

use hashfield::rays::{Depth, Opacity, Prefix, Sample, Spacing, contract};
use hashfield::{Array, Device, Real};

use crate::batch::{Batch, LENGTHS, agrees, differences, widen};
use crate::support::{Outcome, Suite, ensure, equal};

const RAYS: usize = LENGTHS.len();

pub fn add(suite: &mut Suite) {
    let mut add = |name: &str, body: fn(Batch) -> Outcome| {
        suite.on_every_device(&format!("operators/{name}"), move |device: &Device| body(Batch::new(device)?));
    };
    add("sums_and_products", sums_and_products);
    add("accumulation", accumulation);
    add("weights", weights);
    add("composite", composite);
    add("distortion", distortion);
    add("proposal_loss", proposal_loss);
    add("ray_gradients", ray_gradients);
    add("contraction", contraction);
}

/// Some values are exactly zero.
fn sums_and_products(mut batch: Batch) -> Outcome {
    let ((values, x), (d, upstream)) =
        (batch.random(batch.len(), 2, [0.0, 1.5], true)?, batch.upstream(batch.len(), 2)?);
    let samples = &batch.samples;
    for (prefix, own) in [(Prefix::Exclusive, 0), (Prefix::Inclusive, 1)] {
        let so_far = |i: usize| batch.span(i).start..i + own;
        let sum = |x: &[f64]| batch.per_sample(2, |i, c| so_far(i).map(|j| x[2 * j + c]).sum());
        let product = |x: &[f64]| batch.per_sample(2, |i, c| so_far(i).map(|j| x[2 * j + c]).product());
        agrees("sums", &samples.cumulative_sum(&values, prefix)?, &sum(&x))?;
        agrees("their gradient", &samples.cumulative_sum_backward(&d, prefix)?, &differences(&x, &upstream, sum))?;
        agrees("products", &samples.cumulative_product(&values, prefix)?, &product(&x))?;
        let gradient = samples.cumulative_product_backward(&values, &d, prefix)?;
        agrees("the products' gradient", &gradient, &differences(&x, &upstream, product))?;
    }
    Ok(())
}

/// With more channels than compositing takes.
fn accumulation(mut batch: Batch) -> Outcome {
    const CHANNELS: usize = 67;
    let ((weights, w), (values, v)) = (batch.upstream(batch.len(), 1)?, batch.upstream(batch.len(), CHANNELS)?);
    let (d_sums, d) = batch.upstream(RAYS, CHANNELS)?;
    let sums = |w: &[f64]| batch.per_ray(CHANNELS, |i, c| w[i] * v[CHANNELS * i + c]);
    agrees("sums", &batch.samples.accumulate(&weights, &values)?, &sums(&w))?;
    let [d_weights, d_values] = batch.samples.accumulate_backward(&weights, &values, &d_sums)?;
    agrees("the weights' gradient", &d_weights, &differences(&w, &d, sums))?;
    let expected = batch.per_sample(CHANNELS, |i, c| w[i] * d[CHANNELS * batch.listing.rays[i] + c]);
    agrees("the values' gradient", &d_values, &expected)?;

    let rays = widen(&batch.samples.rays().array().to_vec()?);
    agrees("distances", &batch.samples.depths(Depth::Distance)?, &batch.per_sample(1, |i, _| batch.middle(i)))?;
    let z = batch.per_sample(1, |i, _| -rays[8 * batch.listing.rays[i] + 4] * batch.middle(i));
    agrees("depths", &batch.samples.depths(Depth::Z([0.0, -1.0, 0.0]))?, &z)
}

/// Some samples are exactly clear, and with alphas some are exactly opaque.
fn weights(mut batch: Batch) -> Outcome {
    for (opacity, most) in [(Opacity::Alpha, 1.0), (Opacity::Density, 9.0), (Opacity::Thickness, 0.05)] {
        let (values, x) = batch.random(batch.len(), 1, [0.0, most], true)?;
        let (d, upstream) = batch.upstream(batch.len(), 2)?;
        let alpha = |x: &[f64], i: usize| match opacity {
            Opacity::Alpha => x[i],
            Opacity::Density => 1.0 - (-x[i] * batch.length(i)).exp(),
            _ => 1.0 - (-x[i]).exp(),
        };
        let light = |x: &[f64]| batch.light(|i| alpha(x, i));
        let (weights, expected) = (batch.samples.weights(&values, opacity)?, light(&x));
        agrees("weights", weights.array(), &batch.per_sample(1, |i, _| expected[2 * i]))?;
        agrees("transmittances", weights.transmittance(), &batch.per_sample(1, |i, _| expected[2 * i + 1]))?;
        agrees(&format!("the gradient of {opacity:?}"), &weights.backward(&d)?, &differences(&x, &upstream, light))?;

        let shown: Vec<_> = (0..batch.len()).filter(|&i| expected[2 * i + 1] >= 0.6 && alpha(&x, i) >= 0.01).collect();
        ensure((5..batch.len() - 5).contains(&shown.len()), || format!("{} samples are visible", shown.len()))?;
        let visible = weights.visible(0.6, 0.01)?.list()?;
        equal("their rays", &visible.rays, &shown.iter().map(|&i| batch.listing.rays[i]).collect::<Vec<_>>())?;
        equal(
            "their ends",
            &visible.intervals,
            &shown.iter().map(|&i| batch.listing.intervals[i]).collect::<Vec<_>>(),
        )?;
    }
    Ok(())
}

/// From a density and a colour, through a map, to the sums and back.
fn composite(mut batch: Batch) -> Outcome {
    const CUTOFF: f64 = 0.2;
    let ((field, x), (d_sums, d)) = (batch.random(batch.len(), 2, [0.1, 4.0], false)?, batch.upstream(RAYS, 2)?);
    let light = |x: &[f64]| batch.light(|i| 1.0 - (-x[2 * i] * batch.length(i)).exp());
    let sums = |x: &[f64]| {
        let light = light(x);
        let weight = |i: usize| if light[2 * i + 1] >= CUTOFF { light[2 * i] } else { 0.0 };
        batch.per_ray(2, |i, column| weight(i) * [1.0, x[2 * i + 1].sin()][column])
    };
    fn shade<'t>(sample: Sample<'t>, row: &[Real<'t>]) -> Vec<Real<'t>> {
        vec![row[0] * sample.length, row[1].sin()]
    }
    // The values are a view of some columns.
    let wide =
        batch.samples.map("shade", &[&field], |sample, row| [vec![sample.distance], shade(sample, row)].concat())?;
    let blend = batch.samples.composite(&wide.slice_columns(1..3)?, CUTOFF as f32)?;
    agrees("plain sums", &batch.samples.sum(&field.slice_columns(1..2)?)?, &batch.per_ray(1, |i, _| x[2 * i + 1]))?;
    agrees("sums", blend.sums(), &sums(&x))?;
    let d_values = blend.backward(&d_sums)?;
    agrees(
        "the gradient",
        &batch.samples.map_backward("shade", &[&field], &d_values, shade)?,
        &differences(&x, &d, sums),
    )?;

    let shown: Vec<_> = (0..batch.len()).filter(|&i| light(&x)[2 * i + 1] >= CUTOFF).collect();
    ensure(shown.len() < batch.len(), || "the cutoff hides nothing".into())?;
    let (visible, _) = blend.backward_visible(&d_sums, shown.len())?;
    agrees(
        "the visible",
        &visible.depths(Depth::Distance)?,
        &shown.iter().map(|&i| batch.middle(i)).collect::<Vec<_>>(),
    )
}

fn distortion(mut batch: Batch) -> Outcome {
    let (weights, w) = batch.random(batch.len(), 1, [0.0, 0.1], true)?;
    for (spacing, reach) in [(Spacing::Even, f64::MAX), (Spacing::ReciprocalBeyond(0.75), 0.75)] {
        let measure = |t: f64| if t <= reach { t } else { 2.0 * reach - reach * reach / t };
        let ends = |i: usize| batch.listing.intervals[i].map(|t| measure(t.into()));
        let middle = |i| (ends(i)[0] + ends(i)[1]) / 2.0;
        let losses = |w: &[f64]| {
            let pairs = |i: usize| batch.span(i).map(|j| w[i] * w[j] * (middle(i) - middle(j)).abs()).sum::<f64>();
            batch.per_ray(1, |i, _| pairs(i) + w[i] * w[i] * (ends(i)[1] - ends(i)[0]) / 3.0)
        };
        let penalty = batch.samples.distortion(&weights, spacing)?;
        agrees("losses", &penalty.losses()?, &losses(&w))?;
        agrees("the gradient", penalty.gradient(), &differences(&w, &[1.0; RAYS], losses))?;
    }
    Ok(())
}

fn proposal_loss(mut batch: Batch) -> Outcome {
    let mut later = Batch::on(batch.device, batch.samples.rays(), &[8, 3, 0, 2, 33, 0, 20], 3)?;
    let (weights, w) = batch.random(batch.len(), 1, [0.0, 0.1], true)?;
    let (later_weights, target) = later.random(later.len(), 1, [0.05, 0.2], false)?;
    let losses = |w: &[f64]| {
        later.per_ray(1, |i, _| {
            let [start, end] = later.listing.intervals[i];
            let overlaps = |&j: &usize| batch.listing.intervals[j][0] < end && start < batch.listing.intervals[j][1];
            let bound: f64 = batch.listing.spans[later.listing.rays[i]].clone().filter(overlaps).map(|j| w[j]).sum();
            (target[i] - bound).max(0.0).powi(2) / (target[i] + 1e-7)
        })
    };
    let penalty = batch.samples.proposal_loss(&weights, &later.samples, &later_weights)?;
    agrees("losses", &penalty.losses()?, &losses(&w))?;
    agrees("the gradient", penalty.gradient(), &differences(&w, &[1.0; RAYS], losses))
}

fn ray_gradients(mut batch: Batch) -> Outcome {
    let rays: Vec<_> = batch.samples.rays().array().to_vec()?.chunks(8).flat_map(|ray| widen(&ray[..6])).collect();
    for columns in [3, 6] {
        let (d, upstream) = batch.upstream(batch.len(), columns)?;
        let inputs = |rays: &[f64]| {
            batch.per_sample(columns, |i, column| {
                let ray = &rays[6 * batch.listing.rays[i]..];
                ray[column] + if column < 3 { batch.middle(i) * ray[3 + column] } else { 0.0 }
            })
        };
        if columns == 3 {
            agrees("positions", &batch.samples.positions()?, &inputs(&rays))?;
        }
        agrees("the gradient", &batch.samples.ray_gradients(&d)?, &differences(&rays, &upstream, inputs))?;
    }
    Ok(())
}

fn contraction(mut batch: Batch) -> Outcome {
    let mut points = batch.rng.uniforms(3 * batch.len(), -0.5, 1.5);
    points[..6].copy_from_slice(&[0.5, 0.5, 0.5, 0.6, -1e9, 3.0]);
    let (d, upstream) = batch.upstream(batch.len(), 3)?;
    let contracted = |x: &[f64]| {
        batch.per_sample(3, |i, axis| {
            let centred = [0, 1, 2].map(|axis| 2.0 * x[3 * i + axis] - 1.0);
            let norm = centred.iter().fold(0.0, |most, x| x.abs().max(most));
            0.5 + 0.25 * if norm <= 1.0 { centred[axis] } else { (2.0 - 1.0 / norm) * centred[axis] / norm }
        })
    };
    let (samples, array, x) = (&batch.samples, Array::new(batch.device, 3, &points)?, widen(&points));
    agrees(
        "points",
        &samples.map("contract", &[&array], |_, p| contract([p[0], p[1], p[2]]).into())?,
        &contracted(&x),
    )?;
    let gradient = samples.map_backward("contract", &[&array], &d, |_, p| contract([p[0], p[1], p[2]]).into())?;
    agrees("the gradient", &gradient, &differences(&x, &upstream, contracted))
}
