//! The numbers that are learnt for each photo: on the device, on the host and in a checkpoint.

use std::collections::HashMap;

use crate::Checkpoint;
use crate::{Array, Device, Result};

use super::RefinedView;
use super::blend::{Blend, Colors};
use crate::camera::device::CAMERA_WORDS;
use crate::{Bounds, Camera, Frame, Pose};

/// Where each correction starts among a photo's values. Zeros correct nothing.
pub(super) const TURN: usize = 0;
pub(super) const STEP: usize = 3;
pub(super) const EXPOSURE: usize = 6;
/// Three rows of four, added to the identity.
pub(super) const APPEARANCE: usize = 7;
pub(super) const VALUES: usize = 19;

/// A photo's values, then Adam's first moments of them, then its second.
type State = [[f32; VALUES]; 3];

/// A photo's row on the device is the given camera in grid space, then the state.
pub(super) const FIRST_VALUE: u32 = CAMERA_WORDS;
pub(super) const ROW_WORDS: u32 = (CAMERA_WORDS + 3 * VALUES as u32).next_multiple_of(4);

/// In a checkpoint, the key of the photos and the name of their states.
const PHOTOS: &str = "refined";
const STATES: &str = "refined.states";

/// The corrections on the host.
#[derive(Default)]
pub(in crate::tasks::nerf) struct Learnt {
    /// Each one's name, and its camera as given.
    photos: Vec<(String, Camera)>,
    states: Vec<State>,
}

/// The corrections on a device.
pub(in crate::tasks::nerf) struct Corrections {
    photos: Vec<(String, Camera)>,
    pub rows: Array,
    /// The rows' colours when they were last read.
    blend: Blend,
}

impl Learnt {
    /// What [`save`](Self::save) put in `checkpoint`, if anything.
    pub fn load(checkpoint: &Checkpoint) -> Result<Self> {
        let Some(photos) = checkpoint.get::<Option<Vec<(String, Camera)>>>(PHOTOS)? else { return Ok(Self::default()) };
        let states: Vec<State> = bytemuck::pod_collect_to_vec(&checkpoint.tensor::<f32>(STATES, &shape(&photos))?);
        for ((name, camera), [values, first, second]) in photos.iter().zip(&states) {
            camera.validate().map_err(|cause| checkpoint.error(format!("{PHOTOS}: {name}: {cause}")))?;
            if !values.iter().chain(first).all(|x| x.is_finite()) || !second.iter().all(|x| *x >= 0.0) {
                return Err(checkpoint.error(format!("{STATES}: those of {name} are impossible")));
            }
        }
        Ok(Self { photos, states })
    }

    pub fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        if self.photos.is_empty() {
            return Ok(());
        }
        checkpoint.insert(STATES, &shape(&self.photos), self.states.as_flattened().as_flattened());
        checkpoint.set(PHOTOS, &self.photos)
    }

    /// The corrections for `frames`. One that was not among the photos, or has been given another pose, starts afresh.
    pub fn taken_over_by(&self, frames: &[Frame]) -> Self {
        let key = |name: &str, Camera { pose, .. }: &Camera| {
            (name.to_owned(), pose.position.map(f64::to_bits), pose.axes.map(|axis| axis.map(f64::to_bits)))
        };
        let known: HashMap<_, _> =
            self.photos.iter().map(|(name, camera)| key(name, camera)).zip(&self.states).collect();
        let state = |frame: &Frame| known.get(&key(frame.name(), frame.camera())).map(|state| **state);
        Self {
            photos: frames.iter().map(|frame| (frame.name().to_owned(), *frame.camera())).collect(),
            states: frames.iter().map(|frame| state(frame).unwrap_or_default()).collect(),
        }
    }

    /// `None` if there are no photos.
    pub fn upload(self, device: &Device, bounds: &Bounds) -> Result<Option<Corrections>> {
        if self.photos.is_empty() {
            return Ok(None);
        }
        let mut rows = Vec::new();
        for ((_, camera), state) in self.photos.iter().zip(&self.states) {
            rows.extend(bounds.camera_to_grid(camera).to_words());
            rows.extend(state.as_flattened().iter().map(|value| value.to_bits()));
            rows.resize(rows.len().next_multiple_of(ROW_WORDS as usize), 0);
        }
        let poses = self.photos.iter().map(|(_, camera)| bounds.camera_to_grid(camera).pose).collect();
        let blend = Blend::new(poses, self.states.iter().map(colors).collect());
        Ok(Some(Corrections {
            rows: Array::new(device, ROW_WORDS as usize, bytemuck::cast_slice(&rows))?,
            photos: self.photos,
            blend,
        }))
    }

    pub fn views(&self, bounds: &Bounds) -> Vec<RefinedView> {
        let view = |((name, given), [values, ..]): (&(String, Camera), &State)| {
            let value = |index: usize| f64::from(values[index]);
            let delta = [TURN, STEP].map(|first| [0, 1, 2].map(|axis| value(first + axis)));
            let corrected = given.with_pose(bounds.camera_to_grid(given).pose.corrected(delta));
            let weight = |row: usize, column: usize| value(APPEARANCE + 4 * row + column) + f64::from(row == column);
            RefinedView {
                name: name.clone(),
                camera: if delta == [[0.0; 3]; 2] { *given } else { bounds.camera_from_grid(&corrected) },
                exposure: value(EXPOSURE),
                appearance: [0, 1, 2].map(|row| [0, 1, 2, 3].map(|column| weight(row, column))),
            }
        };
        self.photos.iter().zip(&self.states).map(view).collect()
    }
}

impl Corrections {
    pub async fn read(&self) -> Result<Learnt> {
        Ok(Learnt { photos: self.photos.clone(), states: states(&self.rows.read()?.await?).collect() })
    }

    /// Takes note of what the rows held.
    pub fn receive(&mut self, rows: &[f32]) {
        self.blend.set_colors(states(rows).map(|state| colors(&state)).collect());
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

fn states(rows: &[f32]) -> impl Iterator<Item = State> {
    rows.chunks(ROW_WORDS as usize).map(|row| bytemuck::cast_slice(&row[FIRST_VALUE as usize..][..3 * VALUES])[0])
}

fn colors([values, ..]: &State) -> Colors {
    std::array::from_fn(|index| values[EXPOSURE + index])
}

fn shape(photos: &[(String, Camera)]) -> [usize; 3] {
    [photos.len(), 3, VALUES]
}
