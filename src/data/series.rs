//! A volume that changes with time.

use crate::{Error, Result, Volume};

/// Volumes of one shape at evenly spaced times, which fit as one field of x, y, z and time.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// All of them, one after another along z, with the bounds of each.
    pub(crate) stack: Volume,
    pub(crate) count: u32,
}

impl Series {
    /// A series with the bounds of its first volume.
    ///
    /// # Errors
    /// If there are no volumes, they differ in size or channels, or together they have more than 2³¹ values.
    pub fn new(volumes: &[Volume]) -> Result<Self> {
        let first = volumes.first().ok_or_else(|| Error::invalid("a series needs at least one volume"))?;
        let shape = |volume: &Volume| (volume.size(), volume.channels());
        if let Some(at) = volumes.iter().position(|volume| shape(volume) != shape(first)) {
            let (own, wanted) = (shape(&volumes[at]), shape(first));
            return Err(Error::invalid(format!(
                "volume {at} has the size and channels {own:?}, but the first has {wanted:?}"
            )));
        }
        let (count, [x, y, z]) = (u32::try_from(volumes.len()).unwrap_or(u32::MAX), first.size());
        let size = Self::stacked([x, y, z, count]);
        Volume::count(size, first.channels())?;
        let values = volumes.iter().flat_map(|volume| (0..volume.values().len()).map(|at| value(volume, at)));
        Ok(Self {
            stack: Volume::from_f64(size, first.channels(), values.collect())?.with_bounds(first.bounds())?,
            count,
        })
    }

    /// The number of voxels along x, y and z, and the number of volumes.
    pub fn size(&self) -> [u32; 4] {
        let [x, y, z] = self.stack.size();
        [x, y, z / self.count, self.count]
    }

    /// The number of values per voxel.
    pub fn channels(&self) -> usize {
        self.stack.channels()
    }

    /// All values, volume after volume.
    pub fn values(&self) -> &[f32] {
        self.stack.values()
    }

    /// The volumes, first to last.
    pub fn volumes(&self) -> impl Iterator<Item = Volume> {
        let ([x, y, z, count], length) = (self.size(), self.values().len() / self.count as usize);
        (0..count as usize).map(move |index| {
            let values = (index * length..(index + 1) * length).map(|at| value(&self.stack, at)).collect();
            let volume = Volume::from_f64([x, y, z], self.channels(), values);
            volume.and_then(|volume| volume.with_bounds(self.stack.bounds())).expect("a part of a volume is one")
        })
    }

    /// The size of the stack of a series of this size.
    pub(crate) fn stacked([x, y, z, count]: [u32; 4]) -> [u32; 3] {
        [x, y, z.saturating_mul(count)]
    }
}

fn value(volume: &Volume, at: usize) -> f64 {
    volume.values_f64().map_or_else(|| volume.values()[at].into(), |exact| exact[at])
}
