//! The devices that trials run on.

use std::sync::OnceLock;

use hashfield_core::Device;

use super::{Need, Outcome, missing};

/// A backend, or one tier of it. The wgpu tiers share the best adapter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Cpu,
    WgpuBaseline,
    WgpuNative,
    WgpuMatrix,
    Cuda,
}

impl Target {
    pub const ALL: [Self; 5] =
        [Self::Cpu, Self::WgpuBaseline, Self::WgpuNative, Self::WgpuMatrix, Self::Cuda];

    /// The first part of its trials' names.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::WgpuBaseline => "wgpu-baseline",
            Self::WgpuNative => "wgpu-native",
            Self::WgpuMatrix => "wgpu-matrix",
            Self::Cuda => "cuda",
        }
    }

    /// The device that all trials share, opened at the first call.
    pub fn device(self) -> Outcome<&'static Device> {
        static DEVICES: [OnceLock<Outcome<Device>>; 5] = [const { OnceLock::new() }; 5];
        DEVICES[self as usize].get_or_init(|| self.open()).as_ref().map_err(Clone::clone)
    }

    /// A device of the caller's own, for a trial that watches its counters.
    pub fn open(self) -> Outcome<Device> {
        Err(missing(self.needs(), "the backend is not built"))
    }

    /// The words of `HASHFIELD_REQUIRE` that forbid skipping it.
    fn needs(self) -> &'static [Need] {
        match self {
            Self::Cpu => &[],
            Self::WgpuBaseline => &[Need::Wgpu, Need::Hardware],
            Self::WgpuNative => &[Need::Native],
            Self::WgpuMatrix => &[Need::Matrix],
            Self::Cuda => &[Need::Cuda],
        }
    }
}
