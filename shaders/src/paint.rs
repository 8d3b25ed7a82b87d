//! The shader that draws an array of pixels.

use hashfield_core::graph::Array;

use crate::WINDOW_WORDS;
use crate::template::wgsl;

/// A vertex and a fragment shader that fill their target with `pixels`, a picture of `size` with 1 to 4 channels.
/// Binding 0 of group 0 is the [window](WINDOW_WORDS) around the array.
pub fn paint(pixels: &Array, [width, height]: [u32; 2]) -> String {
    let (mut out, layout) = (String::new(), pixels.layout());
    wgsl!("paint")
        .number("WIDTH", width)
        .number("HEIGHT", height)
        .number("FIRST", pixels.view().offset() % WINDOW_WORDS + layout.range().start)
        .number("STRIDE", layout.stride())
        .flag("COLOR", pixels.columns() >= 3)
        .flag("ALPHA", pixels.columns().is_multiple_of(2))
        .number("LAST", pixels.columns() as u32 - 1)
        .expand(false, &mut out);
    out
}
