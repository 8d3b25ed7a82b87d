//! Arrays that are written between a forward pass and its backward pass.

use hashfield::rays::Opacity;
use hashfield::{Array, Device};

use crate::batch::Batch;
use crate::support::{Outcome, Suite, ensure, equal, identical};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("refilled/blend_and_weights", blend_and_weights);
    suite.on_every_device("refilled/recycled_memory", recycled_memory);
}

/// The values are a slice of a longer array. It is refilled, and the results are written through views.
fn blend_and_weights(device: &Device) -> Outcome {
    let mut batch = Batch::new(device)?;
    let (rows, rays) = (batch.len(), batch.samples.rays().len());
    let mut parent = Array::new(device, 2, &batch.rng.uniforms(4 * rows, 0.0, 0.3))?;
    let values = parent.slice_rows(0..rows)?;
    let (blend, weights) = (batch.samples.composite(&values, 0.0)?, batch.samples.weights(&values, Opacity::Alpha)?);
    let (d_sums, d_weights) = (Array::new(device, 2, &vec![1.0; 2 * rays])?, Array::new(device, 1, &vec![1.0; rows])?);
    let results = || -> Outcome<_> {
        let visible = weights.visible(0.1, 0.1)?.list()?.intervals.concat();
        Ok([blend.backward(&d_sums)?.to_vec()?, weights.backward(&d_weights)?.to_vec()?, visible])
    };
    let expected = results()?;
    ensure(expected.iter().all(|values| values.iter().any(|&x| x != 0.0)), || "all zeros prove nothing".into())?;

    parent.write(&vec![0.9; 4 * rows])?;
    blend.sums().slice_columns(1..2)?.write(&vec![7.0; rays])?;
    weights.transmittance().slice_rows(0..rows)?.write(&vec![7.0; rows])?;
    identical("the results", &results()?.concat(), &expected.concat())
}

/// A gradient is not cleared before it is written, and its memory has held other arrays.
fn recycled_memory(device: &Device) -> Outcome {
    let mut batch = Batch::new(device)?;
    let samples = batch.samples.retain(&Array::new(device, 1, &batch.rng.uniforms(batch.len(), -1.0, 1.0))?)?;
    let (rows, rays, listing) = (samples.capacity(), samples.rays().len(), samples.list()?);
    let (values, d_sums) = (Array::new(device, 2, &vec![1.0; 2 * rows])?, Array::new(device, 2, &vec![1.0; 2 * rays])?);
    drop([(); 4].map(|()| Array::new(device, 2, &vec![f32::NAN; 2 * rows]).expect("it is small")));
    // Only each ray's first sample is visible.
    let gradient = samples.composite(&values, 0.5)?.backward(&d_sums)?.to_vec()?;
    let written: Vec<_> = (0..rows).filter(|&row| gradient[2 * row..][..2] != [0.0; 2]).collect();
    let firsts: Vec<_> = listing.spans.iter().filter_map(|span| span.clone().next()).collect();
    ensure(firsts.len() < listing.rays.len() && listing.rays.len() < rows, || "no row is hidden or spare".into())?;
    equal("the rows with a gradient", &written, &firsts)
}
