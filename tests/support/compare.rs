//! Comparisons of every element. A NaN never passes one.

use std::fmt::Debug;

use super::{Outcome, ensure};

/// Requires `|actual − expected| <= absolute + relative · |expected|` of each element.
pub fn close<E: Copy + Into<f64>>(what: &str, actual: &[f32], expected: &[E], absolute: f64, relative: f64) -> Outcome {
    close_by(what, actual, expected, |index| absolute + relative * expected[index].into().abs())
}

/// Requires `|actual − expected| <= tolerance(index)` of each element, and names the one that misses by most.
pub fn close_by<E: Copy + Into<f64>>(
    what: &str,
    actual: &[f32],
    expected: &[E],
    tolerance: impl Fn(usize) -> f64,
) -> Outcome {
    same_length(what, actual.len(), expected.len())?;
    let error = |index: usize| (f64::from(actual[index]) - expected[index].into()).abs();
    let passes = |index: usize| error(index) <= tolerance(index);
    let wrong: Vec<_> = (0..actual.len()).filter(|&index| !passes(index)).collect();
    let excess = |index: usize| (error(index) / tolerance(index)).abs();
    match wrong.iter().max_by(|&&a, &&b| excess(a).total_cmp(&excess(b))) {
        None => Ok(()),
        Some(&worst) => Err(format!(
            "{what}: {} of {} elements are wrong, from {} to {}; the worst, {worst}, is {:e} and should be {:e} ± {:.2e}",
            wrong.len(),
            actual.len(),
            wrong[0],
            wrong[wrong.len() - 1],
            actual[worst],
            expected[worst].into(),
            tolerance(worst)
        )
        .into()),
    }
}

/// Requires equal elements, and names the first that is not.
pub fn equal<T: PartialEq + Debug>(what: &str, actual: &[T], expected: &[T]) -> Outcome {
    same_length(what, actual.len(), expected.len())?;
    let mut wrong = (0..actual.len()).filter(|&index| actual[index] != expected[index]);
    match wrong.next() {
        None => Ok(()),
        Some(first) => Err(format!(
            "{what}: {} of {} elements are wrong; the first, {first}, is {:?} and should be {:?}",
            1 + wrong.count(),
            actual.len(),
            actual[first],
            expected[first]
        )
        .into()),
    }
}

/// Requires the same bits.
pub fn identical(what: &str, actual: &[f32], expected: &[f32]) -> Outcome {
    equal::<u32>(what, bytemuck::cast_slice(actual), bytemuck::cast_slice(expected))
}

fn same_length(what: &str, actual: usize, expected: usize) -> Outcome {
    ensure(actual == expected, || format!("{what}: {actual} elements, not {expected}"))
}
