//! Posed pictures, split into those to train on and those to test with.

mod agreement;
mod bounds;
mod conventions;
mod depth_map;
mod depth_units;
mod depths;
mod doubts;
mod evidence;
mod frame;
mod light;
mod orbit;
mod reprojection;
mod rig;
mod stereo;
mod surroundings;
mod survey;
mod times;

use std::cmp::Ordering;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use hashfield_core::{Error, Result};
use serde::Serialize;

pub use bounds::Bounds;
pub(crate) use bounds::MAX_AABB_SCALE;
pub(crate) use conventions::Convention;
pub(crate) use depth_map::{DepthMap, DepthSource, LEAST_COSINE, is_measured, registered, sparse_share};
pub(crate) use depth_units::reconcile;
pub(crate) use depths::{Depths, clearance};
pub(crate) use evidence::Evidence;
pub use frame::Frame;
pub(crate) use frame::{Photo, cut_out};
pub(crate) use light::{Lit, gain};
pub use orbit::Orbit;
pub(crate) use reprojection::contradict_their_intrinsics;
pub(crate) use rig::quantile;
pub(crate) use surroundings::{BACKDROP_TOLERANCE, BackdropColor};
pub(crate) use survey::{CAMERA_DISTANCE, Hints, USUAL_SCALE};
pub(crate) use times::{check_times, span};

/// Posed pictures of one scene.
///
/// Opening a scene reads its poses and the headers of its images, and looks at a few to check them;
/// [`Frame::load`] decodes the pixels.
/// Cameras keep the frame and the units of the input.
///
/// ```no_run
/// let scene = hashfield::Scene::options().downscale(2).open("lego")?;
/// for skipped in &scene.report().skipped {
///     eprintln!("{}: {}", skipped.name, skipped.cause);
/// }
/// let photos = hashfield::Frame::load_all(scene.train())?;
/// # Ok::<(), hashfield::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Scene {
    train: Vec<Frame>,
    test: Vec<Frame>,
    pub(crate) hints: Hints,
    bounds: Option<Bounds>,
    report: SceneReport,
    files: Vec<PathBuf>,
    evidence: OnceLock<Result<Arc<Evidence>>>,
}

/// How a scene was read, and what was left out.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SceneReport {
    /// The kind of input, in words.
    pub format: &'static str,
    /// Whether the input's own files say which views are for testing.
    pub states_split: bool,
    /// The frames that are listed but not used.
    pub skipped: Vec<Skipped>,
    /// What else was ignored or assumed, a sentence each.
    pub notes: Vec<String>,
}

/// A frame that is listed but not used.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The image's name, as listed.
    pub name: String,
    /// Why it is not used.
    pub cause: String,
}

impl Scene {
    /// A scene of frames that the caller made. Depth maps in other units than the poses are rescaled, with a warning.
    ///
    /// # Errors
    /// If there is no frame at all, or only some have a [time](crate::Camera::time).
    pub fn new(mut train: Vec<Frame>, mut test: Vec<Frame>) -> Result<Self> {
        if train.is_empty() && test.is_empty() {
            return Err(Error::invalid("a scene needs at least one frame"));
        }
        check_times(train.iter().chain(&test)).map_err(Error::invalid)?;
        let notes = reconcile(&mut Vec::from_iter(train.iter_mut().chain(&mut test)));
        notes.iter().for_each(|note| log::warn!("{note}"));
        let report = SceneReport { format: "memory", notes, ..SceneReport::default() };
        Ok(Self::described([train, test], Hints::default(), report, Vec::new()))
    }

    /// A scene with what its `files` say of it.
    pub(crate) fn described(
        [train, test]: [Vec<Frame>; 2],
        hints: Hints,
        report: SceneReport,
        files: Vec<PathBuf>,
    ) -> Self {
        Self { train, test, hints, bounds: None, report, files, evidence: OnceLock::new() }
    }

    /// Sets what [`bounds`](Self::bounds) returns.
    #[must_use]
    pub fn with_bounds(self, bounds: Bounds) -> Self {
        Self { bounds: Some(bounds), ..self }
    }

    /// The frames to train on. Empty if the input holds only test views.
    pub fn train(&self) -> &[Frame] {
        &self.train
    }

    /// The frames held out from training. Empty if there is no test split and `holdout` is 0.
    pub fn test(&self) -> &[Frame] {
        &self.test
    }

    /// The scene with each frame on the side that `trains` names, or else where it was.
    pub(crate) fn resplit(&self, trains: impl Fn(&Frame) -> Option<bool>) -> Self {
        let (mut train, to_test): (Vec<_>, Vec<_>) =
            self.train.iter().cloned().partition(|frame| trains(frame) != Some(false));
        let (to_train, mut test): (Vec<_>, Vec<_>) =
            self.test.iter().cloned().partition(|frame| trains(frame) == Some(true));
        for (frames, added) in [(&mut train, to_train), (&mut test, to_test)] {
            if !added.is_empty() {
                frames.extend(added);
                frames.sort_by(|a, b| natural_order(a.name(), b.name()));
            }
        }
        Self { train, test, evidence: OnceLock::new(), ..self.clone() }
    }

    /// The scene with what `change` makes of each side's frames.
    pub(crate) fn with_frames(&self, change: impl Fn(&[Frame]) -> Vec<Frame>) -> Self {
        Self { train: change(&self.train), test: change(&self.test), evidence: OnceLock::new(), ..self.clone() }
    }

    pub(crate) fn without_depth(&self) -> Self {
        self.with_frames(|frames| frames.iter().map(|frame| Frame { depth: None, ..frame.clone() }).collect())
    }

    /// How the scene was read.
    pub fn report(&self) -> &SceneReport {
        &self.report
    }

    /// Every file that the scene consists of: its pose files, and the images, masks and depth maps that they list, used
    /// or not. Empty for a scene made by [`new`](Self::new).
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The box in which to model the scene: the one that the input states, or else one found from the poses, from
    /// what surrounds the subject in the pictures, and from the sparse points. A capture without points gets them by
    /// stereo on up to 96 of its pictures, once.
    ///
    /// # Errors
    /// If a picture cannot be decoded, or the poses are too far apart for `f64`.
    pub fn bounds(&self) -> Result<Bounds> {
        let is_derived = self.hints.scale.is_none() && self.hints.offset.is_none();
        self.bounds.map_or_else(|| Ok(survey::bounds(self.evidence()?, &self.hints)?.derived(is_derived)), Ok)
    }

    /// Says what seems to be wrong with the capture, such as a focal length that its photos contradict, and the likely
    /// cause. `None` if nothing does. Training logs this as it starts.
    ///
    /// # Errors
    /// If a picture cannot be decoded.
    pub fn check(&self) -> Result<Option<String>> {
        Ok(self.evidence()?.doubt())
    }

    /// What the training pictures show.
    pub(crate) fn evidence(&self) -> Result<&Evidence> {
        // Not `get_or_init`: a thread that waits for rayon's workers in there could be handed a job that asks again.
        if self.evidence.get().is_none() {
            _ = self.evidence.set(Evidence::gather(self.surveyed(), &self.hints).map(Arc::new));
        }
        self.evidence.wait().as_deref().map_err(Error::clone)
    }

    /// The training frames in which no part of the box appears. They can teach nothing.
    pub fn blind_frames(&self, bounds: &Bounds) -> Vec<&Frame> {
        self.train.iter().filter(|frame| !bounds.is_seen_by(frame.camera())).collect()
    }

    /// A closed camera path that stays among the scene's own views.
    pub fn orbit(&self) -> Orbit {
        let (frames, depths) =
            self.evidence().map_or((self.surveyed(), self.hints.depths), |it| (&it.frames, it.depths));
        Orbit::among(&frames.iter().map(|frame| *frame.camera()).collect::<Vec<_>>(), depths)
    }

    /// The frames that decide bounds and orbit. Never empty.
    pub(crate) fn surveyed(&self) -> &[Frame] {
        if self.train.is_empty() { &self.test } else { &self.train }
    }
}

/// Orders names with runs of digits compared as numbers, so that `2.png` comes before `10.png`.
pub(crate) fn natural_order(a: &str, b: &str) -> Ordering {
    /// A run of digits sorts as the digit 0 would, then by its length and digits without leading zeros.
    fn keys(name: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()).map(|run| {
            if !run[0].is_ascii_digit() {
                return (run[0], 0, run);
            }
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            (b'0', digits.len(), digits)
        })
    }
    keys(a).cmp(keys(b)).then_with(|| a.cmp(b))
}
