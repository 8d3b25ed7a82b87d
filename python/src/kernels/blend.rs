//! From weighted samples to pixels. A ray's `sums` are those of its samples' `terms`: the colour, the opacity and the depth.

use hashfield_core::kernel::{Real, Tape};
use pyo3::prelude::*;

use super::{Kernel, Tensors, reals};
use crate::error::Result;

/// A sample's terms, from its colour's channels, its weight and the distance to its middle.
fn terms<'t>(sample: &[Real<'t>]) -> Vec<Real<'t>> {
    let (color, &[weight, middle]) = sample.split_last_chunk().expect("a sample has a weight and a middle");
    color.iter().map(|&channel| weight * channel).chain([weight, weight * middle]).collect()
}

fn sample<'t>(tape: &'t Tape, channels: u32, middle: Real<'t>) -> Vec<Real<'t>> {
    [reals(tape.this("colors", channels), channels), vec![tape.scalar("weights"), middle]].concat()
}

/// For each sample: `colors`, `weights`, `starts`, `ends` → `terms`, `middles`.
#[pyfunction]
pub fn blend_terms(channels: u32) -> Result<Kernel> {
    Kernel::trace("blend_terms", |tape| {
        let middle = (tape.scalar("starts") + tape.scalar("ends")) * 0.5;
        tape.this("terms", channels + 2).set_reals(0, &terms(&sample(tape, channels, middle)));
        tape.this("middles", 1).set_real(0, middle);
    })
}

/// For each sample: `colors`, `weights`, `middles`, and `d_sums` at `indices` → `d_colors`, `d_weights`, and `d_middles` if asked.
#[pyfunction]
pub fn blend_backward(channels: u32, to_middles: bool) -> Result<Kernel> {
    Kernel::trace("blend_backward", |tape| {
        let sample = sample(tape, channels, tape.scalar("middles"));
        let d_sums = reals(tape.at("d_sums", channels + 2, tape.this("indices", 2).int(0)), channels + 2);
        let gradient = tape.gradient(&terms(&sample).into_iter().zip(d_sums).collect::<Vec<_>>(), &sample);
        let (d_color, &[d_weight, d_middle]) = gradient.split_last_chunk().expect("it is as long as the sample");
        tape.this("d_colors", channels).set_reals(0, d_color);
        tape.this("d_weights", 1).set_real(0, d_weight);
        if to_middles {
            tape.this("d_middles", 1).set_real(0, d_middle);
        }
    })
}

/// A ray's colour, opacity and depth. The background has a row for each ray, or one for all.
fn pixel<'t>(tape: &'t Tape, sums: &[Real<'t>], has_background: bool, mean_depth: bool) -> [Vec<Real<'t>>; 3] {
    let (color, &[opacity, depth]) = sums.split_last_chunk().expect("sums have an opacity and a depth");
    let behind = |channel| tape.at("background", color.len() as u32, tape.row_number()).real(channel) * (1.0 - opacity);
    let color = color.iter().zip(0..).map(|(&sum, channel)| if has_background { sum + behind(channel) } else { sum });
    [color.collect(), vec![opacity], vec![if mean_depth { depth / opacity.max(f32::EPSILON) } else { depth }]]
}

/// For each ray: `sums`, `background` → `colors`, `opacities`, `depths`.
#[pyfunction]
pub fn pixels(channels: u32, has_background: bool, mean_depth: bool) -> Result<Kernel> {
    Kernel::trace("pixels", |tape| {
        let parts = pixel(tape, &reals(tape.this("sums", channels + 2), channels + 2), has_background, mean_depth);
        for (name, part) in ["colors", "opacities", "depths"].into_iter().zip(parts) {
            tape.this(name, part.len() as u32).set_reals(0, &part);
        }
    })
}

/// For each ray: `sums`, `background`, and those `given` of `d_colors`, `d_opacities` and `d_depths` → `d_sums`.
#[pyfunction]
pub fn pixels_backward(channels: u32, has_background: bool, mean_depth: bool, given: [bool; 3]) -> Result<Kernel> {
    Kernel::trace("pixels_backward", |tape| {
        let sums = reals(tape.this("sums", channels + 2), channels + 2);
        let parts =
            ["d_colors", "d_opacities", "d_depths"].into_iter().zip(pixel(tape, &sums, has_background, mean_depth));
        let seeds = parts.zip(given).filter(|&(_, given)| given).flat_map(|((name, part), _)| {
            let columns = part.len() as u32;
            part.into_iter().zip(reals(tape.this(name, columns), columns))
        });
        tape.this("d_sums", channels + 2).set_reals(0, &tape.gradient(&seeds.collect::<Vec<_>>(), &sums));
    })
}
