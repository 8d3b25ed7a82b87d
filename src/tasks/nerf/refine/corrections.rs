//! The numbers that are learnt for each photo and depth map: on the device, on the host and in a checkpoint.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use glam::DVec3;

use crate::Checkpoint;
use crate::{Array, Device, Result};

use super::RefinedView;
use super::blend::{Blend, Colors};
use crate::camera::calibration::CALIBRATION_VALUES;
use crate::camera::device::CAMERA_WORDS;
use crate::tasks::nerf::views::Image;
use crate::{Bounds, Camera, Pose};

/// Where each correction starts among an image's values. Zeros correct nothing.
pub(super) const TURN: usize = 0;
pub(super) const STEP: usize = 3;
pub(super) const EXPOSURE: usize = 6;
/// Three rows of four, added to the identity.
pub(super) const APPEARANCE: usize = 7;
/// The same for all images of one physical camera.
pub(super) const CALIBRATION: usize = 19;
pub(super) const VALUES: usize = CALIBRATION + CALIBRATION_VALUES;

/// An image's values, then Adam's first moments of them, then its second.
type State = [[f32; VALUES]; 3];

/// An image's row on the device is the given camera in grid space, the first image of its physical camera, 1 for a
/// photo or 0 for a depth map, and then the state.
pub(super) const SENSOR: u32 = CAMERA_WORDS;
pub(super) const HAS_COLOR: u32 = CAMERA_WORDS + 1;
pub(super) const FIRST_VALUE: u32 = CAMERA_WORDS + 2;
pub(super) const ROW_WORDS: u32 = (FIRST_VALUE + 3 * VALUES as u32).next_multiple_of(4);

/// In a checkpoint: the keys of the images and of the indices of the depth maps among them, and the names of their
/// states before `CALIBRATION` and, if any is not zero, from there on.
const IMAGES: &str = "refined";
const DEPTH_MAPS: &str = "refined.depth_maps";
const STATES: &str = "refined.states";
const CALIBRATIONS: &str = "refined.calibrations";

/// The greatest [`gap`] that refinement opens between two poses of one photo.
const REFINED: f64 = 0.1;

/// An image as it was given. A depth map follows its photo.
#[derive(Clone)]
pub(super) struct Given {
    pub name: String,
    pub camera: Camera,
    pub is_depth: bool,
}

impl Given {
    fn shares_a_sensor_with(&self, other: &Self) -> bool {
        self.is_depth == other.is_depth && self.camera.is_calibrated_as(&other.camera)
    }

    fn key(&self) -> impl std::hash::Hash + Eq + use<> {
        let Self { name, camera: Camera { pose, .. }, is_depth } = self;
        (name.clone(), *is_depth, pose.position.map(f64::to_bits), pose.axes.map(|axis| axis.map(f64::to_bits)))
    }
}

/// The corrections on the host.
#[derive(Default)]
pub(in crate::tasks::nerf) struct Learnt {
    images: Vec<Given>,
    states: Vec<State>,
}

/// The corrections on a device.
pub(in crate::tasks::nerf) struct Corrections {
    images: Vec<Given>,
    pub rows: Array,
    /// The photos' colours when the rows were last read.
    blend: Blend,
}

impl Learnt {
    /// What [`save`](Self::save) put in `checkpoint`, if anything.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let Some(named) = checkpoint.get::<Option<Vec<(String, Camera)>>>(IMAGES)? else { return Ok(Self::default()) };
        let (maps, count) = (checkpoint.get::<Option<Vec<usize>>>(DEPTH_MAPS)?.unwrap_or_default(), named.len());
        let own = checkpoint.tensor::<f32>(STATES, &[count, 3, CALIBRATION])?;
        let shared = match checkpoint.get::<Option<bool>>(CALIBRATIONS)? {
            Some(true) => checkpoint.tensor::<f32>(CALIBRATIONS, &[count, 3, CALIBRATION_VALUES])?,
            _ => vec![0.0; count * 3 * CALIBRATION_VALUES],
        };
        let parts = own.chunks(CALIBRATION).zip(shared.chunks(CALIBRATION_VALUES)).flat_map(|(a, b)| [a, b].concat());
        let states: Vec<State> = bytemuck::pod_collect_to_vec(&parts.collect::<Vec<_>>());
        for ((name, camera), [values, first, second]) in named.iter().zip(&states) {
            camera.validate().map_err(|cause| checkpoint.error(format!("{IMAGES}: {name}: {cause}")))?;
            if !values.iter().chain(first).all(|x| x.is_finite()) || !second.iter().all(|x| *x >= 0.0) {
                return Err(checkpoint.error(format!("{STATES}: those of {name} are impossible")));
            }
        }
        let given = |(index, (name, camera))| Given { name, camera, is_depth: maps.binary_search(&index).is_ok() };
        Ok(Self { images: named.into_iter().enumerate().map(given).collect(), states })
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let (count, parts) = (self.images.len(), self.states.as_flattened());
        if count == 0 {
            return Ok(());
        }
        let [own, shared]: [Vec<_>; 2] = [0..CALIBRATION, CALIBRATION..VALUES]
            .map(|columns| parts.iter().flat_map(|part| &part[columns.clone()]).copied().collect());
        checkpoint.insert(STATES, &[count, 3, CALIBRATION], &own);
        if self.recalibrates() {
            checkpoint.insert(CALIBRATIONS, &[count, 3, CALIBRATION_VALUES], &shared);
            checkpoint.set(CALIBRATIONS, &true)?;
        }
        checkpoint.set(DEPTH_MAPS, &Vec::from_iter((0..count).filter(|&index| self.images[index].is_depth)))?;
        checkpoint.set(IMAGES, &Vec::from_iter(self.images.iter().map(|image| (&image.name, image.camera))))
    }

    pub fn recalibrates(&self) -> bool {
        self.states.iter().any(|[values, ..]| values[CALIBRATION..] != [0.0; CALIBRATION_VALUES])
    }

    /// The corrections for `images`. A photo keeps those of its colours even if its camera has been corrected, or its
    /// path leads from another folder, as in a file of saved poses.
    pub fn taken_over_by(&self, images: &[Image], bounds: &Bounds) -> Self {
        let given = |it: &Image| Given { name: it.frame.name().to_owned(), camera: it.given, is_depth: it.is_depth };
        let (mut taken, mut namesakes) = (self.of(images.iter().map(given).collect()), HashMap::<_, Vec<_>>::new());
        for (photo, state) in self.images.iter().zip(&self.states).filter(|(image, _)| !image.is_depth) {
            namesakes.entry(stem(&photo.name)).or_default().push((bounds.camera_to_grid(&photo.camera).pose, state));
        }
        let is_new = |state: &State| state.iter().all(|part| part[..CALIBRATION] == [0.0; CALIBRATION]);
        for (photo, state) in images.iter().zip(&mut taken.states).filter(|(it, state)| !it.is_depth && is_new(state)) {
            let earlier = namesakes.get(&stem(photo.frame.name())).into_iter().flatten();
            let near = earlier.map(|(pose, state)| (gap(photo.camera.pose, *pose), state)).filter(|it| it.0 <= REFINED);
            let Some((_, earlier)) = near.min_by_key(|it| it.0.to_bits()) else { continue };
            for (part, earlier) in state.iter_mut().zip(*earlier) {
                part[EXPOSURE..CALIBRATION].copy_from_slice(&earlier[EXPOSURE..CALIBRATION]);
            }
        }
        taken
    }

    /// The corrections for `images`. One that was not among these, or has been given another pose, starts afresh but
    /// for what is known of its physical camera.
    pub(super) fn of(&self, images: Vec<Given>) -> Self {
        let known: HashMap<_, _> = self.images.iter().map(Given::key).zip(&self.states).collect();
        let state = |image: &Given| {
            let sensor = self.images.iter().position(|other| other.shares_a_sensor_with(image));
            let [own, shared] = [known.get(&image.key()).copied(), sensor.map(|index| &self.states[index])];
            let value =
                |part: usize, at: usize| if at < CALIBRATION { own } else { shared }.map_or(0.0, |it| it[part][at]);
            [0, 1, 2].map(|part| std::array::from_fn(|index| value(part, index)))
        };
        Self { states: images.iter().map(state).collect(), images }
    }

    /// `None` if there are no images.
    pub fn upload(self, device: &Device, bounds: &Bounds) -> Result<Option<Corrections>> {
        if self.images.is_empty() {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for (image, state) in self.images.iter().zip(&self.states) {
            let sensor = self.images.iter().position(|other| other.shares_a_sensor_with(image)).unwrap_or_default();
            rows.extend(bounds.camera_to_grid(&image.camera).to_words());
            let numbers = [sensor as f32, f32::from(!image.is_depth)];
            rows.extend(numbers.iter().chain(state.as_flattened()).map(|value| value.to_bits()));
            rows.resize(rows.len().next_multiple_of(ROW_WORDS as usize), 0);
        }
        let photos = self.images.iter().filter(|image| !image.is_depth);
        let poses = photos.map(|photo| bounds.camera_to_grid(&photo.camera).pose).collect();
        Ok(Some(Corrections {
            rows: Array::new(device, ROW_WORDS as usize, bytemuck::cast_slice(&rows))?,
            blend: Blend::new(poses, colors(&self.images, self.states.into_iter())),
            images: self.images,
        }))
    }

    pub fn views(&self, bounds: &Bounds) -> Vec<RefinedView> {
        let mut views: Vec<RefinedView> = Vec::new();
        for (Given { name, camera: given, is_depth }, [values, ..]) in self.images.iter().zip(&self.states) {
            let value = |index: usize| f64::from(values[index]);
            let delta = [TURN, STEP].map(|first| [0, 1, 2].map(|axis| value(first + axis)));
            let moved = bounds.camera_from_grid(&given.with_pose(bounds.camera_to_grid(given).pose.corrected(delta)));
            let camera = given.with_pose(if delta == [[0.0; 3]; 2] { given.pose } else { moved.pose });
            let camera = camera.recalibrated(std::array::from_fn(|index| value(CALIBRATION + index)));
            let weight = |row: usize, column: usize| value(APPEARANCE + 4 * row + column) + f64::from(row == column);
            match views.last_mut().filter(|_| *is_depth) {
                Some(photo) => photo.depth_camera = Some(camera),
                None => views.push(RefinedView {
                    name: name.clone(),
                    camera,
                    depth_camera: None,
                    exposure: value(EXPOSURE),
                    appearance: [0, 1, 2].map(|row| [0, 1, 2, 3].map(|column| weight(row, column))),
                }),
            }
        }
        views
    }
}

impl Corrections {
    pub async fn read(&self) -> Result<Learnt> {
        Ok(Learnt { images: self.images.clone(), states: states(&self.rows.read()?.await?).collect() })
    }

    /// Takes note of what the rows held.
    pub fn receive(&mut self, rows: &[f32]) {
        self.blend.set_colors(colors(&self.images, states(rows)));
    }

    /// The corrections of colour for a new view, whose camera is in grid space.
    pub fn colors_for(&self, camera: &Camera) -> Colors {
        self.blend.at(camera.pose)
    }

    /// What those are a weighted mean of, with the photos' poses in grid space.
    pub fn blended_colors(&self) -> Vec<(Pose, Vec<f32>)> {
        self.blend.photos()
    }
}

fn stem(name: &str) -> Option<&OsStr> {
    Path::new(name).file_stem()
}

/// Between two poses in grid space: in radians, or in shares of the distance from the subject.
fn gap(own: Pose, other: Pose) -> f64 {
    let reach = own.eye().distance(DVec3::splat(0.5)).max(1.0);
    (own.eye().distance(other.eye()) / reach).max(own.forward().distance(other.forward()))
}

fn states(rows: &[f32]) -> impl Iterator<Item = State> {
    rows.chunks(ROW_WORDS as usize).map(|row| bytemuck::cast_slice(&row[FIRST_VALUE as usize..][..3 * VALUES])[0])
}

/// Those of the photos among the `images`.
fn colors(images: &[Given], states: impl Iterator<Item = State>) -> Vec<Colors> {
    let photos = images.iter().zip(states).filter(|(image, _)| !image.is_depth);
    photos.map(|(_, [values, ..])| std::array::from_fn(|index| values[EXPOSURE + index])).collect()
}
