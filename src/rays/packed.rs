//! The buffers that carry a batch of rays through marching, compositing and back, with all counts on the device.

use hashfield_core::kernel::{Int, Real, Row, Tape};
use hashfield_core::op::{
    Composite, CompositeBackward, Count, Lattice, March, Op, RAY_WORDS, SAMPLE_WORDS, SPAN_WORDS, Samples, Sampling,
    Scan, totals,
};
use hashfield_core::{Device, Result, View};

use super::{OccupancyGrid, Triple};

/// What a [`Packed`] has room for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub rays: u32,
    /// Samples in occupied cells.
    pub marched: u32,
    /// Samples that get a gradient.
    pub kept: u32,
    /// Values per sample, besides its thickness.
    pub channels: u32,
}

/// A batch of rays and their samples. The ops of [`hashfield_core::op`] give each buffer's layout.
///
/// A task fills `rays`, and runs [`march`](Self::march), its field into `values`, [`composite`](Self::composite), its
/// loss into `d_blends`, [`backward`](Self::backward), and its field's backward pass from `d_values`. The loss may
/// lower a ray's `kept`.
pub(crate) struct Packed {
    pub sizes: Sizes,
    rays: View,
    spans: View,
    samples: View,
    values: View,
    blends: View,
    kept: View,
    d_blends: View,
    kept_spans: View,
    d_values: View,
    march_totals: View,
    kept_totals: View,
}

impl Packed {
    pub fn new(device: &Device, sizes: Sizes) -> Result<Self> {
        let rows = |label, rows: u32, words: u32| device.zeros(label, u64::from(rows) * u64::from(words));
        let width = 1 + sizes.channels;
        Ok(Self {
            sizes,
            rays: rows("the batch's rays", sizes.rays, RAY_WORDS)?,
            spans: rows("the rays' spans", sizes.rays, SPAN_WORDS)?,
            samples: rows("the batch's samples", sizes.marched, SAMPLE_WORDS)?,
            values: rows("the samples' values", sizes.marched, width)?,
            blends: rows("the rays' blends", sizes.rays, width)?,
            kept: rows("the rays' kept counts", sizes.rays, 1)?,
            d_blends: rows("the blends' gradients", sizes.rays, width)?,
            kept_spans: rows("the rays' kept spans", sizes.rays, SPAN_WORDS)?,
            d_values: rows("the values' gradients", sizes.kept, width + 1)?,
            march_totals: rows("the marched total", 1, totals::WORDS)?,
            kept_totals: rows("the kept total", 1, totals::WORDS)?,
        })
    }

    /// The buffers that a task's kernels use, by the names of their slots.
    pub fn views(&self) -> [(&'static str, &View); 9] {
        [
            ("rays", &self.rays),
            ("samples", &self.samples),
            ("values", &self.values),
            ("blends", &self.blends),
            ("kept", &self.kept),
            ("d_blends", &self.d_blends),
            ("d_values", &self.d_values),
            ("march_totals", &self.march_totals),
            ("kept_totals", &self.kept_totals),
        ]
    }

    /// The rays whose samples found room.
    pub fn marched_rays(&self) -> Count {
        Count::live(&self.march_totals, totals::RAYS, self.sizes.rays)
    }

    /// The rows of `values`.
    pub fn marched_samples(&self) -> Count {
        Count::live(&self.march_totals, totals::SAMPLES, self.sizes.marched)
    }

    /// The rows of `d_values`.
    pub fn kept_samples(&self) -> Count {
        Count::live(&self.kept_totals, totals::SAMPLES, self.sizes.kept)
    }

    /// Lists the samples of the first `count` rays.
    pub fn march(&self, count: Count, lattice: Lattice, grid: &OccupancyGrid) -> Op {
        Op::March(March {
            sampling: Sampling { count, rays: self.rays.clone(), lattice, occupancy: grid.occupancy() },
            spans: self.spans.clone(),
            samples: self.samples.clone(),
            totals: self.march_totals.clone(),
        })
    }

    /// Blends `values` along each ray, until its transmittance is below `cutoff`.
    pub fn composite(&self, cutoff: f32) -> Op {
        let (blends, kept) = (self.blends.clone(), self.kept.clone());
        Op::Composite(Composite { samples: self.evaluated(), cutoff, blends, kept })
    }

    /// Turns `d_blends` into `d_values`.
    pub fn backward(&self) -> [Op; 2] {
        let scan = Scan {
            count: self.marched_rays(),
            counts: self.kept.clone(),
            room: self.sizes.kept,
            spans: self.kept_spans.clone(),
            totals: self.kept_totals.clone(),
        };
        let backward = CompositeBackward {
            samples: self.evaluated(),
            kept_spans: self.kept_spans.clone(),
            blends: self.blends.clone(),
            d_blends: self.d_blends.clone(),
            d_values: self.d_values.clone(),
        };
        [Op::Scan(scan), Op::CompositeBackward(backward)]
    }

    fn evaluated(&self) -> Samples {
        let (spans, values) = (self.spans.clone(), self.values.clone());
        Samples { count: self.marched_rays(), spans, values, channels: self.sizes.channels }
    }
}

/// An interval of a ray, on a tape.
#[derive(Clone, Copy)]
pub(crate) struct Sample<'t> {
    /// Its middle.
    pub position: Triple<'t>,
    pub direction: Triple<'t>,
    /// From the ray's origin to `position`.
    pub distance: Real<'t>,
    pub length: Real<'t>,
}

impl<'t> Sample<'t> {
    /// The sample with the number of the row being computed.
    pub fn of_row(tape: &'t Tape) -> Self {
        Self::load(tape, tape.row(tape.slot("samples", SAMPLE_WORDS)))
    }

    /// Any sample of the batch.
    pub fn at(tape: &'t Tape, index: Int<'t>) -> Self {
        Self::load(tape, tape.row_at(tape.slot("samples", SAMPLE_WORDS), index))
    }

    /// The sample that [`Op::Render`] hands its kernel.
    pub fn rendered(tape: &'t Tape) -> Self {
        let triple = |first: u32| [0, 1, 2].map(|axis| tape.argument(first + axis));
        Self { position: triple(0), direction: triple(3), distance: tape.argument(6), length: tape.argument(7) }
    }

    fn load(tape: &'t Tape, row: Row<'t>) -> Self {
        tape.expect_coherent_rows();
        let ray = tape.row_at(tape.slot("rays", RAY_WORDS), row.int(2));
        let (origin, direction, distance) = (ray.reals::<3>(0), ray.reals(3), row.real(0));
        let position = [0, 1, 2].map(|axis| origin[axis] + direction[axis] * distance);
        Self { position, direction, distance, length: row.real(1) }
    }
}
