//! Choosing a device.

use std::fmt;
use std::str::FromStr;

use hashfield_core::{Device, Error, Result};
use serde::Serialize;

/// A way of running kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// CUDA if it can run any model, else a hardware wgpu adapter, else the CPU. It logs why it passed over each.
    #[default]
    Auto,
    /// NVIDIA GPUs from Turing on. The driver is enough for the tasks' default models; any other needs NVRTC too, and
    /// gives [`Error::Unavailable`] without it.
    Cuda,
    /// Any GPU, through Vulkan, Metal or DirectX 12.
    Wgpu,
    /// All of the processor's cores.
    Cpu,
}

/// How much of a wgpu adapter the kernels use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Tier {
    /// WebGPU's default limits, and no optional feature.
    Baseline,
    /// The adapter's own limits, and whichever it has of f16, subgroups and float atomics.
    Native,
    /// Cooperative matrices too.
    Matrix,
}

/// Gives an enum of plain variants its lower-case names.
macro_rules! names {
    ($type:ident, $what:literal: $($variant:ident $name:literal),*) => {
        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),* })
            }
        }

        impl FromStr for $type {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self> {
                match &*name.to_ascii_lowercase() {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(Error::invalid(format!("{name:?} is not a {}: choose from {}", $what, [$($name),*].join(", ")))),
                }
            }
        }
    };
}

names!(Backend, "backend": Auto "auto", Cuda "cuda", Wgpu "wgpu", Cpu "cpu");
names!(Tier, "tier": Baseline "baseline", Native "native", Matrix "matrix");

impl Backend {
    /// Opens this backend's best device.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with the cause. `Auto` always finds a device.
    pub fn open(self) -> Result<Device> {
        DeviceRequest::new(self).open()
    }
}

/// A device other than a backend's best.
///
/// ```
/// use hashfield::{Backend, DeviceRequest, Error};
///
/// let tenth = DeviceRequest::new(Backend::Cpu).index(9).open();
/// assert!(matches!(tenth, Err(Error::Unavailable { .. })));
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct DeviceRequest {
    backend: Backend,
    index: Option<usize>,
    tier: Option<Tier>,
}

impl DeviceRequest {
    /// The best device of `backend`.
    pub fn new(backend: Backend) -> Self {
        Self { backend, ..Self::default() }
    }

    /// The device that [`devices`] lists under this index. It needs a backend other than `Auto`.
    pub fn index(self, index: usize) -> Self {
        Self { index: Some(index), ..self }
    }

    /// This tier and not the adapter's highest. With `Auto` it selects wgpu.
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// Opens the device.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with the cause, or [`Error::Invalid`] if the request contradicts itself.
    pub fn open(self) -> Result<Device> {
        match (self.backend, self.index, self.tier) {
            (Backend::Wgpu, index, tier) | (Backend::Auto, index, tier @ Some(_)) => {
                wgpu::open(index.unwrap_or(0), tier)
            }
            (backend, _, Some(_)) => Err(Error::invalid(format!("wgpu has tiers, and {backend} has none"))),
            (Backend::Auto, None, None) => Ok(automatic()),
            (Backend::Auto, Some(_), None) => Err(Error::invalid("each backend numbers its own devices, so name one")),
            (Backend::Cuda, index, None) => cuda::open(index.unwrap_or(0)),
            (Backend::Cpu, None | Some(0), None) => Ok(hashfield_cpu::open()),
            (Backend::Cpu, Some(index), None) => Err(Error::unavailable("cpu", format!("there is no device {index}"))),
        }
    }
}

fn automatic() -> Device {
    let passed_over = |error: &Error| log::info!("{error}");
    let cuda = cuda::open(0).and_then(|device| cuda::find_compiler().map(|()| device));
    let gpu = cuda.inspect_err(passed_over).or_else(|_| wgpu::open_hardware().inspect_err(passed_over));
    gpu.unwrap_or_else(|_| hashfield_cpu::open())
}

/// A device, or a backend that has none.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct DeviceListing {
    /// Its backend.
    pub backend: Backend,
    /// Its number within the backend, for [`DeviceRequest::index`].
    pub index: usize,
    /// The name that its driver gives.
    pub name: Option<String>,
    /// The kernels that it gets: a compute capability, a [`Tier`] or an instruction set.
    pub tier: Option<String>,
    /// Why it cannot be opened.
    pub unavailable: Option<String>,
    /// Whether [`Backend::Auto`] takes it.
    pub automatic: bool,
    /// Why [`Backend::Auto`] never takes it.
    pub note: Option<String>,
}

impl DeviceListing {
    fn new(backend: Backend, index: usize, device: Result<Device>) -> Self {
        let info = device.as_ref().ok().map(Device::info);
        let software = backend == Backend::Wgpu && info.is_some_and(|info| !info.is_gpu);
        let is_limited = backend == Backend::Cuda && info.is_some() && cuda::find_compiler().is_err();
        Self {
            backend,
            index,
            name: info.map(|info| info.name.clone()),
            tier: info.map(|info| info.tier.clone()),
            unavailable: device.as_ref().err().map(|error| match error {
                Error::Unavailable { cause, .. } => cause.clone(),
                error => error.to_string(),
            }),
            automatic: false,
            note: software.then_some(SOFTWARE).or(is_limited.then_some(NO_NVRTC)).map(Into::into),
        }
    }
}

const NO_NVRTC: &str =
    "it lacks NVRTC, and runs only the tasks' default models; for those, the command takes it unasked";
const SOFTWARE: &str = "it emulates a GPU, far more slowly than the cpu backend runs";

/// Every backend's devices, in the order that [`Backend::Auto`] tries them. Each is opened for a moment, so the list
/// says what works and not only what is installed.
pub fn devices() -> Vec<DeviceListing> {
    let counts = [(Backend::Cuda, cuda::count()), (Backend::Wgpu, wgpu::count()), (Backend::Cpu, 1)];
    let indices = counts.into_iter().flat_map(|(backend, count)| (0..count.max(1)).map(move |index| (backend, index)));
    let mut list: Vec<_> = indices
        .map(|(backend, index)| DeviceListing::new(backend, index, DeviceRequest::new(backend).index(index).open()))
        .collect();
    let usable =
        |listing: &&mut DeviceListing| listing.index == 0 && listing.unavailable.is_none() && listing.note.is_none();
    list.iter_mut().find(usable).into_iter().for_each(|listing| listing.automatic = true);
    list
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(backend: &'static str) -> Result<Device> {
    Err(Error::unavailable(backend, format!("this build lacks the `{backend}` feature")))
}

mod cuda {
    use super::{Device, Result};

    pub fn count() -> usize {
        cfg_select! {
            feature = "cuda" => hashfield_cuda::device_count().unwrap_or(0),
            _ => 0,
        }
    }

    pub fn find_compiler() -> Result<()> {
        cfg_select! {
            feature = "cuda" => hashfield_cuda::find_compiler(),
            _ => super::left_out("cuda").map(drop),
        }
    }

    #[cfg_attr(not(feature = "cuda"), expect(unused_variables))]
    pub fn open(index: usize) -> Result<Device> {
        cfg_select! {
            feature = "cuda" => hashfield_cuda::open(index),
            _ => super::left_out("cuda"),
        }
    }
}

#[cfg(feature = "wgpu")]
mod wgpu {
    use hashfield_wgpu::{Adapter, adapters};

    use super::{Device, Error, Result, SOFTWARE, Tier};

    pub fn count() -> usize {
        adapters().len()
    }

    pub fn open(index: usize, tier: Option<Tier>) -> Result<Device> {
        let adapter = adapter(index)?;
        adapter.open(match tier {
            Some(Tier::Baseline) => hashfield_wgpu::Tier::Baseline,
            Some(Tier::Native) => hashfield_wgpu::Tier::Native,
            Some(Tier::Matrix) => hashfield_wgpu::Tier::Matrix,
            None => adapter.tier(),
        })
    }

    pub fn open_hardware() -> Result<Device> {
        match adapter(0)? {
            best if best.is_hardware() => best.open(best.tier()),
            best => Err(Error::unavailable("wgpu", format!("the best adapter is {}, and {SOFTWARE}", best.name()))),
        }
    }

    fn adapter(index: usize) -> Result<Adapter> {
        let all = adapters();
        let cause = match all.len() {
            0 => "no Vulkan, Metal or DirectX 12 adapter was found".into(),
            count => format!("there is no adapter {index}: {count} were found"),
        };
        all.into_iter().nth(index).ok_or_else(|| Error::unavailable("wgpu", cause))
    }
}

#[cfg(not(feature = "wgpu"))]
mod wgpu {
    use super::{Device, Result, Tier, left_out};

    pub fn count() -> usize {
        0
    }

    pub fn open(_: usize, _: Option<Tier>) -> Result<Device> {
        left_out("wgpu")
    }

    pub fn open_hardware() -> Result<Device> {
        left_out("wgpu")
    }
}
