//! Rows of f32 on a device.

use std::sync::Arc;

use super::invalid;
use crate::{Device, Readback, Result, View};

/// A row-major matrix of f32 on a device, one row per sample.
///
/// It behaves as a value: a clone costs nothing, and writing to one does not change the other.
#[derive(Clone)]
pub struct Array {
    device: Device,
    /// Shared between clones until one is written.
    pub(super) view: Arc<View>,
    rows: u32,
    columns: usize,
}

impl Array {
    /// Uploads `values`, which are rows of `columns` values each.
    pub fn new(device: &Device, columns: usize, values: &[f32]) -> Result<Self> {
        if columns == 0 || !values.len().is_multiple_of(columns) {
            return invalid(format!("{} values do not make rows of {columns}", values.len()));
        }
        let mut array = Self::zeros(device, values.len() / columns, columns)?;
        array.write(values)?;
        Ok(array)
    }

    /// Uploads `rows`.
    pub fn from_rows<const COLUMNS: usize>(device: &Device, rows: &[[f32; COLUMNS]]) -> Result<Self> {
        Self::new(device, COLUMNS, rows.as_flattened())
    }

    /// An array of zeros, with at least one column.
    ///
    /// # Errors
    /// If it is larger than one buffer of the device can be, or the device has no room.
    pub fn zeros(device: &Device, rows: usize, columns: usize) -> Result<Self> {
        if columns == 0 {
            return invalid("an array has at least one column".into());
        }
        let view = device.zeros("an array", (rows as u64).saturating_mul(columns as u64))?;
        Ok(Self { device: device.clone(), view: Arc::new(view), rows: rows as u32, columns })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows as usize
    }

    /// The number of values in a row.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Replaces all values. Work that is already queued sees the old ones. Refilling an array is cheaper than making
    /// a new one, because the programs that use it stay prepared.
    pub fn write(&mut self, values: &[f32]) -> Result<()> {
        if values.len() != self.view.words() as usize {
            return invalid(format!(
                "{} values were given to an array of {} × {}",
                values.len(),
                self.rows,
                self.columns
            ));
        }
        self.unshare()?;
        self.device.write(&self.view, values)
    }

    /// Downloads the values. Waits for the device.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        self.read()?.wait()
    }

    /// Queues a download of the values.
    pub fn read(&self) -> Result<Readback<Vec<f32>>> {
        self.device.read(&self.view)
    }

    /// The memory, for a task's own kernels. Clones see what those write.
    #[doc(hidden)]
    pub fn view(&self) -> &View {
        &self.view
    }

    /// Gets memory of its own, with any contents, before being overwritten.
    pub(super) fn unshare(&mut self) -> Result<()> {
        if Arc::strong_count(&self.view) > 1 {
            *self = Self::zeros(&self.device, self.rows(), self.columns)?;
        }
        Ok(())
    }

    /// Fails unless the array has this shape. `what` it holds is a plural.
    pub(super) fn expect(&self, what: &str, rows: usize, columns: usize) -> Result<()> {
        if (self.rows(), self.columns) == (rows, columns) {
            return Ok(());
        }
        invalid(format!("the {what} are {} × {}, but must be {rows} × {columns}", self.rows, self.columns))
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array({} × {})", self.rows, self.columns)
    }
}
