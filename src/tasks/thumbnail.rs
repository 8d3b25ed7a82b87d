//! A coarse copy of the data that a model was trained on, by which resuming tells it from another subject.
//!
//! A checksum would not do: the same data comes back at another size or in another format, and must still be accepted.

use crate::Checkpoint;
use crate::{Error, Result};

/// In a checkpoint, the tensor of the cells, and the metadata with their number of channels.
const KEY: &str = "thumbnail";

/// The cells along each axis. So few hardly change when a resize cuts a few pixels off an edge.
pub(super) const SIDE: usize = 8;

/// The channels that are kept.
const MAX_CHANNELS: usize = 4;

/// Means that differ by less than this share of their channel's range are alike: rounding and JPEG do as much.
const NOISE: f64 = 0.005;

/// The tolerance for pictures and volumes. Unrelated ones differ by √2 times their standard deviation.
pub(super) const RESAMPLED: f64 = 0.25;

/// The means of a picture or a volume over a grid of [`SIDE`] cells along each axis.
#[derive(Clone, Debug)]
pub(super) struct Thumbnail {
    channels: usize,
    means: Vec<f32>,
}

impl Thumbnail {
    /// Of `values` with interleaved `channels`, on a grid of this `size`, the fastest axis first.
    pub fn new(size: &[u32], channels: usize, values: &[f32]) -> Self {
        Self::of_lines(size, channels, [values])
    }

    /// As [`new`](Self::new), for values that come in `parts` of whole lines along the first axis.
    pub fn of_lines(size: &[u32], channels: usize, parts: impl IntoIterator<Item = impl AsRef<[f32]>>) -> Self {
        let mut means: Vec<_> =
            parts.into_iter().flat_map(|part| shrink(part.as_ref(), channels, size[0] as usize)).collect();
        for (axis, &side) in (1..).zip(&size[1..]) {
            means = shrink(&means, channels * SIDE.pow(axis), side as usize);
        }
        let kept = channels.min(MAX_CHANNELS);
        Self { channels: kept, means: means.chunks(channels).flat_map(|cell| &cell[..kept]).copied().collect() }
    }

    /// Whether, in each channel, the root-mean-square difference from `other` is within `tolerance` times the standard
    /// deviation, or is noise. `spans` has the length of each channel's range.
    pub fn resembles(&self, other: &Self, tolerance: f64, spans: impl IntoIterator<Item = f64>) -> bool {
        let is_alike = |(channel, span): (usize, f64)| {
            let [own, theirs] = [self, other].map(|it| it.means[channel..].iter().step_by(it.channels));
            let (own, cells) = (own.map(|&mean| f64::from(mean)), (self.means.len() / self.channels) as f64);
            let centre = own.clone().sum::<f64>() / cells;
            let variance = own.clone().map(|mean| (mean - centre).powi(2)).sum::<f64>() / cells;
            let error = own.zip(theirs).map(|(a, &b)| (a - f64::from(b)).powi(2)).sum::<f64>() / cells;
            error <= tolerance * tolerance * variance + (NOISE * span).powi(2)
        };
        (self.channels, self.means.len()) == (other.channels, other.means.len())
            && (0..self.channels).zip(spans).all(is_alike)
    }

    /// Adds `all`, which have one shape, to a checkpoint.
    pub fn save(all: &[Self], checkpoint: &mut Checkpoint) -> Result<()> {
        let Some(first) = all.first() else { return Ok(()) };
        let shape = [all.len(), first.means.len() / first.channels, first.channels];
        checkpoint.insert(KEY, &shape, &all.iter().flat_map(|it| &it.means).copied().collect::<Vec<_>>());
        checkpoint.set(KEY, &shape)
    }

    /// Those that were [saved](Self::save). The first release saved none.
    pub fn load(checkpoint: &Checkpoint) -> Result<Vec<Self>> {
        let Some(shape @ [_, cells, channels]) = checkpoint.get::<Option<[usize; 3]>>(KEY)? else {
            return Ok(Vec::new());
        };
        let means = checkpoint.tensor::<f32>(KEY, &shape)?;
        if means.is_empty() {
            return Err(checkpoint.error(format!("{KEY}: it is empty")));
        }
        Ok(means.chunks(cells * channels).map(|means| Self { channels, means: means.into() }).collect())
    }
}

/// The error for resuming the model in `checkpoint` on other data, which `evidence` shows.
pub(super) fn another_subject(checkpoint: &Checkpoint, evidence: &str) -> Error {
    checkpoint.error(format!(
        "this model is of another subject: {evidence}. To start from its parameters all the same, ask for a warm start \
         (--warm-start)"
    ))
}

/// Resamples an axis of `side` samples, each of which is `width` values, to [`SIDE`] cells. A sample counts in a cell by
/// how much of it the cell covers.
fn shrink(values: &[f32], width: usize, side: usize) -> Vec<f32> {
    let mut means = Vec::with_capacity(values.len() / side * SIDE);
    let mut sums = vec![0.0; width];
    for line in values.chunks(width * side) {
        for cell in 0..SIDE {
            // In these units a sample is `SIDE` long, and a cell `side`.
            let (start, end) = (cell * side, (cell + 1) * side);
            sums.fill(0.0);
            for sample in start / SIDE..end.div_ceil(SIDE) {
                let covered = (end.min((sample + 1) * SIDE) - start.max(sample * SIDE)) as f64;
                for (sum, &value) in sums.iter_mut().zip(&line[sample * width..]) {
                    *sum += covered * f64::from(value);
                }
            }
            means.extend(sums.iter().map(|sum| (sum / side as f64) as f32));
        }
    }
    means
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_hold_means_by_area_at_any_size() {
        let values: Vec<_> = (0..12 * 2).flat_map(|i| [(i % 12) as f32, (i / 12) as f32]).collect();
        let Thumbnail { means, .. } = Thumbnail::new(&[12, 2], 2, &values);
        // A cell covers a sample and a half along x, and a quarter of one along y.
        assert_eq!(means[..4], [1.0 / 3.0, 0.0, 5.0 / 3.0, 0.0]);
        assert_eq!(means[2 * SIDE * SIDE - 2..], [32.0 / 3.0, 1.0]);
    }
}
