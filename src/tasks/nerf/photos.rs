//! The training pictures on the device, and the kernel that draws rays through their pixels.

use hashfield_core::kernel::{Flag, Int, Random, Real, Tape};
use hashfield_core::op::{Count, Op};
use hashfield_core::{Device, Result, View};

use super::control::{self, Draw};
use crate::camera::device::{CAMERA_WORDS, DeviceCamera, LensKinds};
use crate::rays::{OccupancyGrid, Ray, Triple};
use crate::{Camera, Frame, Picture};

/// A frame's row is its camera, then where its first pixel is: in which part, and at which word.
const FIRST_PART: u32 = CAMERA_WORDS;
const FIRST_WORD: u32 = CAMERA_WORDS + 1;
const FRAME_WORDS: u32 = CAMERA_WORDS + 4;

/// The most pixels in one buffer, whatever the device allows: drivers find room for several of these more easily than
/// for one of many gigabytes.
const MAX_PART: u32 = 1 << 28;

/// How many pictures are decoded at once, which bounds the host's memory.
const DECODED_AT_ONCE: usize = 16;

/// A pixel that is not to be trained on. No other has a colour but no alpha.
const IGNORED: u32 = 1;

/// The steps of the R2 sequence (Roberts 2018), in units of 2⁻³². Any run of it covers a picture evenly.
const R2: [u32; 2] = [0xc13f_a9a9, 0x91e1_0da5];

/// The pixels of all frames, one RGBA word each, as one array that is cut into parts.
pub(super) struct Photos {
    frames: View,
    /// Each with two words: its number, and the length of a full part.
    parts: Vec<(View, View)>,
    lenses: LensKinds,
}

impl Photos {
    /// Decodes and uploads `frames`, whose `cameras` are in grid space.
    pub fn upload(device: &Device, frames: &[Frame], cameras: &[Camera]) -> Result<Self> {
        Self::in_parts(device, frames, cameras, device.info().max_buffer_words.min(MAX_PART))
    }

    fn in_parts(device: &Device, frames: &[Frame], cameras: &[Camera], full: u32) -> Result<Self> {
        let locate = |pixel: u64| [pixel / u64::from(full), pixel % u64::from(full)].map(|index| index as u32);
        let (mut rows, mut total) = (Vec::new(), 0);
        for camera in cameras {
            rows.extend(camera.to_words().into_iter().chain(locate(total)).chain([0; 2]));
            total += u64::from(camera.size[0]) * u64::from(camera.size[1]);
        }
        let part = |(number, start): (u32, u64)| {
            let pixels = device.zeros("the training pictures", (total - start).min(full.into()))?;
            Ok((pixels, device.upload("a part's place", &[number, full])?))
        };
        let parts: Vec<_> = (0..).zip((0..total).step_by(full as usize)).map(part).collect::<Result<_>>()?;

        let mut written = 0;
        for group in frames.chunks(DECODED_AT_ONCE) {
            for picture in Frame::load_all(group)? {
                let words = to_words(&picture);
                let mut rest = words.as_slice();
                while !rest.is_empty() {
                    let [part, start] = locate(written);
                    let room = parts[part as usize].0.slice(start, full);
                    let (now, later) = rest.split_at(rest.len().min(room.words() as usize));
                    device.write(&room, now)?;
                    (written, rest) = (written + now.len() as u64, later);
                }
            }
            // Queued writes hold a copy of their data.
            device.finish()?;
        }
        Ok(Self { frames: device.upload("the training cameras", &rows)?, parts, lenses: LensKinds::of(cameras) })
    }

    /// How many frames there are.
    pub fn frames(&self) -> u32 {
        self.frames.words() / FRAME_WORDS
    }

    /// The ops that fill `count` rows of the slots `rays` and `targets`: one for each part, which takes the rows whose
    /// pixels it holds.
    pub fn draw(&self, count: &Count, grid: &OccupancyGrid, views: &[(&str, &View)]) -> Result<Vec<Op>> {
        let kernel = self.record_draw(grid).finish("nerf_draw")?;
        let op = |(pixels, part): &(View, View)| {
            let own = [("frames", &self.frames), ("pixels", pixels), ("part", part)];
            Op::rows(&kernel, count.clone(), &[own.as_slice(), views].concat())
        };
        self.parts.iter().map(op).collect()
    }

    /// The frames take turns, and each walks through its pixels by its own shift of a low-discrepancy sequence. So a
    /// batch is spread evenly, and few pixels come up twice before all have come up once.
    fn record_draw(&self, grid: &OccupancyGrid) -> Tape {
        let tape = Tape::new();
        let state = control::row(&tape);
        let (number, frames) = (state.int(control::DRAWN) + tape.row_number(), state.int(control::FRAMES));
        let frame = tape.row_at(tape.slot("frames", FRAME_WORDS), number % frames);
        let camera = DeviceCamera::load(frame, &self.lenses);
        let mut shifts = Random::new(state.int(control::SEED), &[number % frames]);
        let [x, y] = [0, 1].map(|axis| {
            let fraction = ((shifts.bits() + number / frames * R2[axis]) >> 8).to_real() / (1 << 24) as f32;
            (fraction * camera.size[axis]).min(camera.size[axis] - 1.0).to_int()
        });

        let part = tape.first(tape.slot("part", 2));
        let word = frame.int(FIRST_WORD) + y * camera.size[0].to_int() + x;
        tape.guard((frame.int(FIRST_PART) + word / part.int(1)).equals(part.int(0)));
        let pixel = tape.row_at(tape.slot("pixels", 1), word % part.int(1)).int(0);
        let (direction, is_imaged) = camera.ray([x, y].map(|index| index.to_real() + 0.5));
        let target = Target(is_imaged.select_int(pixel, IGNORED));

        let [near, step, cone] = state.reals(control::NEAR_STEP_CONE);
        let ray = Ray::within(camera.position, direction, near, grid.extent(&tape));
        let phase = control::random(&tape, Draw::Jitter).uniform();
        ray.phased(phase, step, cone).only_if(target.counts()).store(&tape);
        tape.row(tape.slot("targets", 1)).set_int(0, target.0);
        tape
    }
}

fn to_words(picture: &Picture) -> Vec<u32> {
    let word = |&pixel: &[u8; 4]| if pixel[3] == 0 { 0 } else { u32::from_le_bytes(pixel) };
    let mut words: Vec<_> = picture.pixels().iter().map(word).collect();
    for (word, _) in words.iter_mut().zip(picture.mask().unwrap_or_default()).filter(|(_, shown)| !**shown) {
        *word = IGNORED;
    }
    words
}

/// The pixel that a ray should reproduce.
#[derive(Clone, Copy)]
pub(super) struct Target<'t>(Int<'t>);

impl<'t> Target<'t> {
    /// That of the row being computed.
    pub fn of_row(tape: &'t Tape) -> Self {
        Self(tape.row(tape.slot("targets", 1)).int(0))
    }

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
    use crate::Pose;
    use crate::rays::Cells;
    use crate::tasks::nerf::control::Control;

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
    fn rays_pass_through_their_pixels_however_the_pictures_are_cut() -> Result<()> {
        let device = hashfield_cpu::open();
        let frames: Vec<_> = (0..SIZES.len()).map(frame).collect::<Result<_>>()?;
        let cameras: Vec<_> = frames.iter().map(|frame| *frame.camera()).collect();
        let grid = OccupancyGrid::new(&device, Cells { resolution: 16, cascades: 1 }, &[u32::MAX; 128])?;
        let control = device.upload("control", &[Control { frames: 3, ..Control::default() }])?;
        for (full, parts) in [(1000, 1), (149, 1), (148, 2), (35, 5), (16, 10)] {
            let photos = Photos::in_parts(&device, &frames, &cameras, full)?;
            assert_eq!(photos.parts.len(), parts);
            let (rays, targets) = (device.zeros("rays", 8 * u64::from(RAYS))?, device.zeros("targets", RAYS.into())?);
            let views = [("control", &control), ("extent", &grid.extent), ("rays", &rays), ("targets", &targets)];
            device.run(&photos.draw(&Count::fixed(RAYS), &grid, &views)?)?;

            let (rays, targets) = (device.read::<f32>(&rays)?.wait()?, device.read::<u32>(&targets)?.wait()?);
            for (ray, target) in rays.chunks(8).zip(&targets) {
                let [frame, x, y, _] = target.to_le_bytes();
                let expected = cameras[usize::from(frame)].ray([x, y].map(|at| f64::from(at) + 0.5)).unwrap();
                let direction = glam::Vec3::from_slice(&ray[3..6]).as_dvec3();
                assert!(direction.distance(DVec3::from(expected.direction)) <= 1e-5, "{target:x} in parts of {full}");
            }
            assert_eq!(targets.iter().collect::<BTreeSet<_>>().len(), 149, "every pixel comes up");
        }
        Ok(())
    }
}
