//! How many of the training pixels the device gets.

use crate::{Array, Device, Error, Result};

use super::photos;
use crate::Camera;

/// The most bytes of pixels, unless the device has room for all twice over. The fastest GPU takes many seconds to draw
/// as many, so more would teach nothing that streaming does not.
const USUAL_BYTES: u64 = 2 << 30;

/// What is kept free for rendering a view, on a GPU and elsewhere.
const GPU_RENDER_BYTES: u64 = 64 << 20;
const CPU_RENDER_BYTES: u64 = 4 << 20;

/// With less of a photo than this many pixels, steps would draw the same ones over and over.
const LEAST_SHARE: u64 = 1024;

/// What `prepare` makes for the least stride at which the pixels of `cameras`, of so many `words` each, fit on the
/// device. Room is left to render, and to save a model of so many `parameters`.
pub(super) fn fit<T>(
    device: &Device,
    (cameras, words): (&[Camera], usize),
    parameters: usize,
    prepare: impl Fn(u32) -> Result<T>,
) -> Result<T> {
    let rendering = if device.info().is_gpu { GPU_RENDER_BYTES } else { CPU_RENDER_BYTES };
    let spare = (rendering / 4 + parameters as u64).min(device.info().max_buffer_words.into());
    let attempt = |stride| {
        let before = accounted(device);
        let _spare = Array::zeros(device, spare as usize, 1)?;
        let prepared = prepare(stride)?;
        device.check_room("a step's scratch memory", accounted(device).saturating_sub(before))?;
        Ok(prepared)
    };
    // Only the backend knows what a step needs, and not every device says what it has.
    let mut stride = first_stride(cameras, words, device.free_bytes());
    loop {
        match attempt(stride) {
            Err(Error::OutOfMemory { .. }) if stride < last_stride(cameras) => {
                stride = last_stride(cameras).min(2 * stride);
            }
            outcome => return outcome,
        }
        // Memory is freed in the queue's order.
        device.finish()?;
    }
}

/// The bytes in use and those that are free. The sum grows by what a backend takes for itself, which no limit sees.
fn accounted(device: &Device) -> u64 {
    device.free_bytes().map_or(0, |free| free + device.counters().bytes)
}

fn pixels(cameras: &[Camera]) -> u64 {
    cameras.iter().map(|camera| photos::runs(camera, 1)).sum()
}

/// The least stride that might fit in so many `free` bytes.
fn first_stride(cameras: &[Camera], words: usize, free: Option<u64>) -> u32 {
    let (all, free) = (4 * words as u64 * pixels(cameras), free.unwrap_or(USUAL_BYTES));
    let stride = if all <= free / 2 { 1 } else { all.div_ceil(free.clamp(1, USUAL_BYTES)) };
    stride.min(last_stride(cameras).into()) as u32
}

fn last_stride(cameras: &[Camera]) -> u32 {
    (pixels(cameras) / cameras.len() as u64 / LEAST_SHARE).max(1) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stride_grows_until_the_device_has_room() -> Result<()> {
        let (device, cameras) = (crate::Backend::Cpu.open()?, [Camera::pinhole([1000, 1000], 1.0); 3]);
        let holding = |bytes| {
            fit(&device, (&cameras, 1), 0, |stride| match 4 * pixels(&cameras) / u64::from(stride) <= bytes {
                true => Ok(stride),
                false => Err(Error::out_of_memory("the step", bytes)),
            })
        };
        for (bytes, stride) in [(13_000_000, 1), (11_000_000, 2), (2_000_000, 8)] {
            assert_eq!(holding(bytes)?, stride);
        }
        assert!(matches!(holding(10_000), Err(Error::OutOfMemory { .. })));
        Ok(())
    }

    #[test]
    fn large_sets_are_streamed_unless_there_is_plenty_of_room() {
        let cameras = [Camera::pinhole([4000, 3000], 1.0); 300];
        let strides = [None, Some(80 << 30), Some(4 << 30), Some(1 << 30), Some(0)];
        assert_eq!(strides.map(|free| first_stride(&cameras, 1, free)), [7, 1, 7, 14, 11_718]);
    }
}
