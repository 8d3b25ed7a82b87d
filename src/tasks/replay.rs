//! A view as work that can be recorded once, and repeated for any camera without this library.

use serde::Serialize;

use crate::{Array, Pose, Result};

/// The values of a pixel: premultiplied sRGB, alpha and distance.
pub(crate) const PIXEL_COLUMNS: usize = 5;

/// Whoever repeats it writes a pinhole camera in grid space over the first of its `words`, and fills in the `slots`.
pub(crate) struct Replay {
    pub words: Array,
    pub slots: Slots,
    /// A row for each pixel of the camera, whose sides, rounded up to multiples of 8, multiply to no more than it has.
    pub pixels: Array,
    /// Queues the work.
    pub run: Box<dyn Fn() -> Result<()>>,
}

/// A photo's pose in grid space, and its corrections of colour.
type PhotoColors = (Pose, Vec<f32>);

/// Where the other words go that change from view to view.
#[derive(Default, Serialize)]
pub(crate) struct Slots {
    /// That product.
    pub rays: Option<u32>,
    /// From 0 to 1, as is where a volume is cut.
    pub time: Option<u32>,
    pub slice: Option<u32>,
    /// The corrections of colour, as they are blended from these photos'.
    pub colors: Option<(u32, Vec<PhotoColors>)>,
}
