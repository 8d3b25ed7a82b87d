//! What a file says about its pixels besides their values, so that a picture is written as it was read.

use serde::{Deserialize, Serialize};

/// How finely the values were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Depth {
    /// The picture came from no file.
    #[default]
    Unknown,
    Eight,
    Sixteen,
    /// Floats, or integers that are not shares of a full brightness.
    Unbounded,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Format {
    pub depth: Depth,
    /// The names of colour and alpha. Empty if they are the usual ones.
    pub names: Vec<Channel>,
    /// The channels besides those.
    pub extras: Vec<Channel>,
    /// The names of an EXR's parts, if it has several.
    pub parts: Vec<String>,
    /// Absent if the pixels are the whole frame.
    pub windows: Option<Windows>,
    pub pixel_aspect: Option<f32>,
    /// CIE x and y of red, green, blue and white.
    pub chromaticities: Option<[[f32; 2]; 4]>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub part: usize,
    pub name: String,
}

/// OpenEXR's two rectangles. A region render fills less than its frame, and overscan more.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Windows {
    /// The pixels that there are.
    pub data: Window,
    /// The frame that is shown.
    pub display: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub corner: [i32; 2],
    pub size: [u32; 2],
}

impl Windows {
    /// The same frame, where the data has been resampled to `size`.
    pub fn resized(self, size: [u32; 2]) -> Self {
        let scaled =
            |value: f64, axis: usize| (value * f64::from(size[axis]) / f64::from(self.data.size[axis].max(1))).round();
        let [data, display] = [self.data, self.display].map(|window| Window {
            corner: [0, 1].map(|axis| scaled(window.corner[axis].into(), axis) as i32),
            size: [0, 1].map(|axis| (scaled(window.size[axis].into(), axis) as u32).max(1)),
        });
        Self { data: Window { size, ..data }, display }
    }
}

impl Window {
    /// The smallest window around both.
    pub fn union(self, other: Self) -> Self {
        let corner = [0, 1].map(|axis| self.corner[axis].min(other.corner[axis]));
        let reach =
            |window: Self, axis: usize| window.corner[axis].abs_diff(corner[axis]).saturating_add(window.size[axis]);
        Self { corner, size: [0, 1].map(|axis| reach(self, axis).max(reach(other, axis))) }
    }

    /// For each pixel that two windows share, its index in this one and in the `other`.
    pub fn overlap(self, other: Self) -> impl Iterator<Item = (usize, usize)> {
        let [columns, rows] = [0, 1].map(|axis| {
            let end = |window: Self| i64::from(window.corner[axis]) + i64::from(window.size[axis]);
            i64::from(self.corner[axis].max(other.corner[axis]))..end(self).min(end(other))
        });
        let index = |Self { corner, size }: Self, x: i64, y: i64| {
            ((y - i64::from(corner[1])) * i64::from(size[0]) + x - i64::from(corner[0])) as usize
        };
        rows.flat_map(move |y| columns.clone().map(move |x| (index(self, x, y), index(other, x, y))))
    }
}
