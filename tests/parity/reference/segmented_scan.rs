//! A number carried along one ray, whose samples are pairs of a factor and a term.

/// The number before each sample and after the last, each with the error that f32 may have left in it.
pub fn segmented_scan(start: f64, samples: impl Iterator<Item = [f64; 2]>) -> Vec<[f64; 2]> {
    let mut states = vec![[start, 0.0]];
    for [factor, term] in samples {
        let [y, error] = states[states.len() - 1];
        let rounding = f64::from(f32::EPSILON) * ((factor * y).abs() + term.abs()) + f64::from(f32::MIN_POSITIVE);
        states.push([factor * y + term, factor.abs() * error + 2.0 * rounding]);
    }
    states
}
