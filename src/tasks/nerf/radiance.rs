//! The field: density and colour at a point, seen from a direction (Müller et al. 2022, section 5.4).

use hashfield_core::Result;
use hashfield_core::kernel::Real;
use hashfield_core::model::{Encoder, Layout, Mlp, Weights};
use hashfield_core::spec::{Activation, Encoding, Network, Precision};

use crate::rays::{Sample, Triple};

/// The density network's outputs: the logarithm of the density, then features. All go to the colour network.
const FEATURES: usize = 16;

/// Encodings are padded to a multiple of this.
const PADDING: usize = 16;

/// The density's slope is that at the nearest logarithm within ± this: it neither vanishes nor overflows.
const SLOPE_LIMIT: f32 = 15.0;

/// The largest logarithm of a density. Any interval is opaque long before.
const MAX_LOG_DENSITY: f32 = 30.0;

/// What decides the meaning of a model's parameters.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Architecture {
    pub encoding: Encoding,
    pub network: Network,
    pub dir_encoding: Encoding,
    pub rgb_network: Network,
    pub precision: Precision,
    /// The side of the cube of grid space that `encoding` covers.
    pub aabb_scale: u32,
    pub density_bias: f32,
}

/// The parts of an [`Architecture`], laid out.
pub(super) struct Radiance {
    pub layout: Layout,
    encoding: Encoder,
    network: Mlp,
    dir_encoding: Encoder,
    rgb_network: Mlp,
    side: f32,
    density_bias: f32,
}

impl Radiance {
    pub fn new(architecture: &Architecture) -> Result<Self> {
        Self::within(Layout::new(), architecture)
    }

    /// Adds the parts to an empty `layout`.
    pub fn within(mut layout: Layout, architecture: &Architecture) -> Result<Self> {
        let encoding = layout.encoding("encoding", &architecture.encoding, 3, PADDING)?;
        let network =
            layout.network("network", &architecture.network, encoding.width(), FEATURES)?;
        let dir_encoding =
            layout.encoding("dir_encoding", &architecture.dir_encoding, 3, PADDING)?;
        let rgb_network = layout.network(
            "rgb_network",
            &architecture.rgb_network,
            FEATURES + dir_encoding.width(),
            3,
        )?;
        let (side, density_bias) = (architecture.aabb_scale as f32, architecture.density_bias);
        Ok(Self { layout, encoding, network, dir_encoding, rgb_network, side, density_bias })
    }

    /// The length of the flat parameter vector, which is instant-ngp's.
    pub fn parameters(&self) -> usize {
        self.layout.flat_len()
    }

    /// The density at a point of grid space, per unit of length.
    pub fn density<'t>(&self, weights: &Weights<'_, 't>, position: Triple<'t>) -> Real<'t> {
        self.activate(self.features(weights, position)[0])
    }

    /// A sample's optical thickness, and its sRGB values.
    pub fn shade<'t>(&self, weights: &Weights<'_, 't>, sample: Sample<'t>) -> [Real<'t>; 4] {
        let mut features = self.features(weights, sample.position);
        let thickness = self.activate(features[0]) * sample.length;
        features.extend(self.dir_encoding.trace(weights, &sample.direction.map(|x| 0.5 * x + 0.5)));
        let raw = self.rgb_network.trace(weights, &features);
        let [red, green, blue] = [0, 1, 2].map(|channel| Activation::Sigmoid.trace(raw[channel]));
        [thickness, red, green, blue]
    }

    fn features<'t>(&self, weights: &Weights<'_, 't>, position: Triple<'t>) -> Vec<Real<'t>> {
        let unit = position.map(|x| x / self.side + (0.5 - 0.5 / self.side));
        self.network.trace(weights, &self.encoding.trace(weights, &unit))
    }

    fn activate<'t>(&self, raw: Real<'t>) -> Real<'t> {
        let log = raw + self.density_bias;
        log.with_slope(log.min(MAX_LOG_DENSITY).exp(), |log, _| {
            log.clamp(-SLOPE_LIMIT, SLOPE_LIMIT).exp()
        })
    }
}
