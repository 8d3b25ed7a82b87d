//! Numbers of rows, which only the device may know.

use super::{Array, Element, Queue};
use crate::op::Count;
use crate::{Device, Readback, Result, View, invalid};

/// A `u32` on a device that says how many rows of a [counted](super::Array::counted) array are live. Clones share it.
///
/// It is read when the work runs, so a kernel can set it, and a batch can change its size with nothing prepared anew.
///
/// ```
/// # use hashfield::{Array, Backend, Field, FieldSpec, RowCount, spec::Encoding};
/// # let device = Backend::Cpu.open()?;
/// let double = Field::new(&device, &FieldSpec::new(1, Encoding::Identity { scale: 2.0, offset: 0.0 }))?;
/// let inputs = Array::new(&device, 1, &[1.0, 2.0, 3.0])?.counted(&RowCount::new(&device, 2)?);
/// assert_eq!(double.infer(&inputs)?.to_vec()?, [2.0, 4.0, 0.0]);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct RowCount {
    device: Device,
    word: View,
}

impl RowCount {
    /// A count that starts as `rows`.
    pub fn new(device: &Device, rows: u32) -> Result<Self> {
        Self::from_view(device, &device.upload("a count", &[rows])?, 0)
    }

    /// Sets it for the work that is queued from now on.
    pub fn write(&self, rows: u32) -> Result<()> {
        self.device.write(&self.word, &[rows])
    }

    /// Queues a download.
    pub fn read(&self) -> Result<Readback<u32>> {
        self.device.read_with(&self.word, |words| Ok(words[0]))
    }

    /// The word in `column` of the first row of `array`, for a kernel to set.
    ///
    /// # Errors
    /// Unless the array has that, and holds integers.
    pub fn at(array: &Array, column: u32) -> Result<Self> {
        if array.element() != Element::U32 || column as usize >= array.columns() {
            return invalid(format!("{array:?} has no integer in column {column}"));
        }
        Self::from_view(array.device(), array.view(), 4 * u64::from(array.layout().first + column))
    }

    /// The word at byte `offset` of `view`, for [backends that borrow memory](Device::borrow).
    ///
    /// # Errors
    /// If `offset` is not a multiple of 4 within the view.
    pub fn from_view(device: &Device, view: &View, offset: u64) -> Result<Self> {
        match word_at(offset)? {
            word if word < view.words().into() => Ok(Self { device: device.clone(), word: view.slice(word as u32, 1) }),
            _ => invalid(format!("a count at byte {offset} does not fit in {} bytes", 4 * u64::from(view.words()))),
        }
    }
}

/// The word that starts at byte `offset`.
pub(super) fn word_at(offset: u64) -> Result<u64> {
    match offset.is_multiple_of(4) {
        true => Ok(offset / 4),
        false => invalid(format!("an offset is a multiple of 4 bytes, which {offset} is not")),
    }
}

/// The rows that a kernel runs on: so many, or the live ones of an [`Array`].
#[derive(Clone, Debug)]
pub struct Rows {
    capacity: usize,
    live: Option<Live>,
    input: Option<u64>,
}

impl Rows {
    /// As many as `count` says when the kernel runs, up to `capacity`. That kernel does not write the count's array.
    pub fn counted(capacity: usize, count: &RowCount) -> Self {
        Self { live: Some(Live::new(count)), ..capacity.into() }
    }

    pub(crate) fn count(&self, queue: &Queue) -> Result<Count> {
        let Ok(capacity) = i32::try_from(self.capacity) else {
            return invalid(format!("{} rows are not below 2^31", self.capacity));
        };
        let word = |live: &Live| if live.needs_copy() { live.copied(queue) } else { Ok(live.word.clone()) };
        Ok(Count { capacity: capacity as u32, live: self.live.as_ref().map(word).transpose()?, input: self.input })
    }
}

impl From<usize> for Rows {
    fn from(rows: usize) -> Self {
        Self { capacity: rows, live: None, input: None }
    }
}

impl From<&Array> for Rows {
    fn from(array: &Array) -> Self {
        Self { capacity: array.rows(), live: array.live.clone(), input: array.input }
    }
}

/// Which rows of an array are live.
#[derive(Clone, Debug)]
pub(super) struct Live {
    pub word: View,
    pub form: Counting,
}

/// What a program must do to get at a count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Counting {
    /// How many of the counted rows come before the array.
    skipped: u32,
    /// The application's buffer may be one that an op writes, or one that a backend cannot bind as a count.
    is_borrowed: bool,
}

impl Live {
    pub fn new(count: &RowCount) -> Self {
        Self::of(&count.word)
    }

    pub fn of(word: &View) -> Self {
        Self { word: word.clone(), form: Counting { skipped: 0, is_borrowed: word.is_borrowed() } }
    }

    /// For the rows from `first` on.
    pub fn after(&self, first: u32) -> Self {
        Self { word: self.word.clone(), form: Counting { skipped: self.form.skipped + first, ..self.form } }
    }

    fn needs_copy(&self) -> bool {
        self.form.skipped > 0 || self.form.is_borrowed
    }

    /// A word of its own that says how many rows are live at this point of `queue`.
    pub fn copied(&self, queue: &Queue) -> Result<View> {
        let kernel = queue.kernel();
        let (count, skipped) = (kernel.first("count", &self.word).int(0), kernel.numbers(&[self.form.skipped])?.int(0));
        kernel.write_ints("count_rows", Count::fixed(1), &[count.max(skipped) - skipped])
    }
}
