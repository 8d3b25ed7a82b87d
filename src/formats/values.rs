//! What pose files write as JSON values.

pub(super) use hashfield_core::config::{Section, excerpt, number};
use serde_json::Value;

/// A failure that names its key, but not yet its file.
pub(super) type Parsed<T> = Result<T, String>;

/// An array of exactly `N` finite numbers.
pub(super) fn numbers<const N: usize>(value: &Value) -> Option<[f64; N]> {
    value.as_array()?.iter().map(number).collect::<Option<Vec<_>>>()?.try_into().ok()
}

/// The finite numbers of a matrix, given as rows of one length or as one list.
pub(super) fn matrix(value: &Value) -> Option<Vec<f64>> {
    let list = |value: &Value| value.as_array()?.iter().map(number).collect::<Option<Vec<_>>>();
    list(value).or_else(|| {
        let rows: Vec<_> = value.as_array()?.iter().map(list).collect::<Option<_>>()?;
        rows.iter().all(|row| row.len() == rows[0].len() && row.len() >= rows.len()).then(|| rows.concat())
    })
}

/// A whole number from 1 to `most`, which may be written as `800.0`.
pub(super) fn count(value: &Value, most: u32) -> Option<u32> {
    number(value).filter(|n| n.fract() == 0.0 && (1.0..=f64::from(most)).contains(n)).map(|n| n as u32)
}
