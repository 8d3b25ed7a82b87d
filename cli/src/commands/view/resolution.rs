//! How many pixels the device renders in a moment.

use std::time::Duration;

/// The longest that the worker should be deaf to the window.
pub const SLICE: Duration = Duration::from_millis(50);

/// Fewer pixels show nothing, and cost about as much.
const MIN_PIXELS: f64 = 64.0 * 48.0;

/// The most that one picture changes the estimate by, since one that compiled a kernel says little about the next.
const MAX_CHANGE: f64 = 4.0;

/// A running estimate of the pixels in a [`SLICE`].
pub struct Resolution {
    pixels: f64,
}

impl Resolution {
    pub fn new() -> Self {
        Self { pixels: MIN_PIXELS }
    }

    /// The largest size up to `full`, and of its shape, that takes so many `slices`.
    pub fn size(&self, full: [u32; 2], slices: f64) -> [u32; 2] {
        let scale = (slices * self.pixels / area(full)).sqrt();
        // Nearly all is not worth the blur, nor a second pass.
        full.map(|side| if scale > 0.9 { side } else { ((f64::from(side) * scale) as u32).max(1) })
    }

    /// How many rows of this `width` take a slice.
    pub fn rows(&self, width: u32) -> u32 {
        (self.pixels / f64::from(width)).ceil() as u32
    }

    /// Learns from a picture. An empty one is no promise for the next, which may turn back to the subject.
    pub fn record(&mut self, size: [u32; 2], time: Duration, is_empty: bool) {
        let measured = area(size) * SLICE.div_duration_f64(time);
        let most = if is_empty { self.pixels } else { self.pixels.min(area(size)) * MAX_CHANGE };
        self.pixels = measured.min(most).max(self.pixels / MAX_CHANGE).max(MIN_PIXELS);
    }
}

fn area([width, height]: [u32; 2]) -> f64 {
    f64::from(width) * f64::from(height)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: [u32; 2] = [1600, 900];

    /// The size after a few pictures on a device that takes `fixed` seconds for each, and so many for each pixel.
    fn settle(resolution: &mut Resolution, fixed: f64, per_pixel: f64, is_empty: bool) -> [u32; 2] {
        for _ in 0..12 {
            let size = resolution.size(FULL, 1.0);
            resolution.record(size, Duration::from_secs_f64(fixed + per_pixel * area(size)), is_empty);
        }
        resolution.size(FULL, 1.0)
    }

    #[test]
    fn it_follows_the_device_up_and_down() {
        let mut resolution = Resolution::new();
        assert_eq!(settle(&mut resolution, 0.0, 0.0, false), FULL);
        let [width, height] = settle(&mut resolution, 0.01, 1e-6, false);
        assert!((39_000..=40_000).contains(&(width * height)) && (width * 9 / 16).abs_diff(height) <= 1);
        assert_eq!(resolution.rows(FULL[0]), 25);
        assert_eq!(settle(&mut resolution, 1.0, 1e-3, false), [73, 41]);
        assert_eq!(resolution.size([9000, 1], 1.0)[1], 1);
    }

    #[test]
    fn looking_at_nothing_does_not_raise_it() {
        let mut resolution = Resolution::new();
        let before = settle(&mut resolution, 0.0, 1e-6, false);
        assert_eq!(settle(&mut resolution, 0.0, 1e-9, true), before);
    }
}
