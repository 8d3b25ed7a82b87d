//! Running on an application's own device.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use hashfield_core::graph::{Array, Element, RowCount};
use hashfield_core::{Device, Error, Result, View, block_on};
use hashfield_shaders::WINDOW_WORDS;

use crate::adapter::{Adapter, MATRIX_FEATURES, NATIVE_FEATURES, compute_limits};
use crate::backend::lock;
use crate::connection::{Choice, Connection};
use crate::gpu::Gpu;
use crate::pool::Storage;
use crate::queue::Queue;

/// A [`Device`] that works on the application's own wgpu device, queue, buffers and command encoders. Clones share it.
///
/// ```no_run
/// # use hashfield::embed::{SharedWgpu, wgpu};
/// # use hashfield::{FieldConfig, Trainer};
/// # fn example(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue, config: &FieldConfig,
/// #            samples: &wgpu::Buffer, counter: &wgpu::Buffer) -> hashfield::Result<()> {
/// let shared = SharedWgpu::new(adapter, device, queue)?;
/// let mut trainer = Trainer::from_config(shared.device(), config)?;
/// // Up to 16384 of `struct Sample { position: vec3f, value: f32 }`, which a shader appends and counts.
/// let samples = shared.array(samples, 0, 16384, 4)?.counted(&shared.count(counter, 0)?);
/// let (positions, values) = (samples.slice_columns(0..3)?, samples.slice_columns(3..4)?);
///
/// let mut encoder = device.create_command_encoder(&Default::default());
/// let mut status = shared.record(&mut encoder, || {
///     trainer.step(&positions, &values)?;
///     trainer.read_status()
/// })?;
/// queue.submit([encoder.finish()]);
///
/// // In a later frame:
/// if let Some(status) = status.try_take()? {
///     println!("loss {}", status.loss);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SharedWgpu {
    device: Device,
    pub(crate) gpu: Arc<Gpu>,
    queue: Arc<Mutex<Queue>>,
}

/// What a device has asked of wgpu so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// Buffers created. Preparing a program creates one.
    pub buffers: u64,
    /// Submissions to the queue.
    pub submissions: u64,
    /// Times that it waited for the GPU.
    pub waits: u64,
}

impl SharedWgpu {
    /// Those of the adapter's features that make fields faster: subgroups and float atomics. None is needed.
    pub fn helpful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        adapter.features() & NATIVE_FEATURES
    }

    /// The features that put networks on the adapter's tensor cores, or none if that is not possible. They need the
    /// [`helpful_limits`](Self::helpful_limits), and wgpu grants them only with [`wgpu::ExperimentalFeatures`].
    pub fn matrix_features(adapter: &wgpu::Adapter) -> wgpu::Features {
        let tile = Adapter::new(adapter.clone()).matrix_tile(&adapter.limits());
        tile.map_or(wgpu::Features::empty(), |_| MATRIX_FEATURES)
    }

    /// `limits`, raised to the adapter's where that allows larger arrays or faster kernels. WebGPU's defaults are enough.
    pub fn helpful_limits(adapter: &wgpu::Adapter, limits: wgpu::Limits) -> wgpu::Limits {
        compute_limits(limits, &adapter.limits())
    }

    /// Works on `device` and `queue`, which came from `adapter`, with whichever helpful features and limits they have.
    /// It submits nothing, and leaves the device's handlers for errors and for its loss as they are.
    ///
    /// # Errors
    /// [`Error::Unavailable`] if the device has no compute shaders, or lower limits for them than WebGPU's defaults.
    pub fn new(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let connection = Connection::borrow(adapter, device, queue)?;
        Ok(Self::on(&connection, Choice::unchecked(connection.tier)))
    }

    /// As [`new`](Self::new), with the self-check that hashfield's own devices get. The first time on a driver, it
    /// submits work to `queue` and waits for it. It then uses only the features that proved right and fast, and sizes
    /// its launches by the device's speed.
    ///
    /// # Errors
    /// As `new`, and if the driver computes wrongly without any feature too.
    pub fn checked(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        block_on(Self::checked_async(adapter, device, queue))
    }

    /// As [`checked`](Self::checked), without blocking. A thread must finish one before it begins another.
    pub async fn checked_async(adapter: &wgpu::Adapter, device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Self> {
        let connection = Connection::borrow(adapter, device, queue)?;
        connection.check().await.map(|choice| Self::on(&connection, choice))
    }

    fn on(connection: &Connection, choice: Choice) -> Self {
        let (device, queue) = connection.device(choice);
        Self { device, gpu: connection.gpu.clone(), queue }
    }

    /// The device for fields, arrays and tasks. Outside [`record`](Self::record), each call submits its own work.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// `rows` × `columns` values in `buffer`, from byte `offset` on. For an array of structs, a row is a whole struct,
    /// and [`Array::slice_columns`] picks a member. Make it once and keep it: it keeps its programs prepared.
    ///
    /// The buffer has the usage `STORAGE`; also `COPY_DST` for [`Array::write`], and `COPY_SRC` for [`Array::read`].
    ///
    /// # Errors
    /// If the rows do not fit in the buffer or in one binding, or `offset` is not a multiple of the largest of 16, 8
    /// and 4 that divides the bytes of a row.
    pub fn array(&self, buffer: &wgpu::Buffer, offset: u64, rows: usize, columns: usize) -> Result<Array> {
        let array = Array::from_view(&self.device, &self.borrow(buffer)?, offset, Element::F32, [rows, columns])?;
        let words = u64::from(array.view().offset() % WINDOW_WORDS + array.view().words());
        let limit = u64::from(self.device.info().max_buffer_words);
        if words > limit {
            let (needed, limit) = (4 * words, 4 * limit);
            let cause = format!("{rows} × {columns} values need a binding of {needed} bytes, and the limit is {limit}");
            return Err(Error::invalid(cause));
        }
        Ok(array)
    }

    /// The `u32` at byte `offset` of `buffer`, which has the usages of an [`array`](Self::array)'s and may be the same.
    ///
    /// # Errors
    /// If `offset` is not a multiple of 4 within the buffer.
    pub fn count(&self, buffer: &wgpu::Buffer, offset: u64) -> Result<RowCount> {
        RowCount::from_view(&self.device, &self.borrow(buffer)?, offset)
    }

    /// Calls `work`, and appends to `encoder` all that it asks of the [`device`](Self::device) on this thread: steps,
    /// inference, writes and reads, each in its place. Nothing is submitted or waited for. What repeats the calls of an
    /// earlier frame on the same arrays compiles and allocates nothing.
    ///
    /// The work runs when the encoder is submitted, and so after any call that is made outside a recording before then.
    /// Take read-backs with [`try_take`](hashfield_core::Readback::try_take) in a later frame.
    ///
    /// # Errors
    /// That of `work`, whose calls up to then are in the encoder. Calls that would wait fail, as does a nested `record`.
    pub fn record<T>(&self, encoder: &mut wgpu::CommandEncoder, work: impl FnOnce() -> Result<T>) -> Result<T> {
        /// Ends the recording even if `work` panics.
        struct Guard<'a>(&'a Mutex<Queue>, &'a mut wgpu::CommandEncoder);

        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                let recording = lock(self.0).end_recording();
                recording.into_iter().for_each(|recording| recording.encode(self.1));
            }
        }

        lock(&self.queue).begin_recording()?;
        let _guard = Guard(&self.queue, encoder);
        work()
    }

    /// What it has asked of wgpu so far.
    pub fn activity(&self) -> Activity {
        let Gpu { buffers, submissions, waits, .. } = &*self.gpu;
        Activity { buffers: buffers.load(Relaxed), submissions: submissions.load(Relaxed), waits: waits.load(Relaxed) }
    }

    fn borrow(&self, buffer: &wgpu::Buffer) -> Result<View> {
        crate::gpu::require_usage(buffer, wgpu::BufferUsages::STORAGE, "an array or a count")?;
        Ok(self.device.borrow(Storage::unpooled(buffer.clone()), buffer.size() / 4))
    }
}

impl std::fmt::Debug for SharedWgpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SharedWgpu").field(&self.device).finish()
    }
}
