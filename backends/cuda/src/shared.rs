//! Running on an application's own stream and memory.

use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::sys::CUdeviceptr;
use cudarc::driver::{CudaSlice, CudaStream, CudaViewMut, DevicePtrMut};
use hashfield_core::field::Field;
use hashfield_core::graph::{Array, Element, RowCount};
use hashfield_core::{Device, Error, Result, View};

use crate::driver::{Memory, Queue};

/// Kernels move up to four words at a time.
const ALIGNMENT: u64 = 16;

/// A [`Device`] that queues its work on the application's own cudarc stream, in order with the application's. Clones
/// share it.
///
/// ```no_run
/// # use hashfield::embed::{SharedCuda, cudarc::driver::CudaContext};
/// # use hashfield::{FieldConfig, Trainer};
/// # fn example(config: &FieldConfig, samples: &[f32]) -> Result<(), Box<dyn std::error::Error>> {
/// let stream = CudaContext::new(0)?.new_stream()?;
/// let shared = SharedCuda::new(&stream)?;
/// let mut trainer = Trainer::from_config(shared.device(), config)?;
///
/// let slice = shared.share(stream.alloc_zeros::<f32>(4 * 16384)?)?;
/// let rows = slice.array(0, 16384, 4)?;
/// slice.with(|view| stream.memcpy_htod(samples, view))?;
/// trainer.step(&rows.slice_columns(0..3)?, &rows.slice_columns(3..4)?)?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct SharedCuda {
    device: Device,
    queue: Arc<Queue>,
}

impl SharedCuda {
    /// Works on `stream`. Prefer one from `new_stream`: on the default stream, taking a read-back waits for all work.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with what to do about it, if the driver or the device is too old, or NVRTC is missing.
    pub fn new(stream: &Arc<CudaStream>) -> Result<Self> {
        crate::device_count()?;
        let queue = Arc::new(Queue::on(stream.clone())?);
        Ok(Self { device: crate::device_on(queue.clone(), None)?, queue })
    }

    /// The device for fields, arrays and tasks.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Makes `slice` the common property of the application and of arrays over it. It is freed, in stream order, when
    /// the last of them is dropped.
    ///
    /// # Errors
    /// If it was allocated on another stream, or does not start on a multiple of 16 bytes. It is dropped then.
    pub fn share<T: 'static>(&self, mut slice: CudaSlice<T>) -> Result<SharedSlice<T>> {
        let stream = &self.queue.stream;
        if slice.stream() != stream {
            return Err(Error::invalid("a shared slice must have been allocated on the device's stream"));
        }
        let (words, address) = (slice.num_bytes() as u64 / 4, synchronize(&mut slice, stream));
        if !address.is_multiple_of(ALIGNMENT) {
            return Err(Error::invalid(format!("a shared slice starts on a multiple of {ALIGNMENT} bytes")));
        }
        let slice = Arc::new(Mutex::new(slice));
        let view = self.device.borrow(Memory::borrowed(&self.queue, address, words, slice.clone()), words);
        Ok(SharedSlice { device: self.device.clone(), slice, view })
    }

    /// `field` as `__device__ void NAME(const float *parameters, const float (&inputs)[I], float (&outputs)[O])`. Any
    /// thread can call it from any branch.
    ///
    /// It computes in f32, on the parameters that [`Field::infer`] would use at that point in the stream, so it follows
    /// training. Make it again after the field has gone into a new trainer, or its
    /// [limit on levels](Field::set_active_levels) has been introduced or lifted.
    ///
    /// # Errors
    /// If `name` is not an identifier or C++ reserves it, or the field is on another device.
    pub fn function(&self, field: &Field, name: &str) -> Result<CudaFunction> {
        let function = field.function(&self.device, name)?;
        Ok(CudaFunction { source: hashfield_cuda_kernels::function(&function)?, parameters: function.parameters })
    }
}

impl std::fmt::Debug for SharedCuda {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SharedCuda").field(&self.device).finish()
    }
}

/// The application's memory, which cannot be freed while an array or queued work uses it. Made by [`SharedCuda::share`].
#[derive(Debug)]
pub struct SharedSlice<T> {
    device: Device,
    slice: Arc<Mutex<CudaSlice<T>>>,
    view: View,
}

impl<T> SharedSlice<T> {
    /// `rows` × `columns` f32s, from byte `offset` on. For an array of structs, a row is a whole struct, and
    /// [`Array::slice_columns`] picks a member. Make it once and keep it: it keeps its programs prepared.
    ///
    /// # Errors
    /// If the rows do not fit, or `offset` is not a multiple of the largest of 16, 8 and 4 that divides a row's bytes.
    pub fn array(&self, offset: u64, rows: usize, columns: usize) -> Result<Array> {
        Array::from_view(&self.device, &self.view, offset, Element::F32, [rows, columns])
    }

    /// The `u32` at byte `offset`.
    ///
    /// # Errors
    /// If `offset` is not a multiple of 4 within the slice.
    pub fn count(&self, offset: u64) -> Result<RowCount> {
        RowCount::from_view(&self.device, &self.view, offset)
    }

    /// Lends the memory to `work`, for the application's own launches and copies. If cudarc tracks events, as it does by
    /// default, those may be on any stream. `work` must not call `with` on the same slice.
    pub fn with<R>(&self, work: impl FnOnce(&mut CudaViewMut<'_, T>) -> R) -> R {
        let mut slice = self.slice.lock().unwrap_or_else(PoisonError::into_inner);
        let stream = slice.stream().clone();
        synchronize(&mut slice, &stream);
        let result = work(&mut slice.as_view_mut());
        synchronize(&mut slice, &stream);
        result
    }
}

/// Has `stream` wait for what other streams have queued on `slice`, and their later work wait for what it has queued.
/// Returns the slice's address.
fn synchronize<T>(slice: &mut CudaSlice<T>, stream: &CudaStream) -> CUdeviceptr {
    slice.device_ptr_mut(stream).0
}

/// A field as CUDA source, and the memory that it reads. Made by [`SharedCuda::function`].
#[derive(Clone, Debug)]
pub struct CudaFunction {
    source: String,
    parameters: View,
}

impl CudaFunction {
    /// The C++17 to put before a kernel's own. It includes no header, and declares `NAME` and the namespace `NAME_parts`.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The function's first argument, for kernels that are launched on the device's stream while this value is alive.
    pub fn parameters(&self) -> CUdeviceptr {
        self.parameters.storage::<Memory>().address + 4 * u64::from(self.parameters.offset())
    }
}
