//! A number carried along one ray, whose samples are pairs of a factor and a term.

/// The number before each sample and after the last, each with the error that f32 may have left in it.
///
/// Steps may be combined in any grouping. So each rounds a product and a sum of what the number would be if nothing
/// cancelled.
pub fn fold(start: f64, samples: impl Iterator<Item = [f64; 2]>) -> Vec<[f64; 2]> {
    let (mut states, mut magnitude) = (vec![[start, 0.0]], start.abs());
    for [factor, term] in samples {
        let [y, error] = states[states.len() - 1];
        magnitude = factor.abs() * magnitude + term.abs();
        let rounding = f64::from(f32::EPSILON) * magnitude + f64::from(f32::MIN_POSITIVE);
        states.push([factor * y + term, factor.abs() * error + 2.0 * rounding]);
    }
    states
}
