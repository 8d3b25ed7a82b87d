//! From a module's description to its functions on the device, through two caches.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::mem::{Discriminant, discriminant};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::vec::IntoIter;
use std::{panic, ptr, thread};

use cudarc::driver::sys::{self, CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES};
use hashfield_core::backend::BackendCounters;
use hashfield_core::cache::Cache;
use hashfield_core::disk::{DiskCache, digest};
use hashfield_core::kernel::Kernel;
use hashfield_core::op::{Op, Render};
use hashfield_core::{Error, Result};
use hashfield_cuda_kernels::{Module, Pass, Scratch, Source};

use crate::driver::{During, Queue};
use crate::nvrtc::{Nvrtc, OPTIONS};
use crate::shipped;

/// How many modules stay loaded once their kernels are gone.
const CAPACITY: usize = 64;

pub struct Modules {
    queue: Arc<Queue>,
    /// Without it, there are only the shipped modules.
    nvrtc: Option<&'static Nvrtc>,
    disk: Option<DiskCache>,
    loaded: Mutex<Cache<Module, Arc<Loaded>>>,
    /// The modules of the kernels that are alive, by address, so that a launch neither compares kernels nor loads one again.
    resident: Mutex<HashMap<Identity, Resident>>,
}

/// A module's kind, and its kernel's address or its number of channels.
type Identity = (Discriminant<Module>, usize);

struct Resident {
    /// Keeps the address from being used again. A hand-written module has none, and stays.
    kernel: Option<Weak<Kernel>>,
    module: Arc<Loaded>,
}

fn identity(module: &Module) -> Identity {
    let number = match module {
        Module::Common => 0,
        Module::Composite(channels) => *channels as usize,
        Module::Rows(kernel) | Module::Render(kernel) => Arc::as_ptr(kernel).addr(),
    };
    (discriminant(module), number)
}

/// Does `work` on each item, on a thread of its own: all of rayon's might be waiting for the device, or lost to a `fork`.
fn side_by_side<T: Send, R: Send>(items: impl IntoIterator<Item = T>, work: impl Fn(T) -> R + Sync) -> IntoIter<R> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        let results =
            threads.into_iter().map(|thread| thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        results.collect::<Vec<_>>().into_iter()
    })
}

/// Machine code or PTX, and how many passes it has.
type Image = (Vec<u8>, usize);

/// A module on the device.
pub struct Loaded {
    queue: Arc<Queue>,
    parts: Vec<sys::CUmodule>,
    pub functions: Vec<Function>,
    pub scratch: Scratch,
}

pub struct Function {
    pub handle: sys::CUfunction,
    pub pass: Pass,
    /// How many of its blocks a multiprocessor holds at once.
    pub resident_blocks: u32,
}

// SAFETY: the driver's handles may be used from any thread, and these are never changed after loading.
unsafe impl Send for Loaded {}
// SAFETY: as above.
unsafe impl Sync for Loaded {}

impl Modules {
    pub fn new(queue: Arc<Queue>) -> Self {
        let nvrtc =
            Nvrtc::get().inspect_err(|_| log::info!("there is no NVRTC, so CUDA has only its shipped kernels")).ok();
        Self {
            queue,
            nvrtc,
            disk: DiskCache::of_user("cuda"),
            loaded: Mutex::new(Cache::new(CAPACITY)),
            resident: Mutex::default(),
        }
    }

    /// The module of each op. It stays loaded for as long as the op's kernel is alive.
    pub fn of(&self, ops: &[Op]) -> Result<Vec<Arc<Loaded>>> {
        let resident = || self.resident.lock().unwrap_or_else(PoisonError::into_inner);
        let find = |op| resident().get(&identity(&Module::of(op))).map(|resident| resident.module.clone());
        if let Some(found) = ops.iter().map(find).collect() {
            return Ok(found);
        }
        let loaded = self.load(&ops.iter().map(Module::of).collect::<Vec<_>>())?;
        let mut resident = resident();
        resident.retain(|_, resident| resident.kernel.as_ref().is_none_or(|kernel| kernel.strong_count() > 0));
        for (op, module) in ops.iter().zip(&loaded) {
            let kernel = match op {
                Op::Rows(_, call) | Op::Render(Render { field: call, .. }) => Some(Arc::downgrade(&call.kernel)),
                _ => None,
            };
            resident.entry(identity(&Module::of(op))).or_insert_with(|| Resident { kernel, module: module.clone() });
        }
        Ok(ops.iter().map(|op| resident[&identity(&Module::of(op))].module.clone()).collect())
    }

    /// Loads `modules`, compiling side by side those that no cache has.
    fn load(&self, modules: &[Module]) -> Result<Vec<Arc<Loaded>>> {
        let missing: HashSet<_> = modules.iter().filter(|module| !self.cache().contains(module)).collect();
        let build = |module: &Module| {
            panic::catch_unwind(panic::AssertUnwindSafe(|| self.build(module)))
                .unwrap_or_else(|_| Err(Error::device(module.label(), "its assembly panicked")))
        };
        let mut built: HashMap<_, _> = side_by_side(missing, |module| (module, build(module))).collect();
        let mut cache = self.cache();
        modules
            .iter()
            .map(|module| cache.get_or_make(module, || built.remove(module).unwrap_or_else(|| self.build(module))))
            .collect()
    }

    pub fn counters(&self) -> BackendCounters {
        let cache = self.cache();
        BackendCounters { compilations: cache.misses(), cached_kernels: cache.held(), scratch_bytes: 0 }
    }

    fn cache(&self) -> MutexGuard<'_, Cache<Module, Arc<Loaded>>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A module's source, and the images that the driver loads, each with the next so many of its passes.
    fn images(&self, module: &Module) -> Result<(Source, Vec<Image>)> {
        let (label, target) = (module.label(), self.queue.target);
        let Some(nvrtc) = self.nvrtc else {
            let (source, ptx) = shipped::find(module, target)?;
            let image = ((ptx + "\0").into_bytes(), source.passes.len());
            return Ok((source, vec![image]));
        };
        let compile = |(text, passes): (String, usize)| {
            let key = digest(&[&text, &format!("{} {:?} {OPTIONS:?}", target.capability, nvrtc.version)]);
            if let Some(image) = self.disk.as_ref().and_then(|disk| disk.get(key)) {
                return Ok((image, passes));
            }
            let image = nvrtc.compile(label, &text, target.capability)?.image;
            self.disk.iter().for_each(|disk| disk.put(key, &image));
            Ok((image, passes))
        };
        let source = module.assemble(target);
        let images = side_by_side(source.parts(), compile).collect::<Result<_>>()?;
        Ok((source, images))
    }

    fn build(&self, module: &Module) -> Result<Arc<Loaded>> {
        let (Source { passes, scratch, .. }, images) = self.images(module)?;
        self.queue.enter()?;
        let mut loaded = Loaded { queue: self.queue.clone(), parts: Vec::new(), functions: Vec::new(), scratch };
        let mut passes = passes.into_iter();
        for (image, count) in images {
            let mut part = ptr::null_mut();
            // SAFETY: the image is shipped PTX with its NUL, or what NVRTC made, whole: the disk cache checks its digest.
            unsafe { sys::cuModuleLoadData(&mut part, image.as_ptr().cast()) }.during(module.label())?;
            loaded.parts.push(part);
            for pass in passes.by_ref().take(count) {
                loaded.functions.push(Function::find(part, pass)?);
            }
        }
        Ok(Arc::new(loaded))
    }
}

impl Function {
    fn find(module: sys::CUmodule, pass: Pass) -> Result<Self> {
        let name = CString::new(&*pass.entry).map_err(|error| Error::device(&pass.entry, error))?;
        let (mut handle, mut blocks, shared) = (ptr::null_mut(), 0, pass.shared_bytes);
        // SAFETY: the module is loaded, and the function is used only once it has been found.
        unsafe {
            sys::cuModuleGetFunction(&mut handle, module, name.as_ptr()).during(&pass.entry)?;
            sys::cuFuncSetAttribute(handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared as i32)
                .during(&pass.entry)?;
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(&mut blocks, handle, pass.threads as i32, shared as usize)
                .during(&pass.entry)?;
        }
        Ok(Self { handle, pass, resident_blocks: blocks.max(1) as u32 })
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        // Its kernels may be queued on any stream.
        if self.queue.stream.context().synchronize().is_ok() {
            for &part in &self.parts {
                // SAFETY: no program holds the module any more, and none of its kernels is still queued.
                _ = unsafe { sys::cuModuleUnload(part) };
            }
        }
    }
}
