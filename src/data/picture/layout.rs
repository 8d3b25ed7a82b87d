//! A picture as one table of all its channels, which is what a field is fitted to, and back.

use std::borrow::Cow;

use hashfield_core::{Error, Result};
use serde::{Deserialize, Serialize};

use super::format::{Format, Window};
use super::{ColorSpace, FloatPicture, area, check_length, check_size};

/// Alpha is a cut-out's if no more than one pixel in so many is translucent.
const EDGE_PIXELS: usize = 10;

/// What the columns of a table are: colour, any alpha, and then the format's extra channels.
#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) space: ColorSpace,
    /// Those of colour and alpha.
    pub(crate) channels: usize,
    /// Whether the colours are not premultiplied.
    pub(crate) is_straight: bool,
    pub(crate) format: Format,
}

impl Layout {
    pub(crate) fn colors(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }
}

impl FloatPicture {
    /// The layout that loses nothing. Premultiplying only suits a cut-out on black: in a texture, alpha may be a mask or
    /// a roughness, and the colours count whatever it is.
    pub(crate) fn layout(&self) -> Layout {
        let (mut translucent, mut hides_color) = (0, false);
        for pixel in self.straight.iter().flat_map(|values| values.chunks_exact(self.channels)) {
            let (colors, alpha) = (&pixel[..self.channels - 1], pixel[self.channels - 1]);
            translucent += usize::from(0.0 < alpha && alpha < 1.0);
            hides_color |= alpha == 0.0 && colors.iter().any(|&color| color != 0.0);
        }
        let is_straight = hides_color || translucent * EDGE_PIXELS > area(self.size);
        Layout { space: self.space, channels: self.channels, is_straight, format: self.format.clone() }
    }

    /// The number of columns and the table, as near to a `layout` as its own channels allow.
    pub(crate) fn rows(&self, layout: &Layout) -> (usize, Cow<'_, [f32]>) {
        if self.space != layout.space {
            let converted = self.to_space(layout.space);
            let (columns, rows) = converted.rows(layout);
            return (columns, rows.into_owned().into());
        }
        let values = match &self.straight {
            Some(straight) if layout.is_straight => Cow::Borrowed(&straight[..]),
            None if layout.is_straight => {
                let mut picture = self.clone();
                picture.map_colors(|color, alpha| if alpha > 0.0 { color / alpha } else { 0.0 });
                picture.values.into()
            }
            _ => Cow::Borrowed(&self.values[..]),
        };
        if self.extras.is_empty() || layout.format.extras.is_empty() {
            return (self.channels, values);
        }
        let extras = self.format.extras.len();
        let rows = values.chunks_exact(self.channels).zip(self.extras.chunks_exact(extras));
        (self.channels + extras, rows.flat_map(|(own, extra)| own.iter().chain(extra)).copied().collect())
    }

    /// Undoes [`rows`](Self::rows), at any `size`.
    pub(crate) fn from_rows(size: [u32; 2], layout: &Layout, rows: Vec<f32>) -> Result<Self> {
        let Layout { space, channels, is_straight, mut format } = layout.clone();
        if !(1..=4).contains(&channels) || ![0, channels].contains(&format.names.len()) {
            return Err(Error::invalid(format!(
                "a picture cannot have {channels} channels of the names {:?}",
                format.names
            )));
        }
        let columns = channels + format.extras.len();
        check_length(size, columns, rows.len(), "values")?;
        format.windows = format.windows.map(|windows| windows.resized(size));
        for Window { corner, size } in format.windows.iter().flat_map(|windows| [windows.data, windows.display]) {
            check_size(size).map_err(Error::invalid)?;
            if corner.iter().any(|x| x.unsigned_abs() >= 1 << 29) {
                return Err(Error::invalid(format!("a picture's window cannot start at {corner:?}")));
            }
        }
        let part = |range: std::ops::Range<usize>| {
            rows.chunks_exact(columns).flat_map(|row| &row[range.clone()]).copied().collect()
        };
        let picture = Self {
            extras: part(channels..columns),
            format,
            ..Self::unchecked(size, channels, space, part(0..channels))
        };
        Ok(if is_straight { picture.premultiplied() } else { picture })
    }

    /// The picture with a function applied to each value of colour and alpha.
    pub(crate) fn map(&self, f: impl Fn(f32) -> f32) -> Self {
        let mut picture = self.clone();
        picture.values.iter_mut().chain(picture.straight.iter_mut().flatten()).for_each(|value| *value = f(*value));
        picture
    }
}
