//! The kernel that draws a step's rays through the pixels of the photos and the depth maps.

use super::control::{self, Draw};
use super::motion::MIDDLE;
use super::photos::{FIRST_PART, FIRST_ROW, FRAME, IS_DEPTH, Photos, STRIDE, TURN};
use super::settings::Settings;
use super::tone::{IGNORED, Tone};
use super::{depth, prior, stream};
use crate::graph::{Element, Random, Thread};
use crate::rays::{DeviceCamera, OccupancyGrid, Ray, Triple, dot};
use crate::{Array, Flag, Graph, Int, Real, Result, RowCount};

/// The steps of the R2 sequence (Roberts 2018), in units of 2⁻³². Any run of it covers a picture evenly.
const R2: [u32; 2] = [0xc13f_a9a9, 0x91e1_0da5];

/// The columns of a ray's target: its pixel's two words, the range in which it should end, its image, whether that is a
/// depth map, where it passes through that, and when.
mod target {
    pub const PIXEL: u32 = 0;
    pub const RANGE: u32 = 2;
    pub const IMAGE: u32 = 3;
    pub const IS_DEPTH: u32 = 4;
    pub const PLACE: u32 = 5;
    pub const WORDS: usize = 8;
}

/// What rays are drawn from.
#[derive(Clone, Copy)]
pub(super) struct Drawing<'a> {
    pub photos: &'a Photos,
    pub control: &'a Array,
    pub grid: &'a OccupancyGrid,
    pub settings: &'a Settings,
    /// Each image's, if the scene moves. Those outside the window get no rays.
    pub moments: Option<&'a Array>,
}

impl Drawing<'_> {
    /// Has `graph` draw as many rays as the control says, with room for `capacity`. Each part of the pixels has a
    /// kernel, which takes the rays whose pixels it holds.
    pub fn record(self, graph: &Graph, capacity: u32) -> Result<Drawn> {
        let (device, count) = (graph.device(), RowCount::at(self.control, control::RAYS)?);
        let drawn = Drawn {
            rays: graph.import(&Array::zeros(device, capacity as usize, 8)?.counted(&count))?,
            targets: Array::zeros_of(device, Element::U32, capacity as usize, target::WORDS)?,
            tone: self.photos.tone,
            has_depth: self.photos.has_depth,
        };
        for part in &self.photos.parts {
            graph.for_each("nerf_draw", &drawn.rays, |thread| self.draw(thread, part, &drawn))?;
        }
        Ok(drawn)
    }

    /// The images take turns, and each walks through its pixels by its own shift of a low-discrepancy sequence. So a
    /// batch is spread evenly, and few pixels come up twice before all have come up once.
    fn draw(self, thread: Thread, (pixels, place): &(Array, Array), drawn: &Drawn) {
        let Self { photos, control, settings, .. } = self;
        let (state, own) = (thread.first(control), thread.index() / settings.pixel_rays);
        let (number, turns) = (state.int(control::DRAWN) + own, state.int(control::TURNS));
        let turn = photos.turns.row(number % turns);
        let (index, visit) = (turn.int(0), number / turns * turn.int(2) + turn.int(1));
        let image = photos.images.row(index);
        let camera = DeviceCamera::load(image, &photos.lenses);
        let mut shifts = Random::new(state.int(control::SEED), &[index]);
        let [x, y] = [0, 1].map(|axis| {
            let fraction = ((shifts.bits() + visit * R2[axis]) >> 8).to_real() / (1 << 24) as f32;
            (fraction * camera.size[axis]).min(camera.size[axis] - 1.0).to_int()
        });
        let ([width, height], stride) = (camera.size.map(Real::to_int), image.int(STRIDE));
        let run = (y * width + x) / stride;
        let held = stream::pixel_of(run, stride, image.int(TURN)).min(width * height - 1);

        let (part, row) = (thread.first(place), image.int(FIRST_ROW) + run);
        thread.guard((image.int(FIRST_PART) + row / part.int(1)).equals(part.int(0)));
        let pixel = pixels.row(row % part.int(1));
        let mut random = control::random(control, Draw::Jitter, own);
        let subpixel = settings.subpixel(thread.index() % settings.pixel_rays, [(); 3].map(|()| random.uniform()));
        let middle = [held % width, held / width].map(|index| index.to_real() + 0.5);
        let [across, down] = [0, 1].map(|axis| middle[axis] + subpixel.offset[axis]);
        let (ray, mut counts) = camera.timed_ray([across, down], subpixel.instant);
        let [near, step, cone] = state.reals(control::NEAR_STEP_CONE);
        let ray = Ray::within(ray.origin, ray.direction, near, self.grid.extent(thread));

        let mut range = prior::look_up(&photos.ranges, image.int(FRAME), [0, 1].map(|it| middle[it] / camera.size[it]));
        if photos.has_depth {
            let (measured, is_within) = depth::range(pixel.int(0), dot(ray.direction, camera.axes[2]), ray.far);
            let is_photo = image.int(IS_DEPTH).equals(0);
            (range, counts) = (is_photo.select_int(range, measured), counts & (is_photo | is_within));
        }
        if let Some(moments) = self.moments {
            counts = counts & (moments.row(index).real(0) - MIDDLE).abs().le(state.real(control::WINDOW));
        }
        let words = [counts.select_int(pixel.int(0), IGNORED), pixel.int(photos.tone.words() as u32 - 1)];
        let ray = ray.phased(subpixel.phase, step, cone).only_if(!words[0].equals(IGNORED));
        thread.row(&drawn.rays).set_reals(0, &ray.words());
        // Gradients are taken there, and are not numbers where a lens has no image.
        let place =
            [counts.select(across, camera.size[0] / 2.0), counts.select(down, camera.size[1] / 2.0), subpixel.instant];
        let row = words.into_iter().chain([range, index, image.int(IS_DEPTH)]).chain(place.map(Real::to_bits));
        (0..).zip(row).for_each(|(column, word)| thread.row(&drawn.targets).set_int(column, word));
    }
}

/// The rays of a step. Those of one pixel follow each other.
pub(super) struct Drawn {
    pub rays: Array,
    pub targets: Array,
    tone: Tone,
    pub has_depth: bool,
}

impl Drawn {
    pub fn target<'t>(&self, ray: Int<'t>) -> Target<'t> {
        Target { words: [0, 1].map(|word| self.targets.row(ray).int(target::PIXEL + word)), tone: self.tone }
    }

    /// Where a ray should end, by the depth prior or by its depth map.
    pub fn range<'t>(&self, ray: Int<'t>) -> Int<'t> {
        self.targets.row(ray).int(target::RANGE)
    }

    pub fn image<'t>(&self, ray: Int<'t>) -> Int<'t> {
        self.targets.row(ray).int(target::IMAGE)
    }

    /// Whether a ray is a depth map's, and so has no colour.
    pub fn is_depth<'t>(&self, ray: Int<'t>) -> Flag<'t> {
        if self.has_depth { !self.targets.row(ray).int(target::IS_DEPTH).equals(0) } else { ray.thread().flag(false) }
    }

    /// A ray's pixel position, and the share of the exposure that has passed.
    pub fn place<'t>(&self, ray: Int<'t>) -> Triple<'t> {
        [0, 1, 2].map(|column| self.targets.row(ray).int(target::PLACE + column).as_real_bits())
    }
}

/// The pixel that a ray should reproduce.
#[derive(Clone, Copy)]
pub(super) struct Target<'t> {
    words: [Int<'t>; 2],
    pub tone: Tone,
}

impl<'t> Target<'t> {
    /// False for a pixel that is masked, or outside the lens's image.
    pub fn counts(self) -> Flag<'t> {
        !self.words[0].equals(IGNORED)
    }

    /// The same where `is_shown`, and transparent elsewhere.
    pub fn only_if(self, is_shown: Flag<'t>) -> Self {
        Self { words: self.words.map(|word| is_shown.select_int(word, 0)), ..self }
    }

    pub fn alpha(self) -> Real<'t> {
        self.tone.unpack(self.words)[3]
    }

    /// Its brightest channel, whatever its alpha.
    pub fn brightness(self) -> Real<'t> {
        let [red, green, blue, _] = self.tone.unpack(self.words);
        red.max(green).max(blue)
    }

    /// Its colour in front of `background`.
    pub fn over(self, background: Triple<'t>) -> Triple<'t> {
        let [color @ .., alpha] = self.tone.unpack(self.words);
        [0, 1, 2].map(|index| background[index] + alpha * (color[index] - background[index]))
    }
}
