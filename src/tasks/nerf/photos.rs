//! The training photos and depth maps on the device.

use rayon::prelude::*;

use super::prior;
use super::stream::{Rota, Share, Stream};
use super::tone::Tone;
use super::views::Image;
use crate::camera::device::CAMERA_WORDS;
use crate::graph::Element;
use crate::rays::LensKinds;
use crate::{Array, Camera, Device, Graph, Result};

/// An image's row is its camera; where its first pixel is (in which part, and at which row); which of its pixels are
/// there; whether it is a depth map; and the number of its frame.
pub(super) const FIRST_PART: u32 = CAMERA_WORDS;
pub(super) const FIRST_ROW: u32 = CAMERA_WORDS + 1;
pub(super) const STRIDE: u32 = CAMERA_WORDS + 2;
pub(super) const TURN: u32 = CAMERA_WORDS + 3;
pub(super) const IS_DEPTH: u32 = CAMERA_WORDS + 4;
pub(super) const FRAME: u32 = CAMERA_WORDS + 5;
const IMAGE_WORDS: u32 = CAMERA_WORDS + 8;

/// The most words in one buffer, whatever the device allows: drivers find room for several of these more easily than
/// for one of many gigabytes.
const MAX_PART: u32 = 1 << 28;

/// How many pictures are decoded at once, which bounds the host's memory.
const DECODED_AT_ONCE: usize = 16;

/// Streaming replaces pixels once they have been drawn, unless that takes decoding more than so many for each ray.
const MAX_DECODED_PER_RAY: u32 = 128;

/// A photo gets this many rays for each that a depth map does.
const PHOTO_TURNS: u32 = 3;

/// The pixels of all images, or a [share](super::stream) of each, as one array cut into parts.
pub(super) struct Photos {
    device: Device,
    /// A row for each, which starts with its camera.
    pub images: Array,
    /// The order in which they get rays. A row is an image, how many turns it has had before, and how many it has in
    /// all.
    pub turns: Array,
    /// Each frame's [depth prior](prior::ranges).
    pub ranges: Array,
    /// Each with two words: its number, and the rows of a full part.
    pub parts: Vec<(Array, Array)>,
    pub lenses: LensKinds,
    pub tone: Tone,
    pub has_depth: bool,
    full: u32,
    /// Where each image starts in the array, and where the last ends.
    starts: Vec<u64>,
    stride: u32,
    stream: Option<Stream>,
}

impl Photos {
    /// Room for one in `stride` of the pixels of `images`, whose cameras have these `lenses`.
    pub fn new(device: &Device, images: &[Image], lenses: LensKinds, tone: Tone, stride: u32) -> Result<Self> {
        let full = device.info().max_buffer_words.min(MAX_PART) / tone.words() as u32;
        Self::in_parts(device, images, lenses, tone, [stride, full])
    }

    fn in_parts(
        device: &Device,
        images: &[Image],
        lenses: LensKinds,
        tone: Tone,
        [stride, full]: [u32; 2],
    ) -> Result<Self> {
        let (mut rows, mut starts, mut total, mut frames) = (Vec::new(), vec![0], 0, 0);
        for Image { camera, is_depth, .. } in images {
            frames += u32::from(!is_depth);
            rows.extend(camera.to_words().into_iter().chain(locate(total, full)));
            rows.extend([stride, 0, u32::from(*is_depth), frames - 1, 0, 0]);
            total += runs(camera, stride);
            starts.push(total);
        }
        let part = |(number, start): (u32, u64)| {
            let pixels =
                Array::zeros_of(device, Element::U32, (total - start).min(full.into()) as usize, tone.words())?;
            Ok((pixels, Array::from_words(device, 2, &[number, full])?))
        };
        let has_depth = images.iter().any(|image| image.is_depth);
        let turns = (0..PHOTO_TURNS).flat_map(|turn| {
            let all = move |image: &Image| if has_depth && !image.is_depth { PHOTO_TURNS } else { 1 };
            (0..).zip(images).map(move |(index, image)| [index, turn, all(image)]).filter(|[_, turn, all]| turn < all)
        });
        Ok(Self {
            device: device.clone(),
            parts: (0..).zip((0..total).step_by(full as usize)).map(part).collect::<Result<_>>()?,
            images: Array::from_words(device, IMAGE_WORDS as usize, &rows)?,
            turns: Array::from_words(device, 3, &turns.collect::<Vec<_>>())?,
            ranges: Array::zeros_of(device, Element::U32, frames as usize * prior::SIDE * prior::SIDE, 1)?,
            lenses,
            tone,
            has_depth,
            full,
            starts,
            stride,
            stream: None,
        })
    }

    /// Decodes and uploads the `images`, for a run that has had `steps` steps of about so many `rays`. The first are
    /// taken from the `earlier` photos, if those hold them whole.
    pub fn fill(&mut self, images: &[Image], earlier: Option<&Self>, steps: u64, rays: u32) -> Result<()> {
        let earlier = earlier.filter(|earlier| earlier.stride == 1 && self.stride == 1);
        let known = earlier.map_or(Ok(0), |earlier| self.copy(earlier))?;
        let mean_share = self.starts[images.len()] / images.len() as u64;
        let uses = u64::from(self.stride.div_ceil(MAX_DECODED_PER_RAY));
        let rota = Rota { stride: self.stride, interval: (uses * mean_share).div_ceil(rays.into()), tone: self.tone };
        for first in (known..images.len()).step_by(DECODED_AT_ONCE) {
            let group = (first..images.len().min(first + DECODED_AT_ONCE)).into_par_iter();
            let shares: Vec<_> = group.map(|image| rota.share_after(images, image, steps)).collect();
            shares.into_iter().try_for_each(|share| self.write(&share?))?;
            // Queued writes hold a copy of their data.
            self.device.finish()?;
        }
        if self.stride > 1 {
            log::info!("the photos are streamed: one pixel in {} is on the device at a time", self.stride);
        }
        self.stream = (self.stride > 1).then(|| Stream::start(images, rota, steps)).transpose()?;
        Ok(())
    }

    /// Queues the new pixels that are due before `step`.
    pub fn rotate(&mut self, step: u64) -> Result<()> {
        let share = self.stream.as_mut().and_then(|stream| stream.before(step, self.device.is_deterministic()));
        share.map_or(Ok(()), |share| self.write(&share))
    }

    /// Takes over all pixels of the `earlier` photos, and says of how many images they are.
    fn copy(&self, earlier: &Self) -> Result<usize> {
        let graph = Graph::new(&self.device);
        for ((from, _), (to, _)) in earlier.parts.iter().zip(&self.parts) {
            graph.for_each("nerf_keep_pixels", from, |thread| {
                (0..from.columns() as u32).for_each(|word| thread.row(to).set_int(word, thread.row(from).int(word)));
            })?;
        }
        graph.compile()?.run().map(|()| earlier.images.rows())
    }

    fn write(&self, Share { image, turn, words }: &Share) -> Result<()> {
        let (mut written, mut rest, width) = (self.starts[*image], words.as_slice(), self.tone.words());
        while !rest.is_empty() {
            let [part, start] = locate(written, self.full).map(|index| index as usize);
            let (pixels, _) = &self.parts[part];
            let (now, later) = rest.split_at(rest.len().min((pixels.rows() - start) * width));
            pixels.write_words(start * width, now)?;
            (written, rest) = (written + (now.len() / width) as u64, later);
        }
        self.images.write_words(image * IMAGE_WORDS as usize + TURN as usize, &[*turn])
    }
}

/// How many of a camera's pixels are on the device.
pub(super) fn runs(camera: &Camera, stride: u32) -> u64 {
    (u64::from(camera.size[0]) * u64::from(camera.size[1])).div_ceil(stride.into())
}

/// The part that holds a row of the array, and the place in it.
fn locate(row: u64, full: u32) -> [u32; 2] {
    [row / u64::from(full), row % u64::from(full)].map(|index| index as u32)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use glam::DVec3;

    use super::*;
    use crate::rays::{Cells, OccupancyGrid};
    use crate::tasks::nerf::control::Control;
    use crate::tasks::nerf::defaults::Situation;
    use crate::tasks::nerf::draw::{Drawing, Drawn};
    use crate::tasks::nerf::views::Views;
    use crate::{Bounds, Frame, Picture, Pose};

    const SIZES: [[u32; 2]; 3] = [[7, 5], [3, 11], [9, 9]];
    const RAYS: u32 = 1200;

    /// Each pixel's colour is its frame, column and row.
    fn frame(index: usize) -> Result<Frame> {
        let size @ [width, height] = SIZES[index];
        let pixels = (0..width * height).map(|i| [index as u8, (i % width) as u8, (i / width) as u8, 255]);
        let pose = Pose::look_at([3.0, index as f64, 1.0], [0.5; 3], [0.0, 0.0, 1.0]);
        Frame::new("frame", Camera::pinhole(size, 0.5).with_pose(pose), Picture::new(size, pixels.collect())?)
    }

    #[test]
    fn rays_pass_through_their_pixels_however_the_pictures_are_cut_and_streamed() -> Result<()> {
        let device = crate::Backend::Cpu.open()?;
        let frames: Vec<_> = (0..SIZES.len()).map(frame).collect::<Result<_>>()?;
        let cameras: Vec<_> = frames.iter().map(|frame| *frame.camera()).collect();
        let (bounds, settings) = (Bounds::new([0.5; 3], 1.0, 1)?, Situation::nominal(1).settings());
        let images = Views::new(frames, &bounds).images(&bounds, false);
        let grid = OccupancyGrid::full(&device, Cells::new(16, 1)?)?;
        let control = [Control { turns: 3, rays: RAYS, ..Control::default() }];
        let control = Array::from_words(&device, size_of::<Control>() / 4, &control)?;
        let cuts =
            [(1, 1000, 1), (1, 149, 1), (1, 148, 2), (1, 35, 5), (1, 16, 10), (2, 1000, 1), (7, 16, 2), (40, 2, 3)];
        for (stride, full, parts) in cuts {
            let mut photos = Photos::in_parts(&device, &images, LensKinds::of(&cameras), Tone::Srgb, [stride, full])?;
            photos.fill(&images, None, 5, RAYS)?;
            assert_eq!(photos.parts.len(), parts);
            let graph = Graph::new(&device);
            let drawing =
                Drawing { photos: &photos, control: &control, grid: &grid, settings: &settings, moments: None };
            let Drawn { rays, targets, .. } = drawing.record(&graph, RAYS)?;
            let draw = graph.compile()?;

            let mut seen = BTreeSet::new();
            for lap in 0..stride {
                draw.run()?;
                let (rays, words) = (rays.to_vec()?, targets.read_words()?.wait()?);
                let targets: Vec<_> = words.into_iter().step_by(targets.columns()).collect();
                for (ray, target) in rays.chunks(8).zip(&targets) {
                    let [frame, x, y, _] = target.to_le_bytes();
                    let expected = cameras[usize::from(frame)].ray([x, y].map(|at| f64::from(at) + 0.5)).unwrap();
                    let direction = glam::Vec3::from_slice(&ray[3..6]).as_dvec3();
                    let error = direction.distance(DVec3::from(expected.direction));
                    assert!(error <= 1e-5, "{target:x} in parts of {full}, on lap {lap} of {stride}");
                }
                seen.extend(targets);
                for step in (1..=3).map(|frame| 5 + 3 * u64::from(lap) + frame) {
                    let share = photos.stream.as_mut().and_then(|stream| stream.before(step, true));
                    share.iter().try_for_each(|share| photos.write(share))?;
                }
            }
            assert_eq!(seen.len(), 149, "every pixel comes up in {stride} laps");
        }
        Ok(())
    }
}
