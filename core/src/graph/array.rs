//! Rows of values on a device.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use half::f16;

use super::count::{Live, word_at};
use super::snapshot::Family;
use super::{Columns, Element, Queue, RowCount, Rows, Snapshot};
use crate::op::Count;
use crate::{Device, Readback, Result, View, invalid};

/// A matrix on a device, one row per sample. Its values are `f32`, unless it was made with another [`Element`].
///
/// A clone costs nothing and keeps its values when the original is written. A *view* shares them:
/// [`slice_rows`](Self::slice_rows), [`slice_columns`](Self::slice_columns) and [`counted`](Self::counted) make views,
/// at no cost. Memory that has views, that a program uses or that the application owns is written in place, and
/// clones see that too.
///
/// ```
/// # use hashfield::{Array, Backend};
/// # let device = Backend::Cpu.open()?;
/// let samples = Array::from_rows(&device, &[[0.1, 0.2, 7.0], [0.3, 0.4, 8.0]])?;
/// let (positions, values) = (samples.slice_columns(0..2)?, samples.slice_columns(2..3)?);
/// assert_eq!(positions.slice_rows(1..2)?.to_vec()?, [0.3, 0.4]);
/// assert_eq!(values.to_vec()?, [7.0, 8.0]);
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone)]
pub struct Array {
    queue: Queue,
    /// Shared between clones.
    window: Arc<Window>,
    columns: Columns,
    pub(super) live: Option<Live>,
    /// The buffer of the graph's input whose rows it has.
    pub(super) input: Option<u64>,
    is_detached: bool,
}

struct Window {
    /// Whole rows, with the columns that the array leaves out.
    view: View,
    family: Arc<Family>,
}

impl Array {
    /// Uploads `values`, which are rows of `columns` values each.
    pub fn new(device: &Device, columns: usize, values: &[f32]) -> Result<Self> {
        Self::upload(device, Element::F32, columns, bytemuck::cast_slice(values))
    }

    /// Uploads `rows`.
    pub fn from_rows<const COLUMNS: usize>(device: &Device, rows: &[[f32; COLUMNS]]) -> Result<Self> {
        Self::new(device, COLUMNS, rows.as_flattened())
    }

    /// Uploads integers, or structs of 32-bit members, as rows of `columns` words of [`Element::U32`].
    pub fn from_words<T: Pod>(device: &Device, columns: usize, data: &[T]) -> Result<Self> {
        const { assert!(align_of::<T>() >= 4) };
        Self::upload(device, Element::U32, columns, bytemuck::cast_slice(data))
    }

    /// An array of zeros, with at least one column.
    ///
    /// # Errors
    /// If it is larger than one buffer of the device can be, or the device has no room.
    pub fn zeros(device: &Device, rows: usize, columns: usize) -> Result<Self> {
        Self::zeros_of(device, Element::F32, rows, columns)
    }

    /// [`zeros`](Self::zeros) of any element.
    pub fn zeros_of(device: &Device, element: Element, rows: usize, columns: usize) -> Result<Self> {
        let words = (rows as u64).saturating_mul(element.words(columns.min(u32::MAX as usize) as u32).into());
        Self::from_view(device, &device.zeros("an array", words)?, 0, element, [rows, columns])
    }

    /// The device that holds it.
    pub fn device(&self) -> &Device {
        &self.queue.device
    }

    /// The number of rows, whether or not they are all [live](Self::counted).
    pub fn rows(&self) -> usize {
        (self.view().words() / self.columns.stride) as usize
    }

    /// The number of values in a row.
    pub fn columns(&self) -> usize {
        self.columns.count as usize
    }

    /// What its values are stored as.
    pub fn element(&self) -> Element {
        self.columns.element
    }

    /// A view of some rows. If the array is [counted](Self::counted), those are live that are live in it.
    ///
    /// # Errors
    /// If the array has no such rows.
    pub fn slice_rows(&self, rows: Range<usize>) -> Result<Self> {
        if rows.start > rows.end || rows.end > self.rows() {
            return invalid(format!("an array of {} rows has no rows {rows:?}", self.rows()));
        }
        let (first, stride) = (rows.start as u32, self.columns.stride);
        let live = self.live.as_ref().map(|live| live.after(first));
        Ok(Self { live, input: None, ..self.sharing(self.view().slice(first * stride, rows.len() as u32 * stride)) })
    }

    /// A view of some columns: one member of an array of structs, say. Each new arrangement of columns is compiled for.
    ///
    /// # Errors
    /// If the range is empty, or the array has no such columns.
    pub fn slice_columns(&self, columns: Range<usize>) -> Result<Self> {
        if columns.is_empty() || columns.end > self.columns() {
            return invalid(format!("an array of {} columns has no columns {columns:?}", self.columns()));
        }
        let (first, count) = (self.columns.first + columns.start as u32, columns.len() as u32);
        Ok(self.with_layout(Columns { first, count, ..self.columns }))
    }

    /// A view in which only the first rows are live: as many as `count` says when the work runs, and at most all.
    ///
    /// Given as a field's inputs, it has the other rows skipped in every array of the call.
    pub fn counted(&self, count: &RowCount) -> Self {
        Self { live: Some(Live::new(count)), ..self.as_view() }
    }

    /// A view that no gradient passes through.
    pub fn detach(&self) -> Self {
        Self { is_detached: true, ..self.as_view() }
    }

    /// Replaces the values of all rows. Work that is already queued sees the old ones. Refilling an array is cheaper
    /// than making a new one, because the programs that use it stay prepared.
    pub fn write(&mut self, values: &[f32]) -> Result<()> {
        let (rows, columns) = (self.rows(), self.columns());
        if values.len() != rows * columns {
            return invalid(format!("{} values were given to an array of {rows} × {columns}", values.len()));
        }
        self.unshare()?;
        if self.columns == Columns::dense(Element::F32, columns as u32) {
            return self.device().write(self.view(), values);
        }
        let (queue, source) = (Queue::eager(self.device()), Self::new(self.device(), columns, values)?);
        self.in_queue(&queue).assign(&queue, &source, Count::fixed(rows as u32))
    }

    /// Writes `data` as it is, in place, from word `first` of its rows on.
    ///
    /// # Errors
    /// If it does not fit, or the array is some columns of wider rows.
    pub fn write_words<T: Pod>(&self, first: usize, data: &[T]) -> Result<()> {
        let words = self.whole_rows()?;
        self.family().detach()?;
        self.device().write(&words.slice(first.min(u32::MAX as usize) as u32, u32::MAX), data)
    }

    /// Downloads all rows, one after another. Waits for the device.
    pub fn to_vec(&self) -> Result<Vec<f32>> {
        self.read()?.wait()
    }

    /// As [`to_vec`](Self::to_vec), without waiting.
    pub fn read(&self) -> Result<Readback<Vec<f32>>> {
        Queue::eager(self.device()).admit(self)?;
        let columns = self.columns;
        if columns == Columns::dense(Element::F32, columns.count) {
            return self.device().read(self.view());
        }
        let value = move |row: &[u32], column: usize| match columns.element {
            Element::F32 => f32::from_bits(row[column]),
            Element::F16 => bytemuck::cast_slice::<u32, f16>(row)[column].to_f32(),
            Element::U32 => row[column] as f32,
        };
        self.device().read_with(self.view(), move |words| {
            let rows = words.chunks(columns.stride as usize);
            Ok(rows.flat_map(|row| columns.range().map(|column| value(row, column as usize))).collect())
        })
    }

    /// Queues a download of its rows as they are stored.
    ///
    /// # Errors
    /// If the array is some columns of wider rows.
    pub fn read_words(&self) -> Result<Readback<Vec<u32>>> {
        Queue::eager(self.device()).admit(self)?;
        self.device().read(self.whole_rows()?)
    }

    /// Its values as they are now, whatever is written later through a view or by the application.
    ///
    /// Memory that the application owns is copied at once. Other memory is copied only if it is about to be written.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Queue::eager(self.device()).admit(self)?;
        let array = if self.view().is_borrowed() { self.copy()? } else { self.clone() };
        Ok(array.family().clone().add(array))
    }

    /// Before a program overwrites it, leaves its values to its clones and snapshots.
    pub fn unshare(&mut self) -> Result<()> {
        let in_place = self.view().is_borrowed() || Arc::strong_count(self.family()) > 1;
        if in_place {
            self.family().detach()?;
        } else if Arc::strong_count(&self.window) > 1 {
            self.window = Self::zeros_of(self.device(), self.element(), self.rows(), self.columns())?.window;
            self.columns = Columns::dense(self.element(), self.columns.count);
        }
        Ok(())
    }

    /// Fails unless the array has this shape. `what` it holds is a plural.
    pub fn expect(&self, what: &str, rows: usize, columns: usize) -> Result<()> {
        if (self.rows(), self.columns()) == (rows, columns) {
            return Ok(());
        }
        invalid(format!("the {what} are {} × {}, but must be {rows} × {columns}", self.rows(), self.columns()))
    }

    fn upload(device: &Device, element: Element, columns: usize, words: &[u32]) -> Result<Self> {
        if columns == 0 || !words.len().is_multiple_of(columns) {
            return invalid(format!("{} values do not make rows of {columns}", words.len()));
        }
        let array = Self::zeros_of(device, element, words.len() / columns, columns)?;
        device.write(array.view(), words).map(|()| array)
    }

    fn whole_rows(&self) -> Result<&View> {
        if self.columns.is_dense() { Ok(self.view()) } else { invalid("only whole rows are moved as words") }
    }

    fn sharing(&self, view: View) -> Self {
        Self { window: Arc::new(Window { view, family: self.family().clone() }), ..self.clone() }
    }
}

/// Arrays over buffers, for [backends that borrow memory](Device::borrow).
impl Array {
    /// Rows of `view`, from byte `offset` on.
    ///
    /// # Errors
    /// If they do not fit, or do not start on a multiple of the largest of 16, 8 and 4 that divides a row's bytes.
    pub fn from_view(device: &Device, view: &View, offset: u64, element: Element, shape: [usize; 2]) -> Result<Self> {
        let ([rows, count], start, size) = (shape, word_at(offset)?, 4 * u64::from(view.words()));
        let Some(columns) = u32::try_from(count).ok().filter(|&count| count > 0) else {
            return invalid(format!("an array has at least one column and fewer than 2^32, not {count}"));
        };
        let columns = Columns::dense(element, columns);
        let words = (rows as u64).saturating_mul(columns.stride.into());
        if start.saturating_add(words) > view.words().into() {
            return invalid(format!("{rows} × {count} values from byte {offset} on do not fit in {size} bytes"));
        }
        let (view, alignment) = (view.slice(start as u32, words as u32), 1 << columns.stride.trailing_zeros().min(2));
        if !view.offset().is_multiple_of(alignment) {
            let (multiple, start) = (4 * alignment, 4 * u64::from(view.offset()));
            return invalid(format!("rows of {count} start on a multiple of {multiple} bytes, not at byte {start}"));
        }
        let window = Arc::new(Window { view, family: Arc::default() });
        Ok(Self { queue: Queue::eager(device), window, columns, live: None, input: None, is_detached: false })
    }

    /// Its whole rows, in which [`layout`](Self::layout) finds its columns.
    pub fn view(&self) -> &View {
        &self.window.view
    }

    /// Where its values lie in each row.
    pub fn layout(&self) -> Columns {
        self.columns
    }
}

impl Array {
    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    pub(super) fn family(&self) -> &Arc<Family> {
        &self.window.family
    }

    /// The buffer under which a backward pass keeps its gradient, if it can have one.
    pub(super) fn gradient_key(&self) -> Option<u64> {
        (!self.is_detached && self.element() != Element::U32).then(|| self.view().buffer_id())
    }

    /// The count for ops in `queue` on its live rows.
    pub(crate) fn count(&self, queue: &Queue) -> Result<Count> {
        Rows::from(self).count(queue)
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.live.is_some()
    }

    pub(super) fn as_view(&self) -> Self {
        self.sharing(self.view().clone())
    }

    pub(crate) fn in_queue(&self, queue: &Queue) -> Self {
        Self { queue: queue.clone(), ..self.as_view() }
    }

    pub(crate) fn with_layout(&self, columns: Columns) -> Self {
        Self { columns, ..self.as_view() }
    }

    /// In `queue`, with the rows of `count`.
    pub(crate) fn with_count(self, queue: &Queue, count: &Count) -> Self {
        Self { queue: queue.clone(), live: count.live.as_ref().map(Live::of), input: count.input, ..self }
    }

    pub(super) fn into_input(self) -> Self {
        Self { input: Some(self.view().buffer_id()), ..self }
    }

    /// Zeros, with this array's rows and count.
    pub(crate) fn zeros_like(&self, columns: usize) -> Result<Self> {
        Ok(Self { live: self.live.clone(), ..Self::zeros(self.device(), self.rows(), columns)? })
    }

    /// The array if its [`view`](Self::view) holds its values as f32 and nothing else, and otherwise such a copy.
    pub(crate) fn dense(&self, queue: &Queue) -> Result<Self> {
        queue.admit(self)?;
        if self.columns == Columns::dense(Element::F32, self.columns.count) {
            return Ok(self.clone());
        }
        let count = if queue.is_recording() { self.count(queue)? } else { Count::fixed(self.rows() as u32) };
        self.converted(queue, Element::F32, count)
    }

    /// The same values in memory of their own, with nothing between the rows.
    pub(super) fn copy(&self) -> Result<Self> {
        let copy = self.converted(&Queue::eager(self.device()), self.element(), Count::fixed(self.rows() as u32))?;
        Ok(Self { live: self.live.clone(), ..copy })
    }

    /// A clone whose live rows are those that are live now.
    pub(crate) fn with_present_count(&self) -> Result<Self> {
        let live = self.live.as_ref().map(|live| live.copied(&Queue::eager(self.device())));
        Ok(Self { live: live.transpose()?.as_ref().map(Live::of), ..self.clone() })
    }
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Array({} × {})", self.rows(), self.columns())
    }
}
