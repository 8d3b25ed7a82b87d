//! A TIFF file with a page for each slice. ImageJ, OME and tifffile each describe the pages' order in their own way.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use hashfield_core::{Error, Result};
use serde_json::Value;
use tiff::tags::SampleFormat;

use super::layout::{Axis, Encoding, Layout};
use super::{spaced, unreadable};
use crate::Volume;
use crate::formats::picture::{MAX_PIXELS_PER_BYTE, Pages, Shape};

/// What the first page's description says.
struct Description {
    /// The axes that the pages run along, the fastest first.
    axes: Vec<(Axis, u64)>,
    spacing: [f64; 3],
    /// The slope and the intercept that turn a number into a value.
    calibration: [f64; 2],
}

pub(super) fn has_slices(file: impl Read + Seek) -> bool {
    Pages::survey(file)
        .is_ok_and(|pages| pages.count() > 1 || Description::of(&pages).is_ok_and(|found| found.pages() > 1))
}

pub(super) fn parse(mut file: impl Read + Seek, length: u64, path: &Path) -> Result<Volume> {
    let pages = Pages::survey(&mut file).map_err(Error::invalid)?.for_data();
    let Shape { size: [width, height], samples, .. } = pages.shape;
    let description = Description::of(&pages)?;
    let page_axes = [(Axis::Channel, samples as u64), (Axis::X, width.into()), (Axis::Y, height.into())];
    let mut layout = Layout::new(page_axes.into_iter().chain(description.axes.iter().copied()))?;
    if (layout.count() / samples) as u64 > length.saturating_mul(MAX_PIXELS_PER_BYTE) {
        return Err(Error::invalid(format!("{length} bytes cannot hold the {} values that it claims", layout.count())));
    }
    if pages.others > 0 {
        log::warn!("{}: {} pages have another shape than the first, and are left out", path.display(), pages.others);
    }

    let (mut bytes, [slope, intercept]) = (Vec::new(), description.calibration);
    file.rewind().and_then(|()| file.by_ref().take(1).read_to_end(&mut bytes)).map_err(unreadable)?;
    let volume = match pages.first_strip {
        _ if description.pages() == pages.count() as u64 => {
            file.read_to_end(&mut bytes).map_err(unreadable)?;
            let (width, height) = (width as usize, height as usize);
            let decoded = pages.decode(bytes, |page| {
                (0..height).try_for_each(|y| {
                    let value = |index| slope * page.sample(y * width + index / samples, index % samples) + intercept;
                    Ok(layout.extend(&(0..width * samples).map(value).collect::<Vec<_>>())?)
                })
            });
            decoded.map_err(Error::invalid).and_then(|()| layout.finish())?
        }
        // Past 4 GiB, ImageJ describes only the first page, and the others follow its pixels.
        Some(start) if pages.count() == 1 && !pages.is_compressed && !pages.description.contains("<OME") => {
            let letter = match pages.shape.format {
                SampleFormat::IEEEFP => 'f',
                SampleFormat::Int => 'i',
                _ => 'u',
            };
            let encoding = Encoding::new(format!("{letter}{}", pages.shape.bits).parse()?, bytes == b"M");
            file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
            let data = file.take(layout.count() as u64 * encoding.scalar.bytes() as u64);
            layout.read(data, Encoding { slope, intercept, ..encoding })?
        }
        _ => {
            let cause = format!("its description tells of {} pages, but it has {}", description.pages(), pages.count());
            return Err(Error::invalid(cause));
        }
    };
    spaced(volume, description.spacing)
}

impl Description {
    fn of(pages: &Pages) -> Result<Self> {
        // Without a step between the slices, only the pixels' proportions are known.
        let [x, y] = pages.resolution.unwrap_or([1.0; 2]);
        let plain =
            Self { axes: vec![(Axis::Z, pages.count() as u64)], spacing: [1.0, x / y, 1.0], calibration: [1.0, 0.0] };
        let text = pages.description.trim();
        let mut found = if text.starts_with("ImageJ=") {
            plain.imagej(text, [x, y])
        } else if text.contains("<OME") {
            plain.ome(text, pages.shape.samples)?
        } else if let Ok(json) = serde_json::from_str(text) {
            plain.tifffile(&json, pages)?
        } else {
            plain
        };
        // A series without slices, such as one in time, is stacked along z.
        found.axes.retain(|&(_, length)| length != 1);
        if found.axes.iter().all(|&(axis, _)| axis != Axis::Z) {
            found.axes.last_mut().into_iter().for_each(|(axis, _)| *axis = Axis::Z);
        }
        Ok(found)
    }

    fn pages(&self) -> u64 {
        self.axes.iter().fold(1, |count, &(_, length)| count.saturating_mul(length))
    }

    /// Lines of `key=value`. Channels vary fastest, then slices, then frames.
    fn imagej(self, text: &str, resolution: [f64; 2]) -> Self {
        let get = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let number = |key: &str| get(key).and_then(|value| value.trim().parse::<f64>().ok());
        let [channels, slices, frames] = ["channels", "slices", "frames"].map(|key| number(key).unwrap_or(1.0) as u64);
        let axes = match channels.max(slices).max(frames) {
            1 => vec![(Axis::Z, number("images").map_or(self.pages(), |images| images as u64))],
            _ => vec![(Axis::Channel, channels), (Axis::Z, slices), (Axis::Channel, frames)],
        };
        let spacing = match number("spacing") {
            None if get("unit").is_none() => self.spacing,
            step => [1.0 / resolution[0], 1.0 / resolution[1], step.unwrap_or(1.0)],
        };
        // Function 0 is a straight line. It is how ImageJ stores signed 16-bit values.
        let line = number("c1").zip(number("c0")).filter(|_| number("cf") == Some(0.0));
        Self { axes, spacing, calibration: line.map_or(self.calibration, Into::into) }
    }

    /// The element `Pixels` of OME-XML.
    fn ome(self, text: &str, samples: usize) -> Result<Self> {
        let document =
            roxmltree::Document::parse(text).map_err(|cause| Error::invalid(format!("its OME-XML: {cause}")))?;
        let Some(pixels) = document.descendants().find(|node| node.tag_name().name() == "Pixels") else {
            return Ok(self);
        };
        let number = |key: String| pixels.attribute(key.as_str()).and_then(|value| value.parse::<f64>().ok());
        let axis = |letter| {
            let length = number(format!("Size{letter}")).unwrap_or(1.0) as u64;
            match letter {
                'Z' => (Axis::Z, length),
                'C' => (Axis::Channel, (length / samples as u64).max(1)),
                _ => (Axis::Channel, length),
            }
        };
        let axes = pixels.attribute("DimensionOrder").unwrap_or("XYZCT").chars().skip(2).map(axis).collect();
        let micrometres = |letter| {
            let unit = match pixels.attribute(format!("PhysicalSize{letter}Unit").as_str()) {
                Some("Å") => 1e-4,
                Some("nm") => 1e-3,
                Some("mm") => 1e3,
                Some("cm") => 1e4,
                Some("m") => 1e6,
                _ => 1.0,
            };
            Some(unit * number(format!("PhysicalSize{letter}"))?)
        };
        let spacing =
            micrometres('X').map_or(self.spacing, |x| ['X', 'Y', 'Z'].map(|letter| micrometres(letter).unwrap_or(x)));
        Ok(Self { axes, spacing, ..self })
    }

    /// JSON with the `shape` of the array that was saved, and perhaps a letter for each of its `axes`.
    fn tifffile(self, json: &Value, pages: &Pages) -> Result<Self> {
        let shape: Vec<_> = json["shape"].as_array().into_iter().flatten().filter_map(Value::as_u64).collect();
        let letters: Vec<_> = json["axes"].as_str().unwrap_or_default().chars().collect();
        let Shape { size: [width, height], samples, .. } = pages.shape;
        let page = (u64::from(width) * u64::from(height)).saturating_mul(samples as u64);
        let is_page = |&at: &usize| shape[at..].iter().fold(1, |size: u64, &side| size.saturating_mul(side)) == page;
        let leading = (0..(0..shape.len()).find(is_page).unwrap_or(0)).filter(|&at| shape[at] > 1);
        let axis = |at: usize| (if letters.get(at) == Some(&'Z') { Axis::Z } else { Axis::Channel }, shape[at]);
        let axes: Vec<_> = leading.rev().map(axis).collect();
        if axes.len() > 1 && !letters.contains(&'Z') {
            return Err(Error::invalid(format!(
                "it holds an array of shape {shape:?}, and does not say which axis is z: save it with metadata={{'axes': 'CZYX'}} or the like"
            )));
        }
        // A file that was written a page at a time describes only that page.
        let axes = if axes.is_empty() { self.axes } else { axes };
        let spacing =
            json["spacing"].as_f64().zip(pages.resolution).map_or(self.spacing, |(z, [x, y])| [1.0 / x, 1.0 / y, z]);
        Ok(Self { axes, spacing, ..self })
    }
}
