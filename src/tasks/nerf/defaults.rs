//! The model and settings that suit a device, a scene's pictures and the time given.

use crate::DeviceInfo;
use crate::spec::{Adam, Encoding, GridSpec, Loss, Network, Optimizer, Precision};

use super::Budget;
use super::config::Recipe;
use super::motion::Motion;
use super::radiance::Architecture;
use super::refine;
use super::settings::{MAX_STEPS, Settings};
use super::views::Views;
use crate::data::scene::{CAMERA_DISTANCE, contradict_their_intrinsics, quantile, span};
use crate::rays::{Cells, Steps};
use crate::tasks::neus;
use crate::{Bounds, Camera};

/// The most pixels per unit of length that a GPU resolves by default.
const GPU_DETAIL: f64 = 1024.0;

/// The same for the CPU, given a minute on two cores. It grows with the cube root of the work.
const CPU_DETAIL: f64 = 160.0;
const CPU_CORE_SECONDS: f64 = 120.0;

/// What a step of the default batch costs the CPU, for budgets in steps.
const CPU_CORE_SECONDS_PER_STEP: f64 = 0.06;

/// Above this detail, the full-size model repays its cost even on the CPU.
const SMALL_MODEL_DETAIL: f64 = 400.0;

/// Pulls an open scene's table towards zero (Barron et al. 2023). Adam moves an entry that few rays constrain as fast
/// as any other, and so grows floaters. On fox this gains 0.6 dB in 15 s and 0.9 dB in a minute; lego would lose 0.1
/// dB.
const OPEN_TABLE_L2: f32 = 1e-8;

/// The weight decay for an object, which is seen from all sides. On lego it gains 0.2 dB in 15 s.
const OBJECT_DECAY: f32 = 0.02;

/// The pull on the networks' weights. The customary 10⁻⁶ outweighs their gradients: it costs lego 0.5 dB in 1.5 s and 0.2
/// in 15. An open scene has few views of each point, and with an object's figure, fox's get worse after 5 s.
const OBJECT_NETWORK_L2: f32 = 1e-8;
const OPEN_NETWORK_L2: f32 = 3e-7;

/// Cameras that stand around a subject are at least this far from its middle.
const NEAREST_USUAL: f64 = 0.75;

/// Those that are closer than this stand inside it, as in a room.
const INSIDE: f64 = 0.4;

/// The weight of the depth prior. At a sixth of it, photos of a plain floor keep floaters and a long lens keeps fog.
const DEPTH_PRIOR: f32 = 0.3;

/// The weight of depth maps.
const DEPTH_WEIGHT: f32 = 0.3;

/// That of the sparsity, for an object with depth maps. They keep its surfaces in place, but say nothing of what is
/// behind. On 8 views of lego it gains 0.45 dB, and ten times as much loses 0.8.
const SPARSITY: f32 = 1e-2;

/// The standard deviation of a photo's pixel filter. A sensor's square has 0.29, and a lens or a renderer adds to that.
const PIXEL_BLUR: f32 = 0.33;

/// With one ray a pixel, an object's new views stop improving after about so many steps. Several rays draw level with
/// it at 12,000 on lego, and are 0.5 dB ahead by 22,000.
const LONG_RUN: f64 = 20_000.0;

/// About what an H100 does in a second.
const GPU_STEPS_PER_SECOND: f64 = 1000.0;

/// The weight of the spread in an open scene. It drives matter towards the cameras, so only a depth prior allows the
/// larger one, and only once the surfaces are found.
const SPREAD: f32 = 2e-3;
const SPREAD_WITH_DEPTHS: f32 = 1e-2;

/// What the defaults depend on.
#[derive(Clone, Copy, Debug)]
pub(super) struct Situation {
    pub is_gpu: bool,
    pub is_neus: bool,
    pub aabb_scale: u32,
    /// The pixels per unit of length that the model should resolve.
    detail: f64,
    near: f64,
    /// The share of a GPU's full batch that there is time for.
    share: f64,
    /// Whether the model resolves an object's every pixel, and there is time to learn what lies within them.
    sharpens: bool,
    /// How far the cameras typically are from what they show.
    pub distance: f64,
    /// Whether the pictures are photos of a subject among its surroundings, and not cut out.
    has_surroundings: bool,
    /// Whether a real camera seems to have taken them.
    are_photographs: bool,
    /// Whether they have sparse points.
    has_points: bool,
    /// Whether most have dense depth maps.
    has_depth: bool,
    /// Whether photos with surroundings and such maps contradict the intrinsics of the one camera that took them.
    is_miscalibrated: bool,
    /// Whether a camera moved while a pixel was exposed.
    is_blurred: bool,
    /// If they are of high dynamic range, how bright most of it is.
    typical_light: Option<f32>,
    /// Whether the cameras stand in the middle of the unit cube.
    is_inside: bool,
    /// Whether the pictures are of different times.
    pub moves: bool,
}

impl Situation {
    /// Large pictures on a GPU, of which nothing else is known. A saved config that lacks a setting gets that for
    /// these.
    pub fn nominal(aabb_scale: u32) -> Self {
        Self {
            is_gpu: true,
            is_neus: false,
            aabb_scale,
            detail: GPU_DETAIL,
            near: 0.0,
            share: 1.0,
            sharpens: false,
            distance: CAMERA_DISTANCE,
            has_surroundings: false,
            are_photographs: false,
            has_points: false,
            has_depth: false,
            is_miscalibrated: false,
            is_blurred: false,
            typical_light: None,
            is_inside: false,
            moves: false,
        }
    }

    pub fn new(device: &DeviceInfo, bounds: &Bounds, views: &Views, budget: Budget) -> Self {
        let median = |of: fn(&Camera) -> f64| quantile(views.cameras.iter().map(of), 0.5);
        let from_middle = median(|camera| camera.pose.eye().distance(glam::DVec3::splat(0.5)));
        let distance = match views.distances.is_empty() {
            // A camera at the centre looks outward, at things about as far away as the unit cube is wide.
            true => from_middle.max(NEAREST_USUAL),
            false => quantile(views.distances.iter().copied(), 0.5),
        };
        let offered = median(|camera| camera.focal[0].max(camera.focal[1])) / distance;
        let core_seconds = match budget {
            Budget::Steps(steps) => steps as f64 * CPU_CORE_SECONDS_PER_STEP,
            Budget::Seconds(seconds) => seconds * rayon::current_num_threads() as f64,
        };
        // Seen from close by, the unit cube holds a whole strip or room. Its surfaces fill little of it.
        let (closeness, share) = ((NEAREST_USUAL / distance).clamp(1.0, 4.0), budget.share_on(device));
        let affordable = match device.is_gpu {
            true => GPU_DETAIL * share.cbrt() * closeness,
            false => CPU_DETAIL * (core_seconds / CPU_CORE_SECONDS).cbrt() * closeness.sqrt(),
        };
        let gpu_steps = match budget {
            Budget::Steps(steps) => steps as f64,
            Budget::Seconds(seconds) => {
                seconds * GPU_STEPS_PER_SECOND * f64::from(device.speed.unwrap_or(1.0).min(1.0))
            }
        };
        let is_long = device.is_gpu && gpu_steps >= LONG_RUN;
        let moves = span(&views.cameras).is_some();
        Self {
            is_gpu: device.is_gpu,
            is_neus: false,
            aabb_scale: bounds.aabb_scale(),
            detail: offered.min(affordable).clamp(32.0, GPU_DETAIL * closeness),
            near: bounds.near(),
            share,
            sharpens: is_long && bounds.aabb_scale() == 1 && offered <= affordable && !moves,
            distance,
            has_surroundings: views.has_surroundings,
            are_photographs: views.are_photographs,
            // Points say nothing of what moves in front of them.
            has_points: !moves && views.frames.iter().any(|frame| !frame.points().is_empty()),
            has_depth: views.has_dense_depth,
            is_miscalibrated: false,
            is_blurred: views.cameras.iter().filter_map(|camera| camera.shutter).any(|it| it.exposure != 0.0),
            typical_light: views.typical_light,
            moves,
            is_inside: from_middle < INSIDE,
        }
    }

    /// Compares the photos with their intrinsics, which only a new radiance field needs.
    pub fn checking_intrinsics(self, views: &Views) -> Self {
        let has_one_camera = views.cameras.iter().all(|camera| camera.is_calibrated_as(&views.cameras[0]));
        let can_tell = self.has_surroundings && self.has_depth && has_one_camera;
        Self { is_miscalibrated: can_tell && contradict_their_intrinsics(&views.frames), ..self }
    }

    pub fn neus(&self) -> neus::Settings {
        neus::Settings { inside: self.is_inside, ..Default::default() }
    }

    pub fn for_neus(self, is_neus: bool) -> Self {
        Self { is_neus, sharpens: self.sharpens && !is_neus, ..self }
    }

    pub fn cascades(&self) -> u32 {
        self.aabb_scale.ilog2() + 1
    }

    pub fn settings(&self) -> Settings {
        let settings = self.volume_settings();
        if !self.is_neus {
            return settings;
        }
        // A distance tells where the surface lies within an interval, and whether a whole cell is near it. But among
        // surroundings the intervals have already grown by the time that they reach it.
        let stride = if self.is_gpu && self.has_surroundings { 1.0 } else { 2.0 };
        Settings {
            step_length: stride * settings.step_length,
            cone: stride * settings.cone,
            render_step: 1.0,
            occupancy_decay: 0.7,
            cutoff: 1e-3,
            rate: if self.is_gpu { 0.5 } else { 1.0 },
            // Cells smaller than a pixel would only roughen the normals.
            finest_resolution: self.detail as u32,
            ..settings
        }
    }

    /// What lengths along rays are multiplied by. They go with the cameras' distance, which only strips and long lenses
    /// make unusual.
    fn reach(&self) -> f32 {
        (self.distance / self.distance.clamp(NEAREST_USUAL, CAMERA_DISTANCE)) as f32
    }

    /// Intervals start to grow a third of the way from the camera to the subject, or sooner if a ray would have too
    /// many.
    fn cone(&self, step_length: f32) -> f32 {
        const WIDEST: f32 = 0.125;
        let cells = Cells::new(16, self.cascades()).expect("bounds have at most eight cascades");
        let mut cone = 2.3 * step_length / self.reach();
        // Renders may halve the steps.
        while cone < WIDEST && Steps::new(step_length / 2.0).cone(cone / 2.0).to_cross(cells) > MAX_STEPS {
            cone *= 1.25;
        }
        cone.min(WIDEST)
    }

    fn volume_settings(&self) -> Settings {
        let is_open = self.aabb_scale > 1;
        let step_length = (1.4 / self.detail) as f32;
        let cone = if is_open { self.cone(step_length) } else { 0.0 };
        Settings {
            batch: if self.is_gpu { (f64::from(1 << 18) * self.share) as u32 } else { 1 << 14 },
            first_batch: 1.0,
            min_steps: 2000,
            max_marched: 8.0,
            focus: match self {
                Self { sharpens: true, .. } => 2.0,
                // The errors of a photo are largely its noise, which more gradient would only fit.
                Self { is_gpu: true, is_neus: false, are_photographs: false, aabb_scale: 1, .. } => 1.0,
                _ => 0.0,
            },
            pixel_rays: if self.is_blurred || self.sharpens { 3 } else { 1 },
            pixel_blur: PIXEL_BLUR,
            lobes: self.is_gpu && !self.is_neus && !self.moves,
            hdr: self.typical_light.is_some(),
            linear: true,
            typical_light: self.typical_light.unwrap_or(1.0),
            step_length,
            cone,
            near: (self.near as f32).max(if is_open { 0.1 * self.reach().min(1.0) } else { 0.0 }),
            cutoff: 1e-4,
            render_step: if self.is_gpu { 1.0 } else { 0.5 },
            // A GPU resolves all that the pictures hold, and from one ray a pixel, much finer cells only learn noise.
            finest_resolution: (if self.is_gpu && !self.sharpens { 1.35 } else { 2.0 } * self.detail) as u32,
            // However close the cameras, an untrained field is as hazy up to their subject.
            density_bias: self.reach().recip().max(1.0).ln(),
            contraction: false,
            proposals: 0,
            proposal_samples: if self.is_gpu { 128 } else { 48 },
            ray_samples: if self.is_gpu { 48 } else { 16 },
            proposal_resolution: (self.detail as u32 / 4).max(32),
            proposal_padding: 0.1,
            even_reach: 2.0,
            occupancy_resolution: match self.detail {
                ..64.0 => 32,
                ..512.0 => 64,
                _ => 128,
            },
            occupancy_threshold: 0.04,
            // What moves is found in a cell only at some moments.
            occupancy_decay: if self.is_gpu || self.moves { 0.95 } else { 0.8 },
            occupancy_interval: 16,
            occupancy_revisit: 8,
            occupancy_warmup: if self.is_gpu { 256 } else { 0 },
            rate: 1.0,
            rate_warmup: if self.is_gpu { 100 } else { 16 },
            anneal_start: 0.5,
            anneal_power: 1.0,
            final_rate: 0.01,
            depth_weight: DEPTH_WEIGHT,
            sparsity: if self.has_depth && !is_open { SPARSITY } else { 0.0 },
            depth_prior: if self.has_points && !self.has_depth { DEPTH_PRIOR } else { 0.0 },
            // Some points are wrong, and a GPU resolves enough to tell which: fox gains up to 0.2 dB. On the CPU, captures
            // of few photos would lose as much.
            final_prior: if self.is_gpu && !self.is_neus { 0.1 } else { 0.3 },
            spread: match (is_open, self.has_points) {
                (true, true) => SPREAD_WITH_DEPTHS,
                (true, false) => SPREAD,
                (false, _) => 0.0,
            },
            spread_warmup: if self.has_points { 2000 } else { 0 },
            distortion: 0.0,
            near_damping: if is_open && !self.has_points { 1.0 } else { 0.0 },
        }
    }

    /// The model and optimizer that go with `settings`.
    pub fn recipe(&self, settings: Settings) -> Recipe {
        let [network, rgb_network] = match self.is_gpu || self.detail > SMALL_MODEL_DETAIL {
            true => [Network::new(64, 1), Network::new(64, 2)],
            false => [Network::new(32, 1), Network::new(32, 1)],
        };
        let architecture = Architecture {
            encoding: self.grid(settings.finest_resolution, settings.encoded_side(self.aabb_scale)).into(),
            network,
            dir_encoding: Encoding::SphericalHarmonics(4),
            latent: Vec::new(),
            has_lobes: settings.lobes,
            rgb_network,
            tone: settings.tone(),
            precision: Precision::F16,
            aabb_scale: self.aabb_scale,
            density_bias: settings.density_bias,
            surface: self.is_neus.then(|| self.neus().start()),
            is_contracted: settings.contraction,
            proposers: settings.proposers(self.aabb_scale),
            motion: self.moves.then(|| Motion::suiting(self.is_gpu)),
        };
        let adam = Optimizer::from(self.adam());
        // Once the rate has fallen, averaging gains nothing. It steadies the views before that, which a GPU can afford.
        let optimizer = if self.is_gpu { adam.ema(0.95) } else { adam };
        // Linear light is measured, and no automatic exposure has changed it.
        let varies = self.are_photographs && !settings.hdr;
        // A field can bend to suit a wrong lens, but not once depth maps hold it. A surface is slow to leave its first
        // shape, and a right lens would bend to suit that.
        let intrinsics = self.is_miscalibrated && !self.is_neus;
        let refine =
            refine::Settings { intrinsics, exposure: varies, appearance: varies, blend: varies, ..Default::default() };
        Recipe { architecture, loss: Loss::HUBER, optimizer, settings, neus: None, refine }
    }

    fn adam(&self) -> Adam {
        let adam = |rate, network_l2| Adam::new(rate).beta2(0.99).epsilon(1e-15).l2_reg(network_l2);
        match self {
            // The CPU's small tables do not overfit, and a surface has its eikonal loss.
            Self { is_gpu: false, .. } | Self { is_neus: true, .. } => adam(2e-2, 1e-6),
            Self { aabb_scale: 1, .. } => adam(2e-2, OBJECT_NETWORK_L2).relative_decay(OBJECT_DECAY),
            _ => adam(1e-2, OPEN_NETWORK_L2).non_matrix_l2_reg(OPEN_TABLE_L2),
        }
    }

    fn grid(&self, finest_resolution: u32, side: u32) -> GridSpec {
        // Surfaces are what fills a table, and they grow with the square of the resolution.
        let log2_entries = (2.0 * f64::from(finest_resolution).log2()).round() as u32 + side.ilog2().min(2);
        GridSpec::hash()
            .levels(if self.is_gpu || self.detail > SMALL_MODEL_DETAIL { 8 } else { 4 })
            .features(4)
            .log2_hashmap_size(log2_entries.clamp(12, if self.is_gpu { 19 } else { 17 }))
            .base_resolution(16 << (side.ilog2() / 2))
    }
}
