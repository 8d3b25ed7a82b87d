//! The training pictures on the device, and the kernel that draws rays through their pixels.

use rayon::prelude::*;

use super::control::{self, Draw};
use super::motion::MIDDLE;
use super::prior;
use super::stream::{self, IGNORED, Rota, Share, Stream};
use crate::camera::device::CAMERA_WORDS;
use crate::graph::{Element, Random, Thread};
use crate::rays::{DeviceCamera, LensKinds, OccupancyGrid, Ray, Triple};
use crate::{Array, Camera, Device, Flag, Frame, Graph, Int, Real, Result, RowCount};

/// A frame's row is its camera, where its first pixel is (in which part, and at which word), and which of its
/// pixels are there.
const FIRST_PART: u32 = CAMERA_WORDS;
const FIRST_WORD: u32 = CAMERA_WORDS + 1;
const STRIDE: u32 = CAMERA_WORDS + 2;
const TURN: u32 = CAMERA_WORDS + 3;
const FRAME_WORDS: u32 = CAMERA_WORDS + 4;

/// The most pixels in one buffer, whatever the device allows: drivers find room for several of these more easily than
/// for one of many gigabytes.
const MAX_PART: u32 = 1 << 28;

/// How many pictures are decoded at once, which bounds the host's memory.
const DECODED_AT_ONCE: usize = 16;

/// Streaming replaces pixels once they have been drawn, unless that takes decoding more than so many for each ray.
const MAX_DECODED_PER_RAY: u32 = 128;

/// The steps of the R2 sequence (Roberts 2018), in units of 2⁻³². Any run of it covers a picture evenly.
const R2: [u32; 2] = [0xc13f_a9a9, 0x91e1_0da5];

/// The pixels of all frames, or a [share](super::stream) of each, one RGBA word each, as one array cut into parts.
pub(super) struct Photos {
    device: Device,
    /// A row for each, which starts with its camera.
    pub frames: Array,
    /// Each frame's [depth prior](prior::ranges).
    ranges: Array,
    /// Each with two words: its number, and the length of a full part.
    parts: Vec<(Array, Array)>,
    full: u32,
    /// Where each frame starts in the array, and where the last ends.
    starts: Vec<u64>,
    stride: u32,
    stream: Option<Stream>,
    lenses: LensKinds,
}

impl Photos {
    /// Room for one in `stride` of the pixels of `cameras`, which are in grid space.
    pub fn new(device: &Device, cameras: &[Camera], stride: u32) -> Result<Self> {
        Self::in_parts(device, cameras, stride, device.info().max_buffer_words.min(MAX_PART))
    }

    fn in_parts(device: &Device, cameras: &[Camera], stride: u32, full: u32) -> Result<Self> {
        let (mut rows, mut starts, mut total) = (Vec::new(), vec![0], 0);
        for camera in cameras {
            rows.extend(camera.to_words().into_iter().chain(locate(total, full)).chain([stride, 0]));
            total += runs(camera, stride);
            starts.push(total);
        }
        let part = |(number, start): (u32, u64)| {
            let pixels = Array::zeros_of(device, Element::U32, (total - start).min(full.into()) as usize, 1)?;
            Ok((pixels, Array::from_words(device, 2, &[number, full])?))
        };
        let parts = (0..).zip((0..total).step_by(full as usize)).map(part).collect::<Result<_>>()?;
        let (frames, lenses) = (Array::from_words(device, FRAME_WORDS as usize, &rows)?, LensKinds::of(cameras));
        let ranges = Array::zeros_of(device, Element::U32, cameras.len() * prior::SIDE * prior::SIDE, 1)?;
        Ok(Self { device: device.clone(), frames, ranges, parts, full, starts, stride, stream: None, lenses })
    }

    /// Decodes and uploads the cameras' `frames`, for a run that has had `steps` steps of about so many `rays`.
    pub fn fill(&mut self, frames: &[Frame], steps: u64, rays: u32) -> Result<()> {
        let mean_share = self.starts[frames.len()] / frames.len() as u64;
        let uses = u64::from(self.stride.div_ceil(MAX_DECODED_PER_RAY));
        let rota = Rota { stride: self.stride, interval: (uses * mean_share).div_ceil(rays.into()) };
        for first in (0..frames.len()).step_by(DECODED_AT_ONCE) {
            let group = (first..frames.len().min(first + DECODED_AT_ONCE)).into_par_iter();
            let shares: Vec<_> = group.map(|frame| rota.share_after(frames, frame, steps)).collect();
            shares.into_iter().try_for_each(|share| self.write(&share?))?;
            // Queued writes hold a copy of their data.
            self.device.finish()?;
        }
        if self.stride > 1 {
            log::info!("the photos are streamed: one pixel in {} is on the device at a time", self.stride);
        }
        self.stream = (self.stride > 1).then(|| Stream::start(frames, rota, steps)).transpose()?;
        Ok(())
    }

    /// Uploads the frames' [depth priors](prior::ranges).
    pub fn set_ranges(&self, ranges: &[u32]) -> Result<()> {
        self.ranges.write_words(0, ranges)
    }

    /// Queues the new pixels that are due before `step`.
    pub fn rotate(&mut self, step: u64) -> Result<()> {
        let share = self.stream.as_mut().and_then(|stream| stream.before(step, self.device.is_deterministic()));
        share.map_or(Ok(()), |share| self.write(&share))
    }

    fn write(&self, Share { frame, turn, words }: &Share) -> Result<()> {
        let (mut written, mut rest) = (self.starts[*frame], words.as_slice());
        while !rest.is_empty() {
            let [part, start] = locate(written, self.full).map(|index| index as usize);
            let (pixels, _) = &self.parts[part];
            let (now, later) = rest.split_at(rest.len().min(pixels.rows() - start));
            pixels.write_words(start, now)?;
            (written, rest) = (written + now.len() as u64, later);
        }
        self.frames.write_words(frame * FRAME_WORDS as usize + TURN as usize, &[*turn])
    }

    /// One in this many pixels is on the device.
    #[cfg(test)]
    pub fn stride(&self) -> u32 {
        self.stride
    }

    /// Has `graph` draw as many rays as `control` says, with room for `capacity`. Each part of the pixels has a kernel,
    /// which takes the rays whose pixels it holds. Frames whose `moments` are outside the window get none.
    pub fn draw(
        &self,
        graph: &Graph,
        control: &Array,
        capacity: u32,
        grid: &OccupancyGrid,
        moments: Option<&Array>,
    ) -> Result<Drawn> {
        let (device, count) = (graph.device(), RowCount::at(control, control::RAYS)?);
        let rays = graph.import(&Array::zeros(device, capacity as usize, 8)?.counted(&count))?;
        let drawn = Drawn { rays, targets: Array::zeros_of(device, Element::U32, capacity as usize, 2)? };
        for part in &self.parts {
            graph.for_each("nerf_draw", &drawn.rays, |thread| {
                self.draw_ray(thread, control, part, (grid, moments), &drawn)
            })?;
        }
        Ok(drawn)
    }

    /// The frames take turns, and each walks through its pixels by its own shift of a low-discrepancy sequence. So a
    /// batch is spread evenly, and few pixels come up twice before all have come up once.
    fn draw_ray(
        &self,
        thread: Thread,
        control: &Array,
        (pixels, place): &(Array, Array),
        (grid, moments): (&OccupancyGrid, Option<&Array>),
        drawn: &Drawn,
    ) {
        let state = thread.first(control);
        let (number, frames) = (state.int(control::DRAWN) + thread.index(), state.int(control::FRAMES));
        let index = frame_of(control, thread.index());
        let frame = self.frames.row(index);
        let camera = DeviceCamera::load(frame, &self.lenses);
        let mut shifts = Random::new(state.int(control::SEED), &[index]);
        let [x, y] = [0, 1].map(|axis| {
            let fraction = ((shifts.bits() + number / frames * R2[axis]) >> 8).to_real() / (1 << 24) as f32;
            (fraction * camera.size[axis]).min(camera.size[axis] - 1.0).to_int()
        });
        let ([width, height], stride) = (camera.size.map(Real::to_int), frame.int(STRIDE));
        let run = (y * width + x) / stride;
        let held = stream::pixel_of(run, stride, frame.int(TURN)).min(width * height - 1);

        let (part, word) = (thread.first(place), frame.int(FIRST_WORD) + run);
        thread.guard((frame.int(FIRST_PART) + word / part.int(1)).equals(part.int(0)));
        let pixel = pixels.row(word % part.int(1)).int(0);
        let middle = [held % width, held / width].map(|index| index.to_real() + 0.5);
        let (direction, is_imaged) = camera.ray(middle);
        let is_due = |moments: &Array| (moments.row(index).real(0) - MIDDLE).abs().le(state.real(control::WINDOW));
        let target = Target(moments.map_or(is_imaged, |it| is_imaged & is_due(it)).select_int(pixel, IGNORED));

        let [near, step, cone] = state.reals(control::NEAR_STEP_CONE);
        let ray = Ray::within(camera.position, direction, near, grid.extent(thread));
        let phase = control::random(thread, control, Draw::Jitter).uniform();
        thread.row(&drawn.rays).set_reals(0, &ray.phased(phase, step, cone).only_if(target.counts()).words());
        let row = thread.row(&drawn.targets);
        row.set_int(0, target.0);
        row.set_int(1, prior::look_up(&self.ranges, index, [0, 1].map(|axis| middle[axis] / camera.size[axis])));
    }
}

/// The rays of a step.
pub(super) struct Drawn {
    pub rays: Array,
    /// Each one's pixel, and its range in the depth prior.
    targets: Array,
}

impl Drawn {
    /// That of the thread's ray.
    pub fn target<'t>(&self, thread: Thread<'t>) -> Target<'t> {
        Target(thread.row(&self.targets).int(0))
    }

    /// The range that the depth prior has for a ray.
    pub fn range<'t>(&self, ray: Int<'t>) -> Int<'t> {
        self.targets.row(ray).int(1)
    }
}

/// The frame that a ray of this step is drawn from.
pub(super) fn frame_of<'t>(control: &Array, ray: Int<'t>) -> Int<'t> {
    let state = ray.thread().first(control);
    (state.int(control::DRAWN) + ray) % state.int(control::FRAMES)
}

/// How many of a camera's pixels are on the device.
pub(super) fn runs(camera: &Camera, stride: u32) -> u64 {
    (u64::from(camera.size[0]) * u64::from(camera.size[1])).div_ceil(stride.into())
}

/// The part that holds a word of the array, and the place in it.
fn locate(word: u64, full: u32) -> [u32; 2] {
    [word / u64::from(full), word % u64::from(full)].map(|index| index as u32)
}

/// The pixel that a ray should reproduce.
#[derive(Clone, Copy)]
pub(super) struct Target<'t>(Int<'t>);

impl<'t> Target<'t> {
    /// False for a pixel that is masked, or outside the lens's image.
    pub fn counts(self) -> Flag<'t> {
        !self.0.equals(IGNORED)
    }

    /// Its sRGB values in front of `background`.
    pub fn over(self, background: Triple<'t>) -> Triple<'t> {
        let channel = |index: usize| -> Real<'t> { ((self.0 >> (8 * index as u32)) & 255).to_real() / 255.0 };
        [0, 1, 2].map(|index| background[index] + channel(3) * (channel(index) - background[index]))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use glam::DVec3;

    use super::*;
    use crate::rays::Cells;
    use crate::tasks::nerf::control::Control;
    use crate::{Picture, Pose};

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
        let grid = OccupancyGrid::full(&device, Cells::new(16, 1)?)?;
        let control = [Control { frames: 3, rays: RAYS, ..Control::default() }];
        let control = Array::from_words(&device, size_of::<Control>() / 4, &control)?;
        let cuts =
            [(1, 1000, 1), (1, 149, 1), (1, 148, 2), (1, 35, 5), (1, 16, 10), (2, 1000, 1), (7, 16, 2), (40, 2, 3)];
        for (stride, full, parts) in cuts {
            let mut photos = Photos::in_parts(&device, &cameras, stride, full)?;
            photos.fill(&frames, 5, RAYS)?;
            assert_eq!(photos.parts.len(), parts);
            let graph = Graph::new(&device);
            let Drawn { rays, targets } = photos.draw(&graph, &control, RAYS, &grid, None)?;
            let draw = graph.compile()?;

            let mut seen = BTreeSet::new();
            for lap in 0..stride {
                draw.run()?;
                let (rays, targets) = (rays.to_vec()?, targets.read_words()?.wait()?);
                let targets: Vec<_> = targets.into_iter().step_by(2).collect();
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
