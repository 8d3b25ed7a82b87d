//! The CPU backend of hashfield.
//!
//! Kernels are interpreted on batches of rows, with vector instructions chosen at run time, on as many threads as there
//! are cores or as `RAYON_NUM_THREADS` says. Work is done by the time that the call which queues it returns. Everything
//! is computed in f32, and a given number of threads always gives the same bits, unless rows store to the same place.

mod adam;
mod batch;
mod composite;
mod dense;
mod grid;
mod machine;
mod march;
mod memory;
mod plan;
mod pool;
mod port;
mod prefetch;
mod render;
mod rows;
mod scan;
mod segmented_scan;
mod simd;
mod stopwatch;

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hashfield_core::backend::{Backend, BackendCounters, Executable, Pending, Timing};
use hashfield_core::cache::Cache;
use hashfield_core::kernel::Kernel;
use hashfield_core::op::{March, Op, Render};
use hashfield_core::{Device, DeviceInfo, Error, Result, View};

pub use memory::borrow;
use memory::{Buffer, Storage, Words};
use plan::Plan;
use simd::Isa;
use stopwatch::Stopwatch;

const CACHED_PLANS: usize = 256;

/// The processor, as a device with a queue of its own.
pub fn open() -> Device {
    #[cfg(target_arch = "x86_64")]
    if let Some(isa) = simd::Avx512::detect() {
        return open_with(isa);
    }
    open_without_avx512()
}

/// The same without AVX-512, so that tests can reach on any processor what the others run.
pub fn open_without_avx512() -> Device {
    #[cfg(target_arch = "x86_64")]
    if let Some(isa) = simd::Avx2::detect() {
        return open_with(isa);
    }
    open_portable()
}

/// The same without AVX2 either.
pub fn open_portable() -> Device {
    open_with(simd::Portable)
}

fn open_with<I: Isa>(isa: I) -> Device {
    let name = match pool::threads() {
        1 => "CPU, 1 thread".into(),
        threads => format!("CPU, {threads} threads"),
    };
    let mut info = DeviceInfo::new("cpu", name, I::NAME.into());
    (info.memory_bytes, info.sums_in_order) = (memory::installed(), true);
    Device::new(Cpu { isa, info, plans: Mutex::new(Cache::new(CACHED_PLANS)), queue: Arc::default() })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Cpu<I> {
    isa: I,
    info: DeviceInfo,
    plans: Mutex<Cache<Arc<Kernel>, Arc<Plan>>>,
    queue: Arc<Queue>,
}

#[derive(Default)]
struct Queue {
    /// Whoever holds the scratch space has the device.
    turn: Mutex<Words>,
    scratch_bytes: AtomicU64,
}

impl<I: Isa> Backend for Cpu<I> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn allocate(&self, label: &str, words: u32) -> Result<Box<dyn Any + Send + Sync>> {
        Ok(Box::new(Buffer::new(Storage::Own(Words::zeros(label, words as usize)?))))
    }

    fn write(&self, view: &View, words: &[u32]) -> Result<()> {
        let _turn = lock(&self.queue.turn);
        memory::write(view).copy_from_slice(words);
        Ok(())
    }

    fn read(&self, view: &View) -> Result<Box<dyn Pending>> {
        let mut words = Vec::new();
        words
            .try_reserve_exact(view.words() as usize)
            .map_err(|_| Error::out_of_memory("a read-back", 4 * u64::from(view.words())))?;
        let _turn = lock(&self.queue.turn);
        words.extend_from_slice(&memory::read(view));
        Ok(Box::new(words))
    }

    fn prepare(&self, ops: &[Op]) -> Result<Box<dyn Executable>> {
        let prepare = |op: &Op| {
            let plan = match op {
                Op::Rows(_, call) | Op::Render(Render { field: call, .. }) => {
                    lock(&self.plans).get_or_make(&call.kernel, || Ok(Arc::new(Plan::new(&call.kernel))))?
                }
                _ => Arc::default(),
            };
            let growth = match op {
                Op::March(March { sampling, .. }) | Op::Render(Render { sampling, .. }) => {
                    march::growth(&sampling.schedule)
                }
                _ => Vec::new(),
            };
            Ok(Prepared { op: op.clone(), plan, growth })
        };
        let ops = ops.iter().map(prepare).collect::<Result<_>>()?;
        Ok(Box::new(Program { isa: self.isa, ops, queue: self.queue.clone() }))
    }

    fn finish(&self) -> Result<()> {
        drop(lock(&self.queue.turn));
        Ok(())
    }

    fn counters(&self) -> BackendCounters {
        let plans = lock(&self.plans);
        BackendCounters {
            compilations: plans.misses(),
            cached_kernels: plans.held(),
            scratch_bytes: self.queue.scratch_bytes.load(Relaxed),
        }
    }
}

/// An op, with the plan of its kernel and the growth of its schedule. Each is empty if it has none.
struct Prepared {
    op: Op,
    plan: Arc<Plan>,
    growth: Vec<f32>,
}

impl Prepared {
    fn run<I: Isa>(&self, isa: I, scratch: &mut Words, stopwatch: &mut Stopwatch) -> Result<()> {
        match &self.op {
            Op::Clear(view) => memory::write(view).fill(0),
            Op::Copy { from, to } => memory::write(to)[..from.words() as usize].copy_from_slice(&memory::read(from)),
            Op::Rows(count, call) => match &call.kernel.adam {
                Some(plain) => adam::run(isa, memory::live(count), call, plain),
                None => rows::run(isa, count, call, &self.plan, scratch, stopwatch)?,
            },
            Op::Scan(op) => scan::run(op),
            Op::SegmentedScan(op) => segmented_scan::run(op),
            Op::March(op) => march::run(isa, op, &self.growth)?,
            Op::Composite(op) => composite::forward(op),
            Op::CompositeBackward(op) => composite::backward(op),
            Op::Render(op) => render::run(isa, op, &self.plan, &self.growth, scratch)?,
        }
        Ok(())
    }
}

struct Program<I> {
    isa: I,
    ops: Vec<Prepared>,
    queue: Arc<Queue>,
}

impl<I: Isa> Program<I> {
    fn execute(&self, stopwatch: &mut Stopwatch) -> Result<()> {
        let mut scratch = lock(&self.queue.turn);
        let result = self.ops.iter().try_for_each(|prepared| {
            stopwatch.op(prepared.op.label(), |stopwatch| prepared.run(self.isa, &mut scratch, stopwatch))
        });
        self.queue.scratch_bytes.store(4 * scratch.len() as u64, Relaxed);
        result
    }
}

impl<I: Isa> Executable for Program<I> {
    fn run(&self) -> Result<()> {
        self.execute(&mut Stopwatch::default())
    }

    fn profile(&self) -> Result<Vec<Timing>> {
        let mut stopwatch = Stopwatch::started();
        self.execute(&mut stopwatch)?;
        Ok(stopwatch.timings)
    }
}
