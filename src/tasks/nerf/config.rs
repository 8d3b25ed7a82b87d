//! Config files for radiance fields, and the complete recipe that one becomes once the defaults fill its gaps.

use crate::Result;
use crate::config::{Document, Section, Setting};
use crate::spec::{Encoding, Loss, Network, Optimizer, Wrapper};
use crate::train::{Config, Kind};
use serde_json::{Value, json};

use super::defaults::Situation;
use super::motion::Motion;
use super::radiance::{Architecture, Radiance};
use super::refine;
use super::settings::Settings;
use crate::tasks::neus;
use crate::tasks::octrees::inheriting;

/// The finest resolution that instant-ngp gives a grid, per unit of length, and so what its config files expect.
const CONVENTIONAL_RESOLUTION: u32 = 2048;

/// What to use instead of the defaults, in the format of instant-ngp's config files.
///
/// Each of the sections `encoding`, `network`, `dir_encoding`, `rgb_network`, `loss` and `optimizer` replaces a default
/// whole. The section `nerf` changes only the settings that it names. `docs/nerf.md` lists them.
///
/// ```
/// let config = hashfield::nerf::NerfConfig::parse(r#"{
///     "encoding": { "otype": "HashGrid", "n_levels": 8, "n_features_per_level": 4, "log2_hashmap_size": 15 },
///     "nerf": { "batch": 65536 },
/// }"#)?;
/// assert_eq!(config.parameters()?, 945_152);
/// # Ok::<(), hashfield::Error>(())
/// ```
pub type NerfConfig = Config<NerfKind>;

/// Says that options or a config are for a radiance field, and holds the options that only this has.
#[derive(Clone, Debug, Default)]
pub struct NerfKind {
    pub(super) is_neus: bool,
    pub(super) refined: Vec<refine::Refine>,
}

impl Kind for NerfKind {
    fn warnings(document: &Document) -> Result<Vec<String>> {
        Ok(document.extract(|root| Recipe::read(root, &Situation::nominal(1), None))?.1)
    }
}

impl NerfConfig {
    /// Whether a document has a section that only a radiance field's config has.
    pub fn recognises(document: &Document) -> bool {
        ["rgb_network", "dir_encoding", "nerf", "neus", "refine", "motion"]
            .iter()
            .any(|key| !document.value()[key].is_null())
    }

    /// How many parameters the model has for a scene in the unit cube, with large pictures, on a GPU. An octree that
    /// has yet to get its cells adds next to none.
    ///
    /// # Errors
    /// If the model is too large to lay out.
    pub fn parameters(&self) -> Result<usize> {
        Ok(Radiance::new(&self.recipe(&Situation::nominal(1), None)?.architecture.provisional()?)?.parameters())
    }

    pub(super) fn is_contracted(&self) -> bool {
        self.document.as_ref().is_some_and(|document| document.value()["nerf"]["contraction"] == true)
    }

    pub(super) fn ignores_depth(&self) -> bool {
        self.document.as_ref().is_some_and(|document| document.value()["nerf"]["depth_weight"].as_f64() == Some(0.0))
    }

    /// The recipe for `situation`. What the config leaves open comes from `base`, or else from the defaults.
    pub(super) fn recipe(&self, situation: &Situation, base: Option<&Recipe>) -> Result<Recipe> {
        let empty = Document::from_value(json!({}))?;
        let document = self.document.as_ref().unwrap_or(&empty);
        Ok(document.extract(|root| Recipe::read(root, situation, base))?.0)
    }
}

/// Everything that decides what a model is and how it trains.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Recipe {
    pub architecture: Architecture,
    pub loss: Loss,
    pub optimizer: Optimizer,
    pub settings: Settings,
    /// Present if the model is a surface.
    pub neus: Option<neus::Settings>,
    pub refine: refine::Settings,
}

impl Recipe {
    /// The recipe that [`write`](Self::write) gave `value` for.
    pub fn from_value(value: Value, aabb_scale: u32) -> Result<Self> {
        let situation = Situation::nominal(aabb_scale);
        Ok(Document::from_value(value)?.extract(|root| Self::read(root, &situation, None))?.0)
    }

    /// The config that leaves nothing open.
    pub fn write(&self) -> Value {
        let Architecture { encoding, network, dir_encoding, rgb_network, precision, .. } = &self.architecture;
        let mut config = json!({
            "encoding": encoding,
            "network": network,
            "dir_encoding": dir_encoding,
            "rgb_network": rgb_network,
            "precision": precision.write(),
            "loss": self.loss,
            "optimizer": self.optimizer,
            "nerf": self.settings.write(),
        });
        self.architecture.motion.iter().for_each(|motion| motion.write(&mut config));
        if !self.architecture.latent.is_empty() {
            config["latent"] = json!(self.architecture.latent);
        }
        if let Some(neus) = self.neus {
            config["neus"] = neus.write();
        }
        if self.refine != refine::Settings::default() {
            config["refine"] = self.refine.write();
        }
        config
    }

    fn read(root: &mut Section, situation: &Situation, base: Option<&Self>) -> Result<Self> {
        let neus = base.and_then(|base| base.neus).or(situation.is_neus.then(|| situation.neus()));
        let neus = match root.raw("neus") {
            Some((value, place)) => Some(place.object(value, |it| neus.unwrap_or(situation.neus()).read_keys(it))?),
            None => neus,
        };
        let situation = &situation.for_neus(neus.is_some());
        let encoding = root.get::<Encoding>("encoding")?;
        let rgb_network = root.get::<Network>("rgb_network")?;
        let optimizer = root.get::<Optimizer>("optimizer")?;
        let mut settings = base.map_or_else(|| situation.settings(), |base| base.settings);
        if encoding.is_some() && base.is_none() {
            settings.finest_resolution = CONVENTIONAL_RESOLUTION;
        }
        if rgb_network.is_some() && base.is_none() {
            // It has the inputs that it has in instant-ngp.
            settings.lobes = false;
        }
        if optimizer.iter().flat_map(|given| &given.wrappers).any(|wrapper| matches!(wrapper, Wrapper::Decay(_))) {
            // The config has a schedule of its own.
            settings.final_rate = 1.0;
        }
        let (nothing, place) = (json!({}), root.place().key("nerf"));
        let section = root.raw("nerf").map_or(&nothing, |(section, _)| section);
        if !section["batch"].is_null() {
            settings.min_steps = 0;
        }
        let settings = place.object(section, |section| settings.overridden(section, situation.cascades()))?;

        let base = base.cloned().unwrap_or_else(|| situation.recipe(settings));
        let finest = f64::from(settings.finest_resolution) * f64::from(settings.encoded_side(situation.aabb_scale));
        let encoding = encoding.map(|given| inheriting(given, &base.architecture.encoding));
        let latent = root.raw("latent").map(|(value, place)| place.array(value, f32::read)).transpose()?;
        let architecture = Architecture {
            latent: latent.unwrap_or(base.architecture.latent),
            has_lobes: settings.lobes,
            tone: settings.tone(),
            encoding: encoding.unwrap_or(base.architecture.encoding).reaching(finest),
            network: root.or("network", base.architecture.network)?,
            dir_encoding: root.or("dir_encoding", base.architecture.dir_encoding)?,
            rgb_network: rgb_network.unwrap_or(base.architecture.rgb_network),
            precision: root.or("precision", base.architecture.precision)?,
            aabb_scale: situation.aabb_scale,
            density_bias: settings.density_bias,
            surface: neus.map(|neus| neus.start()),
            is_contracted: settings.contraction,
            proposers: settings.proposers(situation.aabb_scale),
            motion: Motion::read(root, base.architecture.motion, situation.is_gpu)?,
        };
        Radiance::new(&architecture.provisional()?)?;
        let refine = match root.raw("refine") {
            Some((value, place)) => place.object(value, |section| base.refine.read_keys(section))?,
            None => base.refine,
        };
        let loss = root.or("loss", base.loss)?;
        loss.validate("loss", Some(3))?;
        Ok(Self { architecture, loss, optimizer: optimizer.unwrap_or(base.optimizer), settings, neus, refine })
    }
}
