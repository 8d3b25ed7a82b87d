//! Tensors in fewer bits. `docs/export.md` specifies the format.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use half::f16;
use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::Stored;

/// A tensor stays as it is, for random access, unless deflating saves this share of its bytes and this many.
const LEAST_SAVING: (f64, usize) = (0.1, 256);

/// No tensor of a model has this many values.
const MAX_VALUES: usize = 1 << 31;

/// Consecutive values, such as a grid level's, each of which is `low + step · code`. The codes fill 32-bit words from their
/// lowest bit up, and a run starts a new word.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// How many values there are.
    pub count: u32,
    /// Of each code, from 1 to 16.
    pub bits: u32,
    /// The value of code 0.
    pub low: f32,
    /// What each further code adds.
    pub step: f32,
}

impl Run {
    /// The words that its codes take.
    pub fn words(&self) -> usize {
        (self.count as usize * self.bits as usize).div_ceil(32)
    }

    fn last(&self) -> u32 {
        (1 << self.bits) - 1
    }

    /// The nearest code to each of `values`.
    pub(crate) fn pack(&self, values: &[f32]) -> Vec<u32> {
        let mut words = vec![0; self.words() + 1];
        for (index, value) in values.iter().enumerate() {
            let (code, bit) = (((value - self.low) / self.step).round() as u32, index * self.bits as usize);
            let placed = u64::from(code.min(self.last())) << (bit % 32);
            words[bit / 32] |= placed as u32;
            words[bit / 32 + 1] |= (placed >> 32) as u32;
        }
        words.pop();
        words
    }

    pub(super) fn unpack(self, words: &[u32]) -> impl Iterator<Item = f32> {
        (0..self.count as usize).map(move |index| index * self.bits as usize).map(move |bit| {
            let pair = u64::from(words[bit / 32]) | u64::from(words.get(bit / 32 + 1).copied().unwrap_or(0)) << 32;
            self.low + self.step * ((pair >> (bit % 32)) as u32 & self.last()) as f32
        })
    }

    pub(super) fn is_sound(&self) -> bool {
        (1..=16).contains(&self.bits) && self.step > 0.0 && (self.low + self.step * self.last() as f32).is_finite()
    }
}

/// Each run of a tensor, with its words.
pub(crate) type Runs = Vec<(Run, Vec<u32>)>;

/// What stands for a tensor's values.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Coding {
    /// Their own bytes.
    Exact,
    /// An f16 for each f32.
    Half,
    /// A code for each f32.
    Runs(Vec<Run>),
    /// For each row, a code that says which of its values is 1. The others are 0.
    Choices,
}

impl Coding {
    /// The codes of [`Choices`](Self::Choices) in a tensor of this shape.
    pub fn indices(shape: &[usize]) -> Option<Run> {
        let &[rows, options @ (2 | 4 | 8 | 16 | 32 | 64)] = shape else { return None };
        Some(Run { count: rows.try_into().ok()?, bits: options.ilog2(), low: 0.0, step: 1.0 })
    }

    /// The codes of a tensor's `values`. Only [`Runs`](Self::Runs) and [`Choices`](Self::Choices) have any.
    pub(super) fn pack(&self, shape: &[usize], mut values: &[f32]) -> Runs {
        match self {
            Self::Exact | Self::Half => Vec::new(),
            Self::Runs(runs) => {
                let pack = |&run: &Run| (run, run.pack(values.split_off(..run.count as usize).unwrap_or_default()));
                runs.iter().map(pack).collect()
            }
            Self::Choices => Self::indices(shape).into_iter().map(|run| (run, chosen(run, values))).collect(),
        }
    }

    /// Undoes [`pack`](Self::pack), from all the runs' words, and adds the values to `bytes`.
    pub(super) fn unpack(&self, shape: &[usize], mut words: &[u32], bytes: &mut Vec<u8>) {
        match self {
            Self::Exact | Self::Half => {}
            Self::Runs(runs) => runs.iter().for_each(|run| {
                bytes.extend(run.unpack(words.split_off(..run.words()).unwrap_or_default()).flat_map(f32::to_le_bytes))
            }),
            Self::Choices => bytes.extend(
                Self::indices(shape).into_iter().flat_map(|run| one_hot(run, words)).flat_map(f32::to_le_bytes),
            ),
        }
    }
}

/// The words of a `run` that names the first largest value of each row.
pub(super) fn chosen(run: Run, logits: &[f32]) -> Vec<u32> {
    let largest = |row: &[f32]| (0..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best }) as f32;
    run.pack(&logits.chunks(1 << run.bits).map(largest).collect::<Vec<_>>())
}

pub(super) fn one_hot(run: Run, words: &[u32]) -> impl Iterator<Item = f32> {
    run.unpack(words)
        .flat_map(move |index| (0..1u8 << run.bits).map(move |option| f32::from(f32::from(option) == index)))
}

/// What a tensor of bytes in a file decodes to, and how.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Packed {
    dtype: Dtype,
    shape: Vec<usize>,
    pub coding: Coding,
    deflated: bool,
}

impl Packed {
    pub fn encode(tensor: &Stored, coding: &Coding) -> io::Result<(Self, Stored)> {
        let values = || bytemuck::pod_collect_to_vec::<u8, f32>(&tensor.bytes);
        let plain = match coding {
            Coding::Exact => tensor.bytes.clone(),
            Coding::Half => values().into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
            _ => coding
                .pack(&tensor.shape, &values())
                .into_iter()
                .flat_map(|it| it.1)
                .flat_map(u32::to_le_bytes)
                .collect(),
        };
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(&plain)?;
        let shrunk = encoder.finish()?;
        let deflated = shrunk.len() + LEAST_SAVING.1.max((LEAST_SAVING.0 * plain.len() as f64) as usize) <= plain.len();
        let bytes = if deflated { shrunk } else { plain };
        let packed = Self { dtype: tensor.dtype, shape: tensor.shape.clone(), coding: coding.clone(), deflated };
        Ok((packed, Stored { dtype: Dtype::U8, shape: vec![bytes.len()], bytes }))
    }

    /// Whether the file would be any different with the tensor itself.
    pub fn is_needed(&self) -> bool {
        self.deflated || !matches!(self.coding, Coding::Exact)
    }

    /// Nothing is allocated on the header's word: the values follow only once their bytes are there.
    pub fn decode(&self, bytes: &[u8]) -> Result<Stored, Box<dyn std::error::Error>> {
        let count = self.shape.iter().try_fold(1usize, |count, &side| count.checked_mul(side));
        let count = count.filter(|&count| count < MAX_VALUES).ok_or("its shape is too large")?;
        let indices = Coding::indices(&self.shape);
        let length = match (&self.coding, self.dtype) {
            (Coding::Choices, Dtype::F32) => 4 * indices.ok_or("its shape has no rows of options")?.words(),
            (Coding::Exact, dtype) => count * dtype.bitsize() / 8,
            (Coding::Half, Dtype::F32) => 2 * count,
            (Coding::Runs(runs), Dtype::F32)
                if runs.iter().all(Run::is_sound)
                    && runs.iter().map(|run| run.count as usize).sum::<usize>() == count =>
            {
                4 * runs.iter().map(Run::words).sum::<usize>()
            }
            _ => return Err("its coding does not suit its type and shape".into()),
        };
        let mut plain = Vec::new();
        match self.deflated {
            true => _ = DeflateDecoder::new(bytes).take(length as u64 + 1).read_to_end(&mut plain)?,
            false => plain.extend(bytes),
        }
        if plain.len() != length {
            return Err(format!("it has {} bytes, and its coding needs {length}", plain.len()).into());
        }
        let mut decoded = Vec::new();
        decoded.try_reserve_exact(count * self.dtype.bitsize() / 8)?;
        match &self.coding {
            Coding::Exact => decoded = plain,
            Coding::Half => {
                decoded
                    .extend(plain.as_chunks().0.iter().flat_map(|&it| f16::from_le_bytes(it).to_f32().to_le_bytes()));
            }
            coding => coding.unpack(&self.shape, &bytemuck::pod_collect_to_vec(&plain), &mut decoded),
        }
        Ok(Stored { dtype: self.dtype, shape: self.shape.clone(), bytes: decoded })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn codes_fill_words_from_the_lowest_bit_and_cross_into_the_next() {
        let run = Run { count: 7, bits: 5, low: -1.0, step: 0.5 };
        let words = run.pack(&[-9.0, -0.5, 0.1, 99.0, -1.0, -1.0, 14.5]);
        assert_eq!(words, [1 << 5 | 2 << 10 | 31 << 15 | 3 << 30, 7]);
        assert_eq!(run.unpack(&words).collect::<Vec<_>>(), [-1.0, -0.5, 0.0, 14.5, -1.0, -1.0, 14.5]);
    }

    #[test]
    fn a_header_that_disagrees_with_its_bytes_is_refused() {
        let decode = |shape: usize, run: Run, bytes: &[u8]| {
            let packed =
                Packed { dtype: Dtype::F32, shape: vec![shape], coding: Coding::Runs(vec![run]), deflated: false };
            packed.decode(bytes).map(|tensor| tensor.bytes.len()).ok()
        };
        let run = Run { count: 8, bits: 4, low: 0.0, step: 1.0 };
        assert_eq!(decode(8, run, &[0; 4]), Some(32));
        assert_eq!(decode(8, run, &[0; 8]), None);
        assert_eq!(decode(9, run, &[0; 4]), None);
        assert_eq!(decode(1 << 30, Run { count: 1 << 30, ..run }, &[0; 4]), None);
        assert_eq!(decode(8, Run { bits: 32, ..run }, &[0; 32]), None);
        assert_eq!(decode(8, Run { step: f32::MAX, ..run }, &[0; 4]), None);
    }
}
