//! Runs ops on the tensors of one torch device: in place on the CPU and on CUDA, and by copy on wgpu.
#![allow(unsafe_code, reason = "tensors are borrowed by their addresses")]

use std::ops::Range;
use std::ptr::{self, NonNull};

use hashfield::{Backend, Device, Error};
use hashfield_core::View;
use hashfield_core::op::{Call, Count, Op, Scan, SegmentedScan};
use hashfield_cuda::ForeignCuda;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyFloat, PyString, PyTuple};

use crate::error::Result;
use crate::kernels::Kernel;
use crate::tensor::{Need, Tensor};

/// The most rows in one launch on CUDA, which bounds its scratch memory.
const CUDA_BATCH: usize = 1 << 22;

/// The same elsewhere, where it also bounds how long Ctrl-C waits.
const BATCH: usize = 1 << 18;

/// What runs kernels for a `torch.device`.
#[pyclass(frozen, module = "hashfield._native")]
pub struct Runner {
    device: Py<PyAny>,
    engine: Engine,
}

enum Engine {
    Cpu(Device),
    Cuda {
        cuda: ForeignCuda,
        /// `() -> int`: the current stream.
        stream: Py<PyAny>,
        /// `(words) -> Tensor`: memory that is freed in that stream's order.
        allocate: Py<PyAny>,
    },
    Wgpu(Device),
}

/// Some words of a tensor, as an argument of an op.
struct Argument<'a, 'py> {
    tensor: &'a Tensor<'py>,
    words: Range<usize>,
}

#[pymethods]
impl Runner {
    #[staticmethod]
    fn cpu(device: Py<PyAny>) -> Self {
        Self { device, engine: Engine::Cpu(hashfield_cpu::open()) }
    }

    #[staticmethod]
    fn cuda(py: Python, device: Py<PyAny>, ordinal: usize, stream: Py<PyAny>, allocate: Py<PyAny>) -> Result<Self> {
        crate::load_nvrtc(py)?;
        let cuda = py.detach(|| hashfield_cuda::find_compiler().and_then(|()| ForeignCuda::new(ordinal)))?;
        Ok(Self { device, engine: Engine::Cuda { cuda, stream, allocate } })
    }

    #[staticmethod]
    fn wgpu(py: Python, device: Py<PyAny>) -> Result<Self> {
        Ok(Self { device, engine: Engine::Wgpu(py.detach(|| Backend::Wgpu.open())?) })
    }

    /// Kernels compiled so far, and kernels now cached.
    fn counters(&self) -> (u64, u64) {
        let counters = match &self.engine {
            Engine::Cpu(device) | Engine::Wgpu(device) => device.counters(),
            Engine::Cuda { cuda, .. } => cuda.device().counters(),
        };
        (counters.compilations, counters.cached_kernels)
    }

    /// `run(kernel, rows, /, **arguments)`. Each of the kernel's slots gets the tensor of its name, and its uniforms the
    /// tuple `settings`: ints as u32 and floats as f32. Other arguments are ignored.
    // With any other signature, PyO3 decodes each keyword and copies the dictionary.
    #[pyo3(signature = (*positional, **arguments), text_signature = "($self, kernel, rows, /, **arguments)")]
    fn run<'py>(&self, positional: &Bound<'py, PyTuple>, arguments: Option<&Bound<'py, PyDict>>) -> Result<()> {
        let (py, (kernel, rows)) = (positional.py(), positional.extract::<(Bound<Kernel>, usize)>()?);
        let kernel = kernel.get();
        let (label, slots) = (kernel.kernel.label, &kernel.kernel.slots);
        if rows == 0 || slots.is_empty() {
            return Ok(());
        }
        let given = |name: &Bound<'py, PyString>| -> Result<_> {
            let given = arguments.map(|arguments| arguments.get_item(name)).transpose()?.flatten();
            Ok(given.ok_or_else(|| Error::invalid(format!("{label}: nothing was given for {name}")))?)
        };
        let mut bound = Vec::with_capacity(slots.len());
        for (slot, name) in slots.iter().zip(&kernel.names) {
            bound.push(self.tensor(given(name.bind(py))?, &slot.name, slot.alignment, slot.written)?);
        }
        let uniforms = match kernel.kernel.uniforms {
            0 => Vec::new(),
            _ => words(&given(intern!(py, "settings"))?)?,
        };
        let batch = match self.engine {
            _ if !kernel.is_divisible => rows,
            Engine::Cuda { .. } => CUDA_BATCH.min(kernel.most_rows),
            _ => BATCH.min(kernel.most_rows),
        };
        for first in (0..rows).step_by(batch) {
            if first > 0 {
                py.check_signals()?;
            }
            let count = batch.min(rows - first);
            let arguments = bound.iter().zip(slots).map(|(tensor, slot)| {
                let edge = |row: usize| (row * slot.stride as usize).min(tensor.words);
                let is_cut = slot.per_row && kernel.is_divisible;
                let words = if is_cut { edge(first)..edge(first + count) } else { 0..tensor.words };
                Argument { tensor, words }
            });
            let arguments: Vec<_> = arguments.collect();
            let count = fixed(count)?;
            let (kernel, uniforms) = (kernel.kernel.clone(), uniforms.clone());
            self.launch(py, &arguments, |views| Op::Rows(count, Call { kernel, views, uniforms }))?;
        }
        Ok(())
    }

    /// Gives each of `counts` (int32 `[n]`) its span (`[n, 2]`) by a prefix sum. `totals` (`[3]`) gets the sum of those
    /// that fit below 2³¹, their number, and the saturating sum of all.
    fn allocate<'py>(
        &self,
        counts: Bound<'py, PyAny>,
        spans: Bound<'py, PyAny>,
        totals: Bound<'py, PyAny>,
    ) -> Result<()> {
        let py = counts.py();
        let tensors = [
            self.tensor(counts, "counts", 1, false)?,
            self.tensor(spans, "spans", 2, true)?,
            self.tensor(totals, "totals", 1, true)?,
        ];
        let count = fixed(tensors[0].words)?;
        self.launch(py, &tensors.iter().map(Argument::whole).collect::<Vec<_>>(), |views| {
            let [counts, spans, totals] = views.try_into().expect("there are three");
            Op::Scan(Scan { count, counts, room: i32::MAX as u32, spans, totals })
        })
    }

    /// Carries `y ← factor · y + term` along each of `spans`. A row of `values` has a term for each channel and then, if
    /// `affine`, a factor for each. `totals` gets each ray's last `y`, and `partials` the one before each sample.
    #[pyo3(signature = (spans, values, totals, partials=None, *, channels=1, affine=false, start=0.0, reverse=false))]
    #[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
    fn scan<'py>(
        &self,
        spans: Bound<'py, PyAny>,
        values: Bound<'py, PyAny>,
        totals: Bound<'py, PyAny>,
        partials: Option<Bound<'py, PyAny>>,
        channels: u32,
        affine: bool,
        start: f32,
        reverse: bool,
    ) -> Result<()> {
        let py = spans.py();
        let mut tensors = vec![
            self.tensor(spans, "spans", 2, false)?,
            self.tensor(values, "values", 4, false)?,
            self.tensor(totals, "totals", 4, true)?,
        ];
        tensors.extend(partials.map(|partials| self.tensor(partials, "partials", 4, true)).transpose()?);
        let count = fixed(tensors[0].words / 2)?;
        self.launch(py, &tensors.iter().map(Argument::whole).collect::<Vec<_>>(), |mut views| {
            let partials = views.split_off(3).pop();
            let [spans, values, totals] = views.try_into().expect("there are three");
            let reversed = reverse;
            Op::SegmentedScan(SegmentedScan {
                count,
                spans,
                values,
                channels,
                affine,
                start,
                reversed,
                partials,
                totals,
            })
        })
    }
}

impl Runner {
    fn tensor<'py>(&self, object: Bound<'py, PyAny>, name: &str, alignment: u32, written: bool) -> Result<Tensor<'py>> {
        // What is copied needs no alignment, and its address may be only a handle.
        let alignment = if matches!(self.engine, Engine::Wgpu(_)) { 1 } else { alignment };
        let device = self.device.bind(object.py());
        Tensor::new(object, device, Need { name, alignment, written })
    }

    /// Runs the op that `op` makes of a view of each argument.
    fn launch(&self, py: Python, arguments: &[Argument], op: impl FnOnce(Vec<View>) -> Op) -> Result<()> {
        if arguments.iter().any(|argument| argument.words.len() > i32::MAX as usize) {
            return Err(Error::invalid("a tensor takes 8 GiB or more, and must take less: split the batch").into());
        }
        if !matches!(self.engine, Engine::Wgpu(_)) {
            check_disjoint(arguments)?;
        }
        match &self.engine {
            Engine::Cpu(device) => {
                // SAFETY: the tensors are on the host and alive, and what is written overlaps no other argument. Keeping
                // other threads off them is the program's job, as it is for torch's own operators.
                let borrow =
                    |argument: &Argument| unsafe { hashfield_cpu::borrow(device, argument.in_host(argument.tensor)) };
                let ops = [op(arguments.iter().map(borrow).collect())];
                Ok(py.detach(|| device.run(&ops))?)
            }
            Engine::Cuda { cuda, stream, allocate } => {
                let borrow = |argument: &Argument| {
                    // SAFETY: the tensor is on this GPU and aligned, and torch frees it in the order of its stream.
                    unsafe { cuda.borrow(argument.bytes().start as u64, argument.words.len() as u64) }
                };
                let (ops, stream) = ([op(arguments.iter().map(borrow).collect())], stream.call0(py)?.extract(py)?);
                // The scratch tensor, alive until the launches are queued; or torch's own out-of-memory error.
                let mut lent = None;
                let scratch = |words: u64| {
                    Python::attach(|py| {
                        let tensor = lent.insert(allocate.call1(py, (words,))).as_ref().ok();
                        let address = tensor
                            .and_then(|tensor| tensor.call_method0(py, intern!(py, "data_ptr")).ok()?.extract(py).ok());
                        address.ok_or_else(|| Error::out_of_memory("intermediate values", 4 * words))
                    })
                };
                // SAFETY: the stream is torch's current one on this GPU, and the scratch memory is its allocator's, for
                // that stream. The package keeps a kernel for as long as its module, or else for good.
                let queued = py.detach(|| unsafe { cuda.run(&ops, ptr::without_provenance_mut(stream), scratch) });
                lent.transpose()?;
                Ok(queued?)
            }
            Engine::Wgpu(device) => {
                let hosts = arguments.iter().map(|argument| argument.tensor.on_host()).collect::<Result<Vec<_>>>()?;
                let pairs = || arguments.iter().zip(&hosts);
                // SAFETY: as on the CPU.
                let uploads = pairs()
                    .map(|(argument, host)| device.upload("a tensor", unsafe { argument.in_host(host).as_ref() }));
                let views = uploads.collect::<hashfield::Result<Vec<_>>>()?;
                let ops = [op(views.clone())];
                py.detach(|| device.run(&ops))?;
                for ((argument, host), view) in pairs().zip(&views).filter(|((argument, _), _)| argument.tensor.written)
                {
                    let words = py.detach(|| device.read::<u32>(view)?.wait())?;
                    // SAFETY: as on the CPU.
                    unsafe { argument.in_host(host).as_mut() }.copy_from_slice(&words);
                    argument.tensor.update_from(host)?;
                }
                Ok(())
            }
        }
    }
}

impl<'a, 'py> Argument<'a, 'py> {
    fn whole(tensor: &'a Tensor<'py>) -> Self {
        Self { tensor, words: 0..tensor.words }
    }

    fn bytes(&self) -> Range<usize> {
        self.tensor.address + 4 * self.words.start..self.tensor.address + 4 * self.words.end
    }

    /// Its words in `host`: its tensor, or a copy of it.
    fn in_host(&self, host: &Tensor) -> NonNull<[u32]> {
        let start = NonNull::new(ptr::with_exposed_provenance_mut(host.address + 4 * self.words.start));
        NonNull::slice_from_raw_parts(start.unwrap_or(NonNull::dangling()), self.words.len())
    }
}

/// Each borrowed tensor is a buffer of its own to the device, which so cannot see that two share memory.
fn check_disjoint(arguments: &[Argument]) -> Result<()> {
    let clash = |a: &Argument, b: &Argument| {
        (a.tensor.written || b.tensor.written)
            && a.bytes().start.max(b.bytes().start) < a.bytes().end.min(b.bytes().end)
    };
    if arguments.iter().enumerate().any(|(index, a)| arguments[..index].iter().any(|b| clash(a, b))) {
        return Err(Error::invalid("a tensor that is written shares memory with another argument").into());
    }
    Ok(())
}

/// The bits of a tuple of numbers.
fn words(numbers: &Bound<PyAny>) -> PyResult<Vec<u32>> {
    let word = |number: Bound<PyAny>| match number.cast::<PyFloat>() {
        Ok(real) => Ok((real.value() as f32).to_bits()),
        Err(_) => number.extract(),
    };
    numbers.cast::<PyTuple>()?.iter().map(word).collect()
}

fn fixed(rows: usize) -> Result<Count> {
    let refusal = |_| Error::invalid(format!("{rows} rows are not below 2^31: split the batch"));
    Ok(Count::fixed(i32::try_from(rows).map_err(refusal)? as u32))
}
