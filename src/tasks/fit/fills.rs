//! Fill values: NaN, or a number such as −9999 that marks where there is no data, or a few wild readings.
//!
//! A field that had to reach them would have no precision left for the data, and would still miss their edges. So a model
//! stores them as they are, and its field is taught to pass smoothly under them.

use std::collections::HashMap;
use std::io::{Read, Write};

use crate::Checkpoint;
use crate::{Error, Result};
use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};
use serde::{Deserialize, Serialize};

use super::raster::Values;

/// In a checkpoint, the tensor of the deflated marks, and the metadata with the rest.
const KEY: &str = "fills";

/// The most distinct values at either end of a channel. With NaN and the infinities, a byte can tell them apart.
const MAX_OUTLIERS: usize = 120;
/// The fewest distinct values that remain. Fewer are labels, all of which matter alike.
const MIN_BULK: usize = 16;

/// The range that is left of a channel once those values are gone which lie farther from it than it is long.
pub(super) fn bulk(values: impl Iterator<Item = f64>) -> [f64; 2] {
    // The least distinct values, and those of the negated channel.
    let mut ends = [(); 2].map(|()| Vec::<f64>::new());
    for value in values.filter(|value| value.is_finite()) {
        for (end, value) in ends.iter_mut().zip([value, -value]) {
            if end.get(MAX_OUTLIERS).is_none_or(|&last| value < last) {
                let at = end.partition_point(|&other| other < value);
                if end.get(at) != Some(&value) {
                    end.insert(at, value);
                    end.truncate(MAX_OUTLIERS + 1);
                }
            }
        }
    }
    let [lows, highs] = &ends;
    let distinct = lows.len() + highs.iter().filter(|&&high| lows.last().is_some_and(|&low| -high > low)).count();
    let mut best = [f64::MIN, f64::MAX];
    for (low, high) in (0..lows.len()).flat_map(|low| (0..highs.len()).map(move |high| (low, high))) {
        let span = -highs[high] - lows[low];
        let is_cut = |end: &[f64], at: usize| at == 0 || end[at] - end[at - 1] > span;
        let is_enough = distinct >= low + high + MIN_BULK.max(low + high);
        if is_enough && is_cut(lows, low) && is_cut(highs, high) && span < best[1] - best[0] {
            best = [lows[low], -highs[high]];
        }
    }
    best
}

/// Where a signal has fill values.
#[derive(Serialize, Deserialize)]
pub(super) struct Fills {
    sides: Vec<u32>,
    /// The bits of each channel's distinct ones. JSON has no NaN.
    tables: Vec<Vec<u64>>,
    /// For each value, 0 or its place in its channel's table, counted from 1.
    #[serde(skip)]
    marks: Vec<u8>,
}

impl Fills {
    /// The `samples` outside their channel's range, if there are any. Each range is no narrower than the [`bulk`].
    pub fn outside(ranges: &[[f64; 2]], sides: &[u32], samples: &Values) -> Option<Self> {
        let (mut tables, mut marks, mut known) = (vec![Vec::new(); ranges.len()], Vec::new(), HashMap::new());
        for (index, (channel, &[least, greatest])) in (0..samples.count()).zip(ranges.iter().enumerate().cycle()) {
            let value = samples.get(index);
            if !(least..=greatest).contains(&value) {
                let bits = if value.is_nan() { f64::NAN } else { value + 0.0 }.to_bits();
                marks.resize(samples.count(), 0);
                marks[index] = *known.entry((channel, bits)).or_insert_with(|| {
                    tables[channel].push(bits);
                    tables[channel].len() as u8
                });
            }
        }
        (!marks.is_empty()).then(|| Self { sides: sides.into(), tables, marks })
    }

    pub fn sides(&self) -> &[u32] {
        &self.sides
    }

    pub fn count(&self) -> usize {
        self.marks.iter().filter(|&&mark| mark > 0).count()
    }

    /// One of them, to name in a message.
    pub fn example(&self) -> f64 {
        self.distinct().next().unwrap_or(f64::NAN)
    }

    pub fn needs_f64(&self) -> bool {
        self.distinct().any(|value| f64::from(value as f32) != value && !value.is_nan())
    }

    fn distinct(&self) -> impl Iterator<Item = f64> {
        self.tables.iter().flatten().copied().map(f64::from_bits)
    }

    /// The value with this index, if it is a fill value.
    pub fn get(&self, index: usize) -> Option<f64> {
        let place = usize::from(self.marks[index]).checked_sub(1)?;
        self.tables[index % self.tables.len()].get(place).copied().map(f64::from_bits)
    }

    /// Puts those of the cell around a `position` into a row of samples.
    pub fn restore(&self, position: &[f32], row: &mut [f64]) {
        let step =
            |cell, (&x, &side): (&f32, &u32)| cell * side as usize + ((x * side as f32) as u32).min(side - 1) as usize;
        let first = position.iter().zip(&self.sides).rfold(0, step) * row.len();
        row.iter_mut().zip(first..).for_each(|(value, index)| *value = self.get(index).unwrap_or(*value));
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let mut deflater = ZlibEncoder::new(Vec::new(), Compression::default());
        let bytes = deflater.write_all(&self.marks).and_then(|()| deflater.finish()).map_err(Error::invalid)?;
        checkpoint.insert(KEY, &[bytes.len()], &bytes);
        checkpoint.set(KEY, &(self, bytes.len()))
    }

    /// Those of a model of so many `axes` and `channels`, if it has any.
    pub fn load(checkpoint: &Checkpoint, axes: usize, channels: usize) -> Result<Option<Self>> {
        let Some((mut fills, length)) = checkpoint.get::<Option<(Self, usize)>>(KEY)? else { return Ok(None) };
        let count = fills.sides.iter().fold(channels as u64, |count, &side| count.saturating_mul(side.into()));
        let bytes = checkpoint.tensor::<u8>(KEY, &[length])?;
        let is_read = ZlibDecoder::new(&bytes[..]).take(count.min(1 << 31)).read_to_end(&mut fills.marks).is_ok();
        match is_read
            && (fills.sides.len(), fills.tables.len(), fills.marks.len() as u64) == (axes, channels, count.max(1))
        {
            true => Ok(Some(fills)),
            false => Err(checkpoint.error(format!("its {KEY} are not those of its signal"))),
        }
    }
}

/// What to put in a signal's holes: the mean of the smallest block around each that has any values.
pub(super) struct Patches {
    sides: Vec<usize>,
    channels: usize,
    /// The signal at half the size, with its own holes patched.
    means: Vec<f32>,
}

impl Patches {
    /// `value` gives NaN for a hole.
    pub fn new(sides: &[u32], channels: usize, value: &dyn Fn(usize) -> f32) -> Self {
        let halves: Vec<_> = sides.iter().map(|side| side.div_ceil(2)).collect();
        let count = |sides: &[u32]| sides.iter().map(|&side| side as usize).product::<usize>() * channels;
        let mut this = Self { sides: sides.iter().map(|&side| side as usize).collect(), channels, means: Vec::new() };
        let mut sums = vec![(0.0, 0u8); count(&halves)];
        for (index, value) in (0..count(sides)).map(|index| (index, value(index))).filter(|(_, value)| !value.is_nan())
        {
            let (sum, terms) = &mut sums[this.block(index)];
            (*sum, *terms) = (*sum + value, *terms + 1);
        }
        let means: Vec<_> = sums.into_iter().map(|(sum, terms)| sum / f32::from(terms)).collect();
        let is_last = means.len() == channels || !means.iter().any(|mean| mean.is_nan());
        let coarser = (!is_last).then(|| Self::new(&halves, channels, &|index| means[index]));
        let patch = |index| coarser.as_ref().map_or(0.0, |coarser| coarser.get(index));
        this.means =
            means.iter().enumerate().map(|(index, &mean)| if mean.is_nan() { patch(index) } else { mean }).collect();
        this
    }

    pub fn get(&self, index: usize) -> f32 {
        self.means[self.block(index)]
    }

    /// The index in `means` of the value with this one in the signal.
    fn block(&self, index: usize) -> usize {
        let (mut rest, mut block, mut stride) = (index / self.channels, index % self.channels, self.channels);
        for side in &self.sides {
            (rest, block, stride) = (rest / side, block + rest % side / 2 * stride, stride * side.div_ceil(2));
        }
        block
    }
}
