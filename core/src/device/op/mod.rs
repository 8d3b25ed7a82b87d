//! The work that a backend does, as data.
//!
//! No op reads back. Each states the layout of its views, in 32-bit words. [`Device`](crate::Device) checks before a
//! backend sees an op that
//!
//! - every view is long enough for the op's capacity, and starts on a multiple of 4 words if its rows are a multiple of
//!   4 words long (likewise 2), so that rows can be loaded whole;
//! - a buffer that the op writes appears in only one of its views, the live count included.
//!
//! Rows from the live count on are left as they were. Any bits in any buffer are safe: an op ends, stays inside its
//! views, and a ray's bad values change no other ray's results.

mod check;
mod views;

use std::sync::Arc;

use crate::kernel::Kernel;
use crate::{Error, Result, View};

/// How many rows an op works on.
#[derive(Clone, Debug, PartialEq)]
pub struct Count {
    /// The most rows: zero to 2³¹ − 1.
    pub capacity: u32,
    /// A word that holds the number of rows, which is limited to `capacity`. Without it, all rows are live.
    pub live: Option<View>,
    /// The buffer of the graph's input whose rows these are, so that a program can be run on another number of them.
    pub(crate) input: Option<u64>,
}

impl Count {
    /// `rows` rows.
    pub fn fixed(rows: u32) -> Self {
        Self { capacity: rows, live: None, input: None }
    }

    /// As many rows as word `column` of `view` says when the op runs, up to `capacity`.
    pub fn live(view: &View, column: u32, capacity: u32) -> Self {
        Self { live: Some(view.slice(column, 1)), ..Self::fixed(capacity) }
    }
}

/// One piece of work.
#[derive(Clone, Debug)]
pub enum Op {
    /// Sets a view to zero.
    Clear(View),
    /// Copies a view to the start of another.
    Copy {
        /// The source.
        from: View,
        /// At least as long, and in another buffer.
        to: View,
    },
    /// Runs a kernel that has no arguments or results on each row.
    Rows(Count, Call),
    /// See [`Scan`].
    Scan(Scan),
    /// See [`SegmentedScan`].
    SegmentedScan(SegmentedScan),
    /// See [`March`].
    March(March),
    /// See [`Composite`].
    Composite(Composite),
    /// See [`CompositeBackward`].
    CompositeBackward(CompositeBackward),
    /// See [`Render`].
    Render(Render),
}

/// A kernel with a view for each of its slots.
#[derive(Clone, Debug)]
pub struct Call {
    /// What runs.
    pub kernel: Arc<Kernel>,
    /// In the order of the kernel's slots.
    pub views: Vec<View>,
    /// Words that travel with the launch, so that an op which runs once needs no upload. A prepared op keeps them.
    pub uniforms: Vec<u32>,
}

impl Call {
    /// Binds each slot of `kernel` to the view of its name. Views that it has no slot for are ignored.
    pub fn new(kernel: &Arc<Kernel>, views: &[(&str, &View)]) -> Result<Self> {
        let view = |name: &str| match views.iter().find(|(offered, _)| *offered == name) {
            Some(&(_, view)) => Ok(view.clone()),
            None => Err(Error::invalid(format!("{}: no buffer was given for {name}", kernel.label))),
        };
        let views = kernel.slots.iter().map(|slot| view(&slot.name)).collect::<Result<_>>()?;
        Ok(Self { kernel: kernel.clone(), views, uniforms: Vec::new() })
    }

    /// The call of a `kernel` that was derived from this one's, and has `more` slots or fewer.
    pub fn derived(&self, kernel: &Arc<Kernel>, more: &[(&str, &View)]) -> Result<Self> {
        let own = self.kernel.slots.iter().map(|slot| slot.name.as_str()).zip(&self.views);
        let call = Self::new(kernel, &own.chain(more.iter().copied()).collect::<Vec<_>>())?;
        Ok(Self { uniforms: self.uniforms.clone(), ..call })
    }
}

/// Words in a span: the index of a ray's first sample, and how many it has.
pub const SPAN_WORDS: u32 = 2;

/// The words of [`Scan::totals`] and [`March::totals`].
pub mod totals {
    /// The sum of the counts that fit.
    pub const SAMPLES: u32 = 0;
    /// How many rays fit: the index of the first that does not, or else the live count.
    pub const RAYS: u32 = 1;
    /// The sum of all counts, saturating.
    pub const WANTED: u32 = 2;
    /// How many words there are.
    pub const WORDS: u32 = 3;
}

/// Allocates samples to rays, in ray order, by a prefix sum.
///
/// A ray fits if the saturating sum of the counts up to and including its own is at most `room`. Its span is then the
/// sum before it and its count. A ray that does not fit gets `(0, 0)`, so whole rays are dropped, last first.
#[derive(Clone, Debug)]
pub struct Scan {
    /// The rays.
    pub count: Count,
    /// In: a u32 per ray.
    pub counts: View,
    /// How many samples there is room for, below 2³¹.
    pub room: u32,
    /// Out: a span per ray.
    pub spans: View,
    /// Out: see [`totals`]. Written even for no rays.
    pub totals: View,
}

/// Carries a number along each ray for each channel, a sample at a time: `y ← factor · y + term`.
///
/// That is a sum, a product or, reversed, the gradient of either. It never divides, so a factor may be zero.
#[derive(Clone, Debug)]
pub struct SegmentedScan {
    /// The rays.
    pub count: Count,
    /// In: a span per ray. It is cut short where it passes the end of `values`.
    pub spans: View,
    /// In, per sample: an f32 term for each channel and then, if `affine`, a factor for each. Otherwise factors are 1.
    pub values: View,
    /// From 1 to 2¹⁶.
    pub channels: u32,
    /// Whether `values` has factors.
    pub affine: bool,
    /// `y` before the first sample.
    pub start: f32,
    /// Whether a span's last sample comes first.
    pub reversed: bool,
    /// Out: `channels` f32s for each row of `values`, `y` before that sample. Rows in no span are left as they were.
    pub partials: Option<View>,
    /// Out: `channels` f32s per ray, `y` after all its samples.
    pub totals: View,
}

impl SegmentedScan {
    /// The words in a row of `values`.
    pub fn stride(&self) -> u32 {
        self.channels << u32::from(self.affine)
    }

    /// The rows of `values`.
    pub fn samples(&self) -> u32 {
        self.values.words() / self.stride()
    }
}

/// Words in a ray, all f32: origin (3), unit direction (3), near and far.
pub const RAY_WORDS: u32 = 8;

/// Words in a sample: the f32 distance to its middle, its f32 length, and its ray's index.
pub const SAMPLE_WORDS: u32 = 3;

/// The intervals that a ray is cut into: first of equal length, then growing with distance.
///
/// With `n = min(⌈max(step / cone − near, 0) / step⌉, max_steps)`, or `max_steps` if `cone` is 0, edge `i` is at
/// `near + i · step` up to `i = n`, and at `edge(n) · (1 + cone)^(i − n)` from there on. Interval `i < max_steps` lies
/// between edges `i` and `i + 1`, and exists if the latter is at most `far`. A ray with a non-finite word has none.
/// To jitter a ray, move its `near`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StepSchedule {
    /// The shortest interval. Positive.
    pub step: f32,
    /// An interval's length over its distance, once that exceeds `step`. From 0 to 1.
    pub cone: f32,
    /// From 1 to 8192.
    pub max_steps: u32,
}

/// Which cells of space hold anything.
///
/// Cascade `k` is the cube of side `2ᵏ` about `(½, ½, ½)`. A point `p` belongs to the smallest cascade with
/// `max |pᵢ − ½| < 2ᵏ⁻¹`, and is empty if there is none. Its cell is `⌊((p − ½) / 2ᵏ + ½) · resolution⌋`, at most
/// `resolution − 1`. Cells are stored in bricks of 4³, so that two words tell whether a brick can be skipped: see
/// [`bit`](Self::bit).
#[derive(Clone, Debug)]
pub struct Occupancy {
    /// Bit `i` is bit `i % 32` of word `i / 32`. The view starts on an even word.
    pub bits: View,
    /// Cells along a side of a cascade: a multiple of 4, up to 512.
    pub resolution: u32,
    /// From 1 to 16.
    pub cascades: u32,
}

impl Occupancy {
    /// The index of a cell's bit.
    pub fn bit(resolution: u32, cascade: u32, [x, y, z]: [u32; 3]) -> u32 {
        let bricks = resolution / 4;
        let brick = x / 4 + bricks * (y / 4 + bricks * (z / 4 + bricks * cascade));
        64 * brick + x % 4 + 4 * (y % 4) + 16 * (z % 4)
    }
}

/// Rays, and where they are sampled: in each interval of the step schedule whose middle is in an occupied cell.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// The rays.
    pub count: Count,
    /// [`RAY_WORDS`] per ray.
    pub rays: View,
    /// The intervals.
    pub schedule: StepSchedule,
    /// The cells.
    pub occupancy: Occupancy,
}

/// Lists the samples of each ray, near to far, packed as by a [`Scan`] with room for as many as `samples` holds.
#[derive(Clone, Debug)]
pub struct March {
    /// In.
    pub sampling: Sampling,
    /// Out: a span per ray.
    pub spans: View,
    /// Out: [`SAMPLE_WORDS`] per sample. Those past the total are left as they were.
    pub samples: View,
    /// Out: see [`totals`].
    pub totals: View,
}

/// The largest optical thickness that compositing tells apart. Thicknesses are clamped between zero and this.
pub const MAX_THICKNESS: f32 = 64.0;

/// The most channels that one op composites.
pub const MAX_CHANNELS: u32 = 64;

/// What samples hold, for compositing.
#[derive(Clone, Debug)]
pub struct Samples {
    /// The rays.
    pub count: Count,
    /// A span per ray. It is cut short where it passes the end of `values`.
    pub spans: View,
    /// `1 + channels` f32s per sample: its optical thickness `τ = σ · δ`, then the channels.
    pub values: View,
    /// From 0 to [`MAX_CHANNELS`].
    pub channels: u32,
}

/// Blends each ray's samples front to back.
///
/// Sample `i` has the transmittance `Tᵢ = exp(−Σ_{j<i} τⱼ)` and the weight `wᵢ = Tᵢ · (1 − exp(−τᵢ))`. It is kept if
/// `Tᵢ ≥ cutoff`.
#[derive(Clone, Debug)]
pub struct Composite {
    /// In.
    pub samples: Samples,
    /// From 0 to 1.
    pub cutoff: f32,
    /// Out: `1 + channels` f32s per ray, over its kept samples: the opacity `Σ wᵢ`, then `Σ wᵢ · channelᵢ`.
    pub blends: View,
    /// Out: a u32 per ray, the number of kept samples.
    pub kept: View,
    /// Out: a word that is set to 1 if a value of a kept sample is NaN, and else left as it was.
    pub met_nan: View,
}

/// The gradient of a [`Composite`], for the kept samples.
///
/// With `g` a ray's `d_blends` and `sᵢ = g₀ + Σ g_c · channel_c`, a channel's gradient is `wᵢ · g_c` and the
/// thickness's is `Tᵢ₊₁ · sᵢ − Σ_{j>i} wⱼ · sⱼ`.
#[derive(Clone, Debug)]
pub struct CompositeBackward {
    /// In: as in the forward op.
    pub samples: Samples,
    /// In: a word, the row at which the last span ends. With it, each gradient goes in its sample's row, and the spans'
    /// other rows and all from there on become zero. Without it, the op compacts: it lists the gradients without gaps.
    pub end: Option<View>,
    /// In: the forward op's `kept` or, to compact, the spans of a [`Scan`] of it. A ray's first so many samples get a
    /// gradient, written from the span's start on. It is cut short to the ray's samples, and at the end of `d_values`.
    pub kept: View,
    /// In: the forward op's result.
    pub blends: View,
    /// In: the gradient of `blends`.
    pub d_blends: View,
    /// Out, per kept sample: the gradient of its row of `values` and then, if it compacts, that row's index.
    pub d_values: View,
}

impl CompositeBackward {
    /// Whether it has no [`end`](Self::end).
    pub fn compacts(&self) -> bool {
        self.end.is_none()
    }

    /// The words in a row of `d_values`.
    pub fn stride(&self) -> u32 {
        self.samples.channels.saturating_add(1 + u32::from(self.compacts()))
    }
}

/// How many reals [`Render`] hands its kernel: the sample's position (3), its ray's direction (3), the distance to its
/// middle, and its length.
pub const RENDER_ARGUMENTS: u32 = 8;

/// [`March`], a kernel and [`Composite`] in one, with no samples in memory and none computed past the cutoff.
#[derive(Clone, Debug)]
pub struct Render {
    /// In.
    pub sampling: Sampling,
    /// Computes a sample's thickness and channels, as its results, from [`RENDER_ARGUMENTS`] arguments. It writes
    /// nothing, has at most four slots and uses no row of its own.
    pub field: Call,
    /// As in [`Composite`].
    pub cutoff: f32,
    /// Out: as in [`Composite`].
    pub blends: View,
}

impl Op {
    /// Runs `kernel` on `count` rows, with views bound as by [`Call::new`].
    pub fn rows(kernel: &Arc<Kernel>, count: Count, views: &[(&str, &View)]) -> Result<Self> {
        Call::new(kernel, views).map(|call| Self::Rows(count, call))
    }

    /// Names the op in errors and profiles.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Clear(_) => "clear",
            Self::Copy { .. } => "copy",
            Self::Rows(_, call) | Self::Render(Render { field: call, .. }) => call.kernel.label,
            Self::Scan(_) => "scan",
            Self::SegmentedScan(_) => "segmented_scan",
            Self::March(_) => "march",
            Self::Composite(_) => "composite",
            Self::CompositeBackward(_) => "composite_backward",
        }
    }
}
