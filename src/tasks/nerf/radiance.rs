//! The field: density and colour at a point, seen from a direction (Müller et al. 2022, section 5.4).

use std::f32::consts::{FRAC_PI_2, FRAC_PI_6};

use crate::Result;
use crate::model::{Encoder, Layout, Mlp, Weights};
use crate::spec::{Encoding, Network, OctreeCells, Precision};
use crate::{Flag, Real};

use super::motion::{Motion, Warp};
use super::proposal::Proposer;
use super::settings::Settings;
use super::shading::{Density, Point, Shading};
use super::tone::Tone;
use crate::rays::{Sample, Triple, contract, dot, remoteness};
use crate::tasks::neus::{Start, Surface};

/// The density network's outputs: the logarithm of the density, then features. All go to the colour network.
const FEATURES: usize = 16;

/// The last features also serve as so many vectors, for [`lobes`].
const LOBES: usize = 4;

/// Encodings are padded to a multiple of this.
const PADDING: usize = 16;

/// The density's slope is that at the nearest logarithm within ± this: it neither vanishes nor overflows.
const SLOPE_LIMIT: f32 = 15.0;

/// The largest logarithm of a density. Any interval is opaque long before.
const MAX_LOG_DENSITY: f32 = 30.0;

/// A sample this thick lets less light through than an f32 resolves, so its gradient is only compositing's rounding
/// error. The exponential would magnify that a millionfold, and grow the weights until new views spoil and f16
/// overflows.
const OPAQUE: f32 = 16.0;

/// What decides the meaning of a model's parameters.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Architecture {
    pub encoding: Encoding,
    pub network: Network,
    pub dir_encoding: Encoding,
    /// What `dir_encoding` gets after the direction: the appearance that a snapshot learnt for its first photo.
    pub latent: Vec<f32>,
    pub has_lobes: bool,
    pub rgb_network: Network,
    pub tone: Tone,
    pub precision: Precision,
    /// The side of the cube of grid space that `encoding` covers, unless space is contracted.
    pub aabb_scale: u32,
    pub density_bias: f32,
    /// How the signed distance starts, if the model is a surface.
    pub surface: Option<Start>,
    pub is_contracted: bool,
    /// The finest resolution of each proposal network.
    pub proposers: Vec<u32>,
    pub motion: Option<Motion>,
}

impl Architecture {
    /// The same with a single point in each octree that has yet to get its cells.
    pub fn provisional(&self) -> Result<Self> {
        let encoding = self.encoding.clone().around(&mut |depth| OctreeCells::containing([[0.5; 3]], depth))?;
        Ok(Self { encoding, ..self.clone() })
    }
}

/// A model's parameters in a kernel, and the [moment](super::motion) that it is asked about.
#[derive(Clone, Copy)]
pub(super) struct State<'a, 't> {
    pub weights: Weights<'a, 't>,
    pub moment: Real<'t>,
}

/// The parts of an [`Architecture`], laid out.
pub(super) struct Radiance {
    pub layout: Layout,
    encoding: Encoder,
    network: Mlp,
    dir_encoding: Encoder,
    latent: Vec<f32>,
    has_lobes: bool,
    rgb_network: Mlp,
    tone: Tone,
    shading: Box<dyn Shading>,
    proposers: Vec<Proposer>,
    warp: Option<Warp>,
    /// Of the cube that the encodings cover. None if they cover all of space.
    side: Option<f32>,
    density_bias: f32,
}

/// What a sample contributes.
pub(super) struct Shade<'t> {
    /// Its optical thickness, and its colour.
    pub values: [Real<'t>; 4],
    /// For a surface, its eikonal loss.
    pub eikonal: Option<Real<'t>>,
    /// In a scene that moves, how far it was shifted.
    pub shift: Option<Triple<'t>>,
}

impl Radiance {
    pub fn new(architecture: &Architecture) -> Result<Self> {
        Self::within(Layout::new(), architecture)
    }

    /// Adds the parts to an empty `layout`.
    pub fn within(mut layout: Layout, architecture: &Architecture) -> Result<Self> {
        let encoding = layout.encoding("encoding", &architecture.encoding, 3, PADDING)?;
        let passed_on = architecture.motion.as_ref().map_or(0, |motion| motion.settings.features as usize);
        let network = layout.network("network", &architecture.network, encoding.width() + passed_on, FEATURES)?;
        let dir_encoding =
            layout.encoding("dir_encoding", &architecture.dir_encoding, 3 + architecture.latent.len(), PADDING)?;
        let lobes = if architecture.has_lobes { 4 * LOBES } else { 0 };
        let rgb_network =
            layout.network("rgb_network", &architecture.rgb_network, FEATURES + dir_encoding.width() + lobes, 3)?;
        let shading: Box<dyn Shading> = match architecture.surface {
            Some(start) => Box::new(Surface::new(&mut layout, start)?),
            None => Box::new(Density),
        };
        let proposer = |(index, &resolution)| Proposer::new(&mut layout, index, resolution);
        let proposers = (0..).zip(&architecture.proposers).map(proposer).collect::<Result<_>>()?;
        let warp = architecture.motion.as_ref().map(|motion| Warp::new(&mut layout, motion)).transpose()?;
        let side = (!architecture.is_contracted).then_some(architecture.aabb_scale as f32);
        let Architecture { density_bias, has_lobes, tone, .. } = *architecture;
        let latent = architecture.latent.clone();
        Ok(Self {
            layout,
            encoding,
            network,
            dir_encoding,
            latent,
            has_lobes,
            rgb_network,
            tone,
            shading,
            proposers,
            warp,
            side,
            density_bias,
        })
    }

    /// The length of the flat parameter vector, which is instant-ngp's.
    pub fn parameters(&self) -> usize {
        self.layout.flat_len()
    }

    /// What an occupancy survey finds at a point of grid space: the density, per unit of length, or what stands for it.
    pub fn presence<'t>(&self, state: State<'_, 't>, position: Triple<'t>, settings: &Settings) -> Real<'t> {
        let (point, features) = self.point(state, position);
        // The field learns nothing where the proposals send no samples.
        let proposed = self.proposers.last().map(|last| last.trace(&state.weights, self.encoded(position)));
        let raw = features[self.shading.density_output()];
        let density = self.activate(proposed.map_or(raw, |proposed| raw.min(proposed)));
        self.shading.presence(
            point,
            density,
            1.0 / settings.occupancy_resolution as f32,
            settings.round(0, 0).threshold,
        )
    }

    /// A number that is negative inside the body: the signed distance times `sign`, or else where an occupied cell
    /// exceeds `density`.
    pub fn level<'t>(
        &self,
        state: State<'_, 't>,
        position: Triple<'t>,
        [sign, density]: [f32; 2],
        is_occupied: Flag<'t>,
    ) -> Real<'t> {
        let (point, _) = self.point(state, position);
        let (level, is_modelled) = match self.shading.distance(point) {
            Some((distance, applies)) => (sign * distance, applies),
            None => (density.ln() + self.stretch(position).ln() - self.density_bias - point.raw, is_occupied),
        };
        is_modelled.select(level, level.max(1.0))
    }

    pub fn shade<'t>(&self, state: State<'_, 't>, sample: Sample<'t>) -> Shade<'t> {
        let (point, mut features) = self.point(state, sample.position);
        let by_density = self.thickness(features[self.shading.density_output()], sample);
        let (thickness, eikonal) = self.shading.thickness(point, sample, by_density, &mut features);
        let latent = self.latent.iter().map(|&value| sample.thread().real(value));
        let seen_from: Vec<_> = sample.direction.into_iter().map(|x| 0.5 * x + 0.5).chain(latent).collect();
        features.extend(self.dir_encoding.trace(&state.weights, &seen_from));
        if self.has_lobes {
            features.extend(lobes(&features[FEATURES - 3 * LOBES..FEATURES], sample.direction));
        }
        let raw = self.rgb_network.trace(&state.weights, &features);
        let [red, green, blue] = [0, 1, 2].map(|channel| self.tone.activate(raw[channel]));
        Shade {
            values: [thickness, red, green, blue],
            eikonal,
            shift: self.shifted(state, sample.position).map(|it| it.0),
        }
    }

    /// The unit normal at a point.
    pub fn normal<'t>(&self, state: State<'_, 't>, position: Triple<'t>) -> Triple<'t> {
        self.shading.normal(self.point(state, position).0)
    }

    /// A surface's signed distance at a point, and whether the point is where that applies.
    pub fn distance<'t>(&self, state: State<'_, 't>, position: Triple<'t>) -> (Real<'t>, Flag<'t>) {
        self.shading.distance(self.point(state, position).0).expect("the model is a surface")
    }

    /// A sample's optical thickness by proposal network `index`.
    pub fn proposed<'t>(&self, weights: &Weights<'_, 't>, index: u32, sample: Sample<'t>) -> Real<'t> {
        self.thickness(self.proposers[index as usize].trace(weights, self.encoded(sample.position)), sample)
    }

    /// With all the first network's outputs.
    fn point<'a, 't>(&self, state: State<'a, 't>, position: Triple<'t>) -> (Point<'a, 't>, Vec<Real<'t>>) {
        let (weights, mut point, mut passed_on) = (state.weights, self.encoded(position), Vec::new());
        if let Some((shift, features)) = self.shifted(state, position) {
            (point, passed_on) = ([0, 1, 2].map(|axis| point[axis] + shift[axis]), features);
        }
        let features = self.network.trace(&weights, &[self.encoding.trace(&weights, &point), passed_on].concat());
        (Point { weights, position, raw: features[0] }, features)
    }

    /// What the motion gives, in the encodings' unit cube.
    fn shifted<'t>(&self, state: State<'_, 't>, position: Triple<'t>) -> Option<(Triple<'t>, Vec<Real<'t>>)> {
        let (shift, features) = self.warp.as_ref()?.trace(&state.weights, self.encoded(position), state.moment);
        Some((shift.map(|x| x / self.side.unwrap_or(2.0)), features))
    }

    /// Where a point of grid space is in the encodings' unit cube.
    pub fn encoded<'t>(&self, position: Triple<'t>) -> Triple<'t> {
        self.side.map_or_else(|| contract(position), |side| position.map(|x| x / side + (0.5 - 0.5 / side)))
    }

    /// The length that a density is per. In contracted space it grows as the cells of the occupancy grid do, so that
    /// one threshold suits them all, and an untrained field lets the distance show.
    fn stretch<'t>(&self, position: Triple<'t>) -> Real<'t> {
        self.side.map_or_else(|| remoteness(position), |_| position[0].constant(1.0))
    }

    fn thickness<'t>(&self, raw: Real<'t>, sample: Sample<'t>) -> Real<'t> {
        let thickness = self.activate(raw) * (sample.length / self.stretch(sample.position));
        thickness.lt(OPAQUE).select(thickness, thickness.detach())
    }

    fn activate<'t>(&self, raw: Real<'t>) -> Real<'t> {
        let log = raw + self.density_bias;
        log.with_slope(log.min(MAX_LOG_DENSITY).exp(), |log, _| log.clamp(-SLOPE_LIMIT, SLOPE_LIMIT).exp())
    }
}

/// Waves of the `direction`'s products with some `vectors`. A highlight lies around an axis that differs from point to
/// point, and a small network is slow to learn such a product (Han and Xiang 2023). On an H200, these gain 0.25 dB on
/// lego and 0.15 on fox; the harmonics of a reflected direction gain half as much.
fn lobes<'t>(vectors: &[Real<'t>], direction: Triple<'t>) -> Vec<Real<'t>> {
    let products = vectors.as_chunks().0.iter().map(|&vector| dot(vector, direction));
    // Slopes that share nothing with the waves leave only the products in registers until the backward pass, and AMD's
    // and Intel's GPUs have none to spare.
    let waves = |along: Real<'t>| {
        [
            along,
            along.with_slope(along.sin(), |x, _| (x + FRAC_PI_2).sin()),
            along.with_slope(along.cos(), |x, _| (x + FRAC_PI_2).cos()),
            along.with_slope((3.0 * along).sin(), |x, _| 3.0 * (3.0 * (x + FRAC_PI_6)).sin()),
        ]
    };
    products.flat_map(waves).collect()
}
