//! Choosing a device.

mod cuda;
mod listing;
mod wgpu;

use std::fmt;
use std::str::FromStr;

use hashfield_core::{Device, Error, Result, block_on};
use serde::Serialize;

pub use self::listing::{DeviceListing, devices};

/// A way of running kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Backend {
    /// CUDA, else a hardware wgpu adapter, else the CPU. It logs why it passed over each, and runs any model: without
    /// NVRTC, it [leaves CUDA](Device::or_else) for the next of those once it needs a kernel that is not shipped.
    #[default]
    Auto,
    /// NVIDIA GPUs from Turing on. The driver is enough for the tasks' default models; any other needs NVRTC too, and
    /// gives [`Error::Unavailable`] without it.
    Cuda,
    /// Any GPU, through Vulkan, Metal, DirectX 12 or WebGPU.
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
    /// The adapter's own limits, and whichever it has of subgroups and float atomics.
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
    /// A GPU first has to pass a self-check, once for each driver. A tier that is wrong, refused or slower than the next,
    /// or whose check crashed a process, is stepped down from with a warning.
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
    checks_again: bool,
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

    /// This tier and no other. With `Auto` it selects wgpu. If it has failed the self-check, it is checked again.
    pub fn tier(self, tier: Tier) -> Self {
        Self { tier: Some(tier), ..self }
    }

    /// Repeats the self-check and its timing, but for a tier that has crashed a process. It needs a backend other than `Auto`.
    pub fn check_again(self) -> Self {
        Self { checks_again: true, ..self }
    }

    /// Opens the device.
    ///
    /// # Errors
    /// [`Error::Unavailable`], with the cause, or [`Error::Invalid`] if the request contradicts itself.
    pub fn open(self) -> Result<Device> {
        block_on(self.open_async())
    }

    /// As [`open`](Self::open), without waiting for a wgpu device: the way to WebGPU in a browser. A thread must finish
    /// one before it begins another.
    pub async fn open_async(self) -> Result<Device> {
        match (self.backend, self.index, self.tier) {
            (Backend::Wgpu, index, tier) | (Backend::Auto, index, tier @ Some(_)) => {
                wgpu::open(index, tier, self.checks_again).await
            }
            (backend, _, Some(_)) => Err(Error::invalid(format!("wgpu has tiers, and {backend} has none"))),
            (Backend::Auto, Some(_), None) => Err(Error::invalid("each backend numbers its own devices, so name one")),
            (Backend::Auto, ..) if self.checks_again => Err(Error::invalid("name the backend that is to be checked")),
            (Backend::Auto, None, None) => Ok(automatic().await),
            (Backend::Cuda, index, None) => cuda::open(index.unwrap_or(0), self.checks_again),
            (Backend::Cpu, None | Some(0), None) => Ok(hashfield_cpu::open()),
            (Backend::Cpu, Some(index), None) => Err(Error::unavailable("cpu", format!("there is no device {index}"))),
        }
    }
}

async fn automatic() -> Device {
    let or_cpu = |device: Result<Device>| device.inspect_err(passed_over).unwrap_or_else(|_| hashfield_cpu::open());
    match cuda::open(0, false) {
        Ok(device) if cuda::has_compiler() => device,
        Ok(device) => device.or_else(move || or_cpu(block_on(wgpu::open_hardware()))),
        Err(error) => {
            // A GPU that opens and then fails its check is news to the user. One that is absent or too old is not.
            if cuda::is_present() {
                log::warn!("{error}")
            } else {
                passed_over(&error)
            }
            or_cpu(wgpu::open_hardware().await)
        }
    }
}

fn passed_over(error: &Error) {
    log::info!("{error}");
}

#[cfg(not(all(feature = "cuda", feature = "wgpu")))]
fn left_out(backend: &'static str) -> Result<Device> {
    Err(Error::unavailable(backend, format!("this build lacks the `{backend}` feature")))
}
