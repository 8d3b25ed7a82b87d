//! Features on a hashed permutohedral lattice (Rosu and Behnke 2023). A lookup reads n + 1 vertices, where a grid's reads 2ⁿ.
//!
//! Stretched along its diagonal, the lattice is the cubic one, with each cube cut into n! simplices. The simplex around a
//! point runs from the cube's lowest corner to its highest, and takes the axes in the order of the point's fractions,
//! largest first.

use super::custom::Custom;
use super::encoding::Names;
use super::{Features, Layout, Weights};
use crate::kernel::{Int, Real};
use crate::spec::{GridHash, GridSpec, Interpolation};
use crate::{Error, Result};

const MAX_INPUTS: usize = 8;

/// tiny-cuda-nn's seven primes, and one more.
const PRIMES: [u32; MAX_INPUTS] = [
    1_958_374_283,
    2_654_435_761,
    805_459_861,
    3_674_653_429,
    2_097_192_037,
    1_434_869_437,
    2_165_219_737,
    2_246_822_519,
];

/// Added to a coordinate and taken off its integer again, so that a negative one wraps.
const BIAS: u32 = 1 << 22;

struct Level {
    table: Features,
    scale: f32,
    entries: u32,
    /// Whether the products of coordinates and `factors` are combined by XOR, or else added.
    is_hashed: bool,
    factors: [u32; MAX_INPUTS],
}

pub(super) fn lattice(layout: &mut Layout, names: &Names, spec: &GridSpec, inputs: usize) -> Result<Custom> {
    if inputs > MAX_INPUTS {
        return Err(Error::config(
            &names.key,
            format!("is given {inputs} inputs, but a lattice takes 1 to {MAX_INPUTS}"),
        ));
    }
    let mut primes = PRIMES;
    match spec.hash_function {
        GridHash::CoherentPrime => primes[0] = 1,
        GridHash::Prime => {}
        GridHash::ReversedPrime => primes.reverse(),
    }
    // Products and roots are rounded alike everywhere, so a saved model finds its levels again.
    let (stretch, mut scale, mut levels) = ((inputs as f64 + 1.0).sqrt(), f64::from(spec.base_resolution), Vec::new());
    for index in 0..spec.levels {
        let (side, most) = (((scale * stretch) as u32).saturating_add(2), 1 << spec.log2_hashmap_size);
        let dense = side.checked_pow(inputs as u32).filter(|&vertices| vertices <= most);
        let factors = dense.map_or(primes, |_| std::array::from_fn(|axis| side.wrapping_pow(axis as u32)));
        let (name, entries) = (format!("{}.table.{index}", names.part), dense.unwrap_or(most));
        let table = layout.features(&name, [entries as usize, spec.features], spec.bits)?;
        levels.push(Level { table, scale: scale as f32, entries, is_hashed: dense.is_none(), factors });
        scale *= f64::from(spec.scale());
    }
    layout.declare_levels(spec.levels);

    let steepness = levels.iter().map(|level| level.scale).fold(0.0, f32::max) * stretch as f32;
    let (skew, boundary, interpolation) = (((stretch - 1.0) / inputs as f64) as f32, spec.boundary, spec.interpolation);
    Ok(Custom::of(spec.levels * spec.features, steepness, move |weights, inputs| {
        let position = boundary.applied(inputs);
        let shift = position[1..].iter().fold(position[0], |sum, &x| sum + x) * skew;
        let skewed: Vec<_> = position.iter().map(|&x| x + shift).collect();
        let features = |(index, level): (usize, &Level)| {
            let gain = weights.level_gain(index);
            level.trace(weights, &skewed, interpolation).into_iter().map(move |feature| feature * gain)
        };
        levels.iter().enumerate().flat_map(features).collect()
    }))
}

impl Level {
    fn trace<'t>(&self, weights: &Weights<'_, 't>, skewed: &[Real<'t>], interpolation: Interpolation) -> Vec<Real<'t>> {
        let (thread, join) = (weights.thread(), |a: Int<'t>, b: Int<'t>| if self.is_hashed { a ^ b } else { a + b });
        // For each axis, the fraction and what a step along it does to the key; kept in order as they come.
        let (mut key, mut steps) = (thread.int(0), Vec::<(Real, Int)>::new());
        for (&x, &factor) in skewed.iter().zip(&self.factors) {
            let (x, corner) = (x * self.scale, (x * self.scale).floor());
            let term = ((corner + BIAS as f32).to_int() - BIAS) * factor;
            let mut step = (
                interpolation.weight(x - corner),
                if self.is_hashed { term ^ (term + factor) } else { thread.int(factor) },
            );
            for earlier in &mut steps {
                let comes_first = step.0.gt(earlier.0);
                let pick = |a: (Real<'t>, Int<'t>), b: (Real<'t>, Int<'t>)| {
                    (comes_first.select(a.0, b.0), comes_first.select_int(a.1, b.1))
                };
                (*earlier, step) = (pick(step, *earlier), pick(*earlier, step));
            }
            steps.push(step);
            key = join(key, term);
        }

        let (mut sums, mut above) = (Vec::new(), thread.real(1.0));
        for (fraction, step) in steps.into_iter().chain([(thread.real(0.0), thread.int(0))]) {
            let vertex = self.table.trace(weights, key % self.entries);
            sums.resize(vertex.len(), thread.real(0.0));
            sums.iter_mut().zip(vertex).for_each(|(sum, feature)| *sum = *sum + (above - fraction) * feature);
            (key, above) = (join(key, step), fraction);
        }
        sums
    }
}
