//! Values on a regular grid in space.

use std::fmt;

use hashfield_core::{Error, Result};

const MAX_CHANNELS: usize = 64;
const MAX_VALUES: u64 = 1 << 31;

/// A box of voxels with 1 to 64 values each. x varies fastest, then y, then z. NaN stands for a value that is missing.
#[derive(Clone, PartialEq)]
pub struct Volume {
    size: [u32; 3],
    channels: usize,
    bounds: [[f32; 3]; 2],
    values: Vec<f32>,
    /// The same values, unless `f32` holds them all exactly.
    doubles: Option<Vec<f64>>,
}

impl Volume {
    /// A volume of x × y × z × `channels` values that fills the unit cube.
    ///
    /// # Errors
    /// If a side is 0, `channels` is not 1 to 64, there would be more than 2³¹ values, or `values` has another length.
    pub fn new(size: [u32; 3], channels: usize, values: Vec<f32>) -> Result<Self> {
        let ([x, y, z], count) = (size, Self::count(size, channels)?);
        if values.len() != count {
            return Err(Error::invalid(format!(
                "a volume of {x}×{y}×{z}×{channels} needs {count} values, but has {}",
                values.len()
            )));
        }
        Ok(Self { size, channels, bounds: [[0.0; 3], [1.0; 3]], values, doubles: None })
    }

    /// As [`new`](Self::new), for values that `f32` may be too coarse for, such as small changes about a large offset.
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn from_f64(size: [u32; 3], channels: usize, values: Vec<f64>) -> Result<Self> {
        let volume = Self::new(size, channels, values.iter().map(|&value| value as f32).collect())?;
        let is_rounded = volume.values.iter().zip(&values).any(|(&a, &b)| f64::from(a) != b && !b.is_nan());
        Ok(Self { doubles: is_rounded.then_some(values), ..volume })
    }

    /// Sets the [`bounds`](Self::bounds).
    ///
    /// # Errors
    /// If one is not finite.
    pub fn with_bounds(self, bounds: [[f32; 3]; 2]) -> Result<Self> {
        if !bounds.as_flattened().iter().all(|bound| bound.is_finite()) {
            return Err(Error::invalid(format!("the bounds are {bounds:?}, and must be finite")));
        }
        Ok(Self { bounds, ..self })
    }

    /// The number of voxels along x, y and z.
    pub fn size(&self) -> [u32; 3] {
        self.size
    }

    /// The number of values per voxel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// The lowest and the highest corner of the box. A `.vol` file stores them. The voxels of a NRRD, NIfTI or TIFF file
    /// fill a box from the origin with their spacing, along the file's own axes.
    pub fn bounds(&self) -> [[f32; 3]; 2] {
        self.bounds
    }

    /// All values, with a voxel's channels side by side.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// The values with all their digits, if [`values`](Self::values) has had to round them.
    pub fn values_f64(&self) -> Option<&[f64]> {
        self.doubles.as_deref()
    }

    /// The number of values in a volume of this shape, if there can be one.
    pub(crate) fn count(size @ [x, y, z]: [u32; 3], channels: usize) -> Result<usize> {
        let count = size.iter().try_fold(channels as u64, |count, &side| count.checked_mul(side.into()));
        match count {
            Some(count @ 1..=MAX_VALUES) if channels <= MAX_CHANNELS => Ok(count as usize),
            _ => Err(Error::invalid(format!(
                "the volume is {x}×{y}×{z} with {channels} channels, but needs at least one voxel, \
                 1 to {MAX_CHANNELS} channels, and at most {MAX_VALUES} values in all"
            ))),
        }
    }
}

/// Whether rounding `values` to `f32` would lose more than a ten-thousandth of their span.
pub(crate) fn needs_f64(values: impl Iterator<Item = f64>) -> bool {
    let (mut least, mut greatest, mut error) = (f64::INFINITY, f64::NEG_INFINITY, 0.0f64);
    for value in values.filter(|value| value.is_finite()) {
        (least, greatest) = (least.min(value), greatest.max(value));
        error = error.max((f64::from(value as f32) - value).abs());
    }
    least < greatest && error > 1e-4 * (greatest - least)
}

impl fmt::Debug for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, channels, bounds, .. } = self;
        f.debug_struct("Volume")
            .field("size", size)
            .field("channels", channels)
            .field("bounds", bounds)
            .finish_non_exhaustive()
    }
}
