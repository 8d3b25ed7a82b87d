//! How much memory an adapter has. wgpu does not tell, so each API is asked.

#![cfg_attr(not(target_family = "wasm"), expect(unsafe_code, reason = "wgpu gives the APIs' own handles only so"))]

use crate::Adapter;

/// A discrete GPU's own memory, or all that any other may take of the machine's.
pub(crate) fn installed(adapter: &Adapter) -> Option<u64> {
    let bytes = match adapter.info.backend {
        #[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
        wgpu::Backend::Vulkan => vulkan(adapter),
        #[cfg(windows)]
        wgpu::Backend::Dx12 => dx12(adapter),
        #[cfg(target_vendor = "apple")]
        wgpu::Backend::Metal => metal(adapter),
        _ => None,
    };
    bytes.filter(|&bytes| bytes > 0)
}

#[cfg(any(windows, target_os = "linux", target_os = "android", target_os = "freebsd"))]
fn vulkan(adapter: &Adapter) -> Option<u64> {
    const DEVICE_LOCAL: u32 = 1;
    // SAFETY: the handles are alive for as long as the adapter is, and are only asked a question.
    let memory = unsafe {
        let raw = adapter.adapter.as_hal::<wgpu::hal::api::Vulkan>()?;
        raw.shared_instance().raw_instance().get_physical_device_memory_properties(raw.raw_physical_device())
    };
    let heaps = memory.memory_heaps_as_slice().iter();
    match adapter.is_discrete() {
        true => heaps.filter(|heap| heap.flags.as_raw() & DEVICE_LOCAL != 0).map(|heap| heap.size).max(),
        false => Some(heaps.map(|heap| heap.size).sum()),
    }
}

#[cfg(windows)]
fn dx12(adapter: &Adapter) -> Option<u64> {
    // SAFETY: the handle is alive for as long as the adapter is, and is only asked a question.
    let about = unsafe { adapter.adapter.as_hal::<wgpu::hal::api::Dx12>()?.raw_adapter().GetDesc1() }.ok()?;
    Some((about.DedicatedVideoMemory + if adapter.is_discrete() { 0 } else { about.SharedSystemMemory }) as u64)
}

#[cfg(target_vendor = "apple")]
fn metal(adapter: &Adapter) -> Option<u64> {
    use objc2_metal::MTLDevice;
    // SAFETY: the handle is alive for as long as the adapter is, and is only asked a question.
    let raw = unsafe { adapter.adapter.as_hal::<wgpu::hal::api::Metal>() }?;
    Some(raw.raw_device().recommendedMaxWorkingSetSize())
}
