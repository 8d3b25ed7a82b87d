//! A batch of rays.

use std::fmt;

use super::faults::{FAULTS, Fault};
use super::{Frustum, Ray, dot};
use crate::graph::{Array, Element, KernelBuilder, Queue};
use crate::kernel::{Index, Int, Random, Real, Row};
use crate::op::{Count, Op, RAY_WORDS};
use crate::{Device, Error, Result, View};

/// Where a ray without an end does end. Squares of distances still fit in an f32.
pub(super) const FARTHEST: f32 = 1e18;

/// What makes rays of pixels. `hashfield::Camera` is one, for every lens that it knows.
pub trait CameraModel {
    /// How many pixels it has.
    ///
    /// # Errors
    /// If it is impossible.
    fn pixels(&self) -> Result<usize>;

    /// The words that [`pixel_ray`](Self::pixel_ray) reads, so that another camera compiles nothing.
    fn words(&self) -> Vec<u32>;

    /// The ray of a pixel, in a kernel.
    fn pixel_ray<'t>(&self, words: Row<'t>, pixel: Int<'t>) -> Ray<'t>;

    /// What bounds all its rays.
    fn frustum(&self) -> Frustum;
}

impl<C: CameraModel> CameraModel for &C {
    fn pixels(&self) -> Result<usize> {
        C::pixels(self)
    }

    fn words(&self) -> Vec<u32> {
        C::words(self)
    }

    fn pixel_ray<'t>(&self, words: Row<'t>, pixel: Int<'t>) -> Ray<'t> {
        C::pixel_ray(self, words, pixel)
    }

    fn frustum(&self) -> Frustum {
        C::frustum(self)
    }
}

/// Rays on a device, each with the range of distances in which it is sampled. A clone costs nothing.
#[derive(Clone)]
pub struct Rays {
    pub(super) queue: Queue,
    pub(super) array: Array,
    pub(super) count: Count,
    /// Two words that key the samplers' random numbers.
    key: Option<Array>,
    /// A word for each [`Fault`], and whether it is worth a launch to look for one.
    pub(super) faults: View,
    pub(super) is_checked: bool,
    /// Whether each `near` is already where marching should start.
    pub(super) is_aimed: bool,
}

impl Rays {
    /// Rays from rows of an origin (3) and a direction (3), and optionally of near and far (2), which otherwise are 0
    /// and infinity.
    ///
    /// Directions are normalised, and all distances are along the unit direction. A ray with no direction, or a value that
    /// is not finite (but far may be infinite), gets no samples, and [`check`](Self::check) reports it. Rows of a
    /// [counted](Array::counted) array that are not live get none either.
    ///
    /// # Errors
    /// If the array has neither 6 nor 8 columns, or is on another device.
    pub fn new(device: &Device, rows: &Array) -> Result<Self> {
        if ![6, 8].contains(&rows.columns()) {
            return Err(Error::invalid(format!("a ray has 6 or 8 columns, not {}", rows.columns())));
        }
        device.owns(rows.view(), "Rays::new")?;
        let (queue, live) = (rows.queue(), rows.count(rows.queue())?);
        let (rays, kernel) = (Self::over(rows, Count { live: None, ..live.clone() })?, queue.kernel());
        let mut row = kernel.read(&[rows]);
        row.extend([0.0, FARTHEST].map(|x| kernel.tape.real(x)));
        let far = row[7].to_bits().equals(f32::INFINITY.to_bits()).select(FARTHEST, row[7]);
        let largest = row[3].abs().max(row[4].abs()).max(row[5].abs());
        let is_sound = row[..7].iter().fold(far.is_finite(), |all, x| all & x.is_finite())
            & row[..6].iter().fold(largest.ge(1.0 / FARTHEST), |all, x| all & x.abs().le(FARTHEST));
        let direction = [3, 4, 5].map(|column| is_sound.select(row[column] / largest, 1.0));
        let ray = Ray {
            origin: [0, 1, 2].map(|column| is_sound.select(row[column], 0.0)),
            direction: direction.map(|x| x / dot(direction, direction).sqrt()),
            near: is_sound.select(row[6].clamp(0.0, FARTHEST), 0.0),
            far: far.min(FARTHEST),
        };
        let is_live = |count| kernel.tape.row_number().lt(kernel.first("count", &count).int(0));
        let is_live = live.live.map_or(kernel.tape.flag(true), is_live);
        rays.report(&kernel, Fault::Ray, is_live & !is_sound);
        rays.replaced(&kernel, "rays_new", ray.only_if(is_live & is_sound))
    }

    /// Rays that a kernel has made ready, as rows of their [`words`](Ray::words), at no cost. Directions are of unit
    /// length, and [marching](Self::march) starts exactly at each `near`: see [`Ray::phased`]. Their operators spend
    /// nothing on a [`check`](Self::check), as suits a training step, which drops rays by design and finds what is not
    /// finite in its gradients. Any bits are still safe.
    ///
    /// # Errors
    /// If the array has not 8 columns.
    pub fn unchecked(rows: &Array) -> Result<Self> {
        rows.expect("rays", rows.rows(), RAY_WORDS as usize)?;
        let (queue, faults) = (rows.queue().clone(), rows.device().zeros("the rays' faults", FAULTS.len() as u64)?);
        let (array, count) = (rows.dense(&queue)?, rows.count(&queue)?);
        Ok(Self { queue, array, count, key: None, faults, is_checked: false, is_aimed: true })
    }

    /// The rays through the centres of a camera's pixels, row by row from the top. Those outside its lens's image get
    /// no samples.
    ///
    /// # Errors
    /// If the camera is invalid.
    pub fn from_camera(device: &Device, camera: &impl CameraModel) -> Result<Self> {
        let (count, queue) = (Count::fixed(camera.pixels()? as u32), Queue::eager(device));
        let kernel = queue.kernel();
        let ray = camera.pixel_ray(kernel.numbers(&camera.words())?, kernel.tape.row_number());
        let ray = Ray { far: ray.far.min(FARTHEST), ..ray };
        Self::over(&kernel.write("rays_from_camera", count.clone(), &ray.words())?, count)
    }

    /// How many rays there are.
    pub fn len(&self) -> usize {
        self.array.rows()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Rays × 8: origin, unit direction, near and far.
    pub fn array(&self) -> &Array {
        &self.array
    }

    /// The parts of the rays that are inside the box with these lowest and highest corners.
    ///
    /// # Errors
    /// If a corner is not finite.
    pub fn within(&self, low: [f32; 3], high: [f32; 3]) -> Result<Self> {
        if !low.iter().chain(&high).all(|x| x.abs() <= FARTHEST) {
            return Err(Error::invalid(format!("the box is from {low:?} to {high:?}, but must be finite")));
        }
        let kernel = self.queue.kernel();
        let corners = kernel.numbers(bytemuck::cast_slice(&[low, high]))?;
        let ray = self.load(&kernel, None).clipped([corners.reals(0), corners.reals(3)]);
        self.replaced(&kernel, "rays_within", Ray { near: ray.near.min(FARTHEST), ..ray })
    }

    /// The parts of the rays between two distances.
    ///
    /// # Errors
    /// If either is not a number.
    pub fn between(&self, near: f32, far: f32) -> Result<Self> {
        if near.is_nan() || far.is_nan() {
            return Err(Error::invalid(format!("near is {near} and far is {far}, but both must be numbers")));
        }
        let kernel = self.queue.kernel();
        let [near, far] = kernel.numbers(&[near, far].map(|x| x.clamp(-1.0, FARTHEST).to_bits()))?.reals(0);
        let ray = self.load(&kernel, None);
        self.replaced(&kernel, "rays_between", Ray { near: ray.near.max(near), far: ray.far.min(far), ..ray })
    }

    /// The same rays, whose samples every sampler shifts at random, as training needs. A seed gives the same shifts on
    /// every device.
    pub fn jittered(&self, seed: u32) -> Result<Self> {
        self.jittered_by(&Array::from_words(&self.queue.device, 2, &[seed, 0])?)
    }

    /// As [`jittered`](Self::jittered), by the seed that the first row of `key` has when the samplers run:
    /// [`Graph::steps`](crate::graph::Graph::steps), say.
    ///
    /// # Errors
    /// Unless that is two integers.
    pub fn jittered_by(&self, key: &Array) -> Result<Self> {
        if (key.element(), key.columns()) != (Element::U32, 2) {
            return Err(Error::invalid(format!("a seed is two integers, which the rows of {key:?} are not")));
        }
        Ok(Self { key: Some(key.clone()), ..self.clone() })
    }

    /// Computes a row for each ray, from the ray and from its rows of `inputs`, side by side. `name` is what errors and
    /// profiles call the kernel.
    ///
    /// # Errors
    /// If an input has other rows, the result is empty, or `name` is no identifier.
    pub fn map(
        &self,
        name: &'static str,
        inputs: &[&Array],
        function: impl for<'t> FnOnce(Ray<'t>, &[Real<'t>]) -> Vec<Real<'t>>,
    ) -> Result<Array> {
        let (count, kernel) = (self.queue.common(self.count.clone(), inputs)?, self.queue.kernel());
        kernel.write(name, count, &function(self.load(&kernel, None), &kernel.read(inputs)))
    }

    /// Ray `index`, or else that of the row being computed.
    pub(super) fn load<'t>(&self, kernel: &'t KernelBuilder, index: Option<Int<'t>>) -> Ray<'t> {
        Ray::load(self.array.named_row("rays", &kernel.tape, index.map_or(Index::This, |index| Index::At(index.value))))
    }

    /// A ray's number from 0 to 1 in a `stream`, if the rays are jittered.
    pub(super) fn jitter<'t>(&self, kernel: &'t KernelBuilder, ray: Int<'t>, stream: Int<'t>) -> Option<Real<'t>> {
        let key = kernel.thread().first(self.key.as_ref()?);
        Some(Random::new(key.int(0), &[key.int(1), stream, ray]).uniform())
    }

    /// These rays, each changed to what `kernel` makes of it.
    pub(super) fn replaced(&self, kernel: &KernelBuilder, label: &'static str, ray: Ray) -> Result<Self> {
        Ok(Self { array: kernel.write(label, self.count.clone(), &ray.words())?, ..self.clone() })
    }

    /// Checked rays with the rows of `array`, which have met no fault.
    fn over(array: &Array, count: Count) -> Result<Self> {
        let (queue, faults) = (array.queue().clone(), array.device().zeros("the rays' faults", FAULTS.len() as u64)?);
        if queue.is_recording() {
            queue.push(Op::Clear(faults.clone()))?;
        }
        Ok(Self { queue, array: array.clone(), count, key: None, faults, is_checked: true, is_aimed: false })
    }

    /// Fails unless `array` is one of the rays, with so many `columns` if they are given. `what` it holds is a plural.
    pub(super) fn expect(&self, what: &str, array: &Array, columns: Option<usize>) -> Result<()> {
        self.queue.admit(array)?;
        array.expect(what, self.len(), columns.unwrap_or(array.columns()))
    }

    /// Zeros for an op on `count` to fill. Eager ones are all live, since the rest are zeros too.
    pub(super) fn results(&self, count: &Count, columns: usize) -> Result<Array> {
        let all = Count::fixed(count.capacity);
        self.queue.array(if self.queue.is_recording() { count } else { &all }, columns)
    }
}

impl fmt::Debug for Rays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rays({})", self.len())
    }
}
