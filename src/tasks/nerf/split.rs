//! Which photos a model was trained on, and which were held out.
//!
//! A photo is known by its pose, and by its name where the pose has been refined since. Neither changes when the scene
//! is moved or downscaled.

use std::path::Path;

use crate::Checkpoint;
use crate::Result;
use glam::DVec3;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::file::Contents;
use crate::tasks::thumbnail::{RESAMPLED, Thumbnail, another_subject};
use crate::{Bounds, Camera, Frame, Pose, Scene};

/// In a checkpoint, the metadata with the names, and the tensor with the poses.
const KEY: &str = "split";

/// The training photos that get a thumbnail. Each costs a second decoding.
const THUMBNAILS: usize = 5;

/// A photo is shrunk to about this side before its thumbnail is taken.
const SHRUNK_SIDE: u32 = 256;

/// How far apart two [places](Photo::place) of one photo can be: by rounding, and by refinement (some 6°).
const ROUNDED: f64 = 1e-3;
const REFINED: f64 = 0.1;

/// Which photos a model was trained on, and which were held out. A model's file records it.
///
/// ```no_run
/// # fn example(device: &hashfield::Device) -> hashfield::Result<()> {
/// let nerf = hashfield::nerf::Nerf::load(device, "fox.safetensors")?;
/// let scene = hashfield::Scene::open("fox")?;
/// let scene = nerf.split().map_or(scene.clone(), |split| split.restore(&scene));
/// println!("{:.2} dB on the views that it never saw", nerf.evaluate(scene.test())?.psnr);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Split {
    photos: Vec<Photo>,
    /// Those of the photos that have one, in their order.
    thumbnails: Vec<Thumbnail>,
    bounds: Bounds,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Photo {
    name: String,
    is_trained: bool,
    has_thumbnail: bool,
    /// The camera's position in grid space, and its forward axis.
    #[serde(skip)]
    place: [[f32; 3]; 2],
}

impl Split {
    /// That of a model file, without a device. See [`Nerf::split`](super::Nerf::split).
    ///
    /// # Errors
    /// As [`Nerf::load`](super::Nerf::load).
    pub fn read(path: impl AsRef<Path>) -> Result<Option<Self>> {
        Ok(Contents::read(path.as_ref())?.split)
    }

    /// Whether the model was trained on the frame's view, in any of its runs. `None` if the view was in none of their
    /// scenes, and so is new to the model too.
    pub fn is_trained(&self, frame: &Frame) -> Option<bool> {
        self.find(frame).map(|index| self.photos[index].is_trained)
    }

    /// The scene, split as it was for training. Frames that were not in it then stay on their side.
    pub fn restore(&self, scene: &Scene) -> Scene {
        scene.resplit(|frame| self.is_trained(frame))
    }

    /// That of a model which now trains on some frames and holds others out, and has had the `earlier` runs.
    pub(super) fn new([train, test]: [&[Frame]; 2], bounds: &Bounds, earlier: Option<Self>) -> Result<Self> {
        let mut split = earlier.unwrap_or(Self { photos: Vec::new(), thumbnails: Vec::new(), bounds: *bounds });
        let frames = || train.iter().chain(test);
        let known: Vec<_> = frames().map(|frame| split.find(frame)).collect();
        let stride = train.len().div_ceil(THUMBNAILS).max(1);
        let (mut photos, mut is_superseded) = (Vec::new(), vec![false; split.photos.len()]);
        for (index, (frame, known)) in frames().zip(known).enumerate() {
            let trains_now = index < train.len();
            photos.push(Photo {
                name: frame.name().to_owned(),
                is_trained: trains_now || known.is_some_and(|known| split.photos[known].is_trained),
                has_thumbnail: trains_now && index % stride == 0,
                place: split.place(frame),
            });
            known.into_iter().for_each(|known| is_superseded[known] = true);
        }
        let absent = split.photos.into_iter().zip(is_superseded).filter(|(_, is_superseded)| !is_superseded);
        photos.extend(absent.map(|(photo, _)| Photo { has_thumbnail: false, ..photo }));
        split.photos = photos;
        split.thumbnails = train.par_iter().step_by(stride).map(thumbnail).collect::<Result<_>>()?;
        Ok(split)
    }

    /// Fails unless `scene` shows the subject that the model in `checkpoint` has learnt, in the same frame.
    pub(super) fn check(&self, scene: &Scene, checkpoint: &Checkpoint) -> Result<()> {
        let frames = scene.train().iter().chain(scene.test());
        let known: Vec<_> = frames.filter_map(|frame| Some((self.find(frame)?, frame))).collect();
        if known.is_empty() {
            return Err(another_subject(checkpoint, "no camera of the scene stands where one of the model's did"));
        }
        let pictured = (0..self.photos.len()).filter(|&index| self.photos[index].has_thumbnail).zip(&self.thumbnails);
        let frame_of = |photo| known.iter().find(|(index, _)| *index == photo).map(|(_, frame)| *frame);
        let pairs: Vec<_> = pictured.filter_map(|(photo, saved)| Some((frame_of(photo)?, saved))).collect();
        let differs = |&(frame, saved): &(&Frame, &Thumbnail)| {
            Ok(usize::from(!saved.resembles(&thumbnail(frame)?, RESAMPLED, [1.0; 3])))
        };
        // One or two may have been retouched.
        match 2 * pairs.par_iter().map(differs).sum::<Result<usize>>()? > pairs.len() {
            true => {
                Err(another_subject(checkpoint, "the photos show something else than those that it was trained on"))
            }
            false => Ok(()),
        }
    }

    pub(super) fn save(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let places: Vec<_> = self.photos.iter().flat_map(|photo| photo.place).flatten().collect();
        checkpoint.insert(KEY, &[self.photos.len(), 2, 3], &places);
        checkpoint.set(KEY, &self.photos)?;
        Thumbnail::save(&self.thumbnails, checkpoint)
    }

    pub(super) fn load(checkpoint: &Checkpoint, bounds: &Bounds) -> Result<Option<Self>> {
        let Some(mut photos) = checkpoint.get::<Option<Vec<Photo>>>(KEY)? else { return Ok(None) };
        let places = checkpoint.tensor::<f32>(KEY, &[photos.len(), 2, 3])?;
        photos.iter_mut().zip(bytemuck::cast_slice(&places)).for_each(|(photo, &place)| photo.place = place);
        Ok(Some(Self { photos, thumbnails: Thumbnail::load(checkpoint)?, bounds: *bounds }))
    }

    fn place(&self, frame: &Frame) -> [[f32; 3]; 2] {
        let pose = self.bounds.camera_to_grid(frame.camera()).pose;
        [pose.position, pose.axes[2]].map(|vector| vector.map(|x| x as f32))
    }

    /// The index of the frame's photo: the nearest with its name, else with its file's stem, else with its very pose.
    fn find(&self, frame: &Frame) -> Option<usize> {
        let vectors = |place: [[f32; 3]; 2]| place.map(|vector| DVec3::from(vector.map(f64::from)));
        let ([position, forward], stem) = (vectors(self.place(frame)), Path::new(frame.name()).file_stem());
        // Refinement shifts a camera by a share of its distance from the subject, which fills the unit cube.
        let reach = position.distance(DVec3::splat(0.5)).max(1.0);
        let rank = |(index, photo): (usize, &Photo)| {
            let [its_position, its_forward] = vectors(photo.place);
            let gap = (position.distance(its_position) / reach).max(forward.distance(its_forward));
            let has_stem = gap <= REFINED && Path::new(&photo.name).file_stem() == stem;
            (has_stem || gap <= ROUNDED).then(|| (photo.name != frame.name(), !has_stem, gap.to_bits(), index))
        };
        self.photos.iter().enumerate().filter_map(rank).min().map(|(.., index)| index)
    }
}

impl super::Nerf {
    /// Which photos it was trained on. `None` for a snapshot, and for a model that the first release saved.
    pub fn split(&self) -> Option<&Split> {
        self.split.as_ref()
    }

    /// Pinhole cameras that stand where its training photos were taken, in their order, and look the same way. All are
    /// upright, and have the size and focal length of its [orbit](Self::orbit). Empty without a [`split`](Self::split).
    pub fn cameras(&self) -> Vec<Camera> {
        let camera = |photo: &Photo| {
            let [position, forward] = photo.place.map(|vector| DVec3::from(vector.map(f64::from)));
            let [eye, target] = [position, position + forward].map(|point| self.bounds.from_grid(point.into()));
            self.orbit.camera(0.0).with_pose(Pose::look_at(eye, target, self.up()))
        };
        self.split.iter().flat_map(|split| &split.photos).filter(|photo| photo.is_trained).map(camera).collect()
    }

    /// The unit vector that points up in the input's frame, as the photos were held.
    pub fn up(&self) -> [f64; 3] {
        self.orbit.up()
    }

    /// Warns if only some of the `frames` were trained on, which is never meant.
    pub(super) fn warn_of_mixture(&self, frames: &[Frame]) {
        let is_trained = |frame: &&Frame| self.split().and_then(|split| split.is_trained(frame)) == Some(true);
        let (trained, all) = (frames.iter().filter(is_trained).count(), frames.len());
        if (1..all).contains(&trained) {
            log::warn!("{trained} of the {all} views were trained on; Split::restore gives those that were held out");
        }
    }
}

/// Of the photo on black.
fn thumbnail(frame: &Frame) -> Result<Thumbnail> {
    let [width, height] = frame.camera().size;
    let picture = frame.load()?.downscaled((width.min(height) / SHRUNK_SIDE).max(1))?;
    Ok(Thumbnail::new(&picture.size(), 3, picture.to_float().on_background([0.0; 3]).values()))
}
