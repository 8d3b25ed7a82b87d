//! From what a pose file lists to frames: images are matched with their cameras, then split.

mod border;
mod depth;
mod mask;
mod photo;
mod save;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use hashfield_core::{Error, Result, file};
use rayon::prelude::*;

use self::photo::{ImageFile, same_shape};
use super::picture::Header;
use crate::data::scene::check_times;
use crate::data::scene::{Convention, natural_order, reconcile};
use crate::formats::{self, Listing, Split, View, and_more};
use crate::{Bounds, Camera, Frame, Scene, SceneReport, Skipped};

impl Scene {
    /// Opens a scene with the default [`SceneOptions`].
    ///
    /// # Errors
    /// As [`SceneOptions::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::options().open(path)
    }

    /// The options for opening a scene.
    pub fn options() -> SceneOptions {
        SceneOptions::default()
    }

    /// Every camera that a file or folder lists, in its order and with its image's name, whether or not the image
    /// exists. A camera whose size is neither stated nor shown by its image gets `fallback_size`. One whose pose was
    /// lost is left out, with a warning. The file may also be a camera path of nerfstudio's or instant-ngp's.
    ///
    /// # Errors
    /// If the poses are missing or malformed.
    pub fn open_cameras(path: impl AsRef<Path>, fallback_size: [u32; 2]) -> Result<Vec<(String, Camera)>> {
        cameras(path.as_ref(), fallback_size, None)
    }

    /// As [`open_cameras`](Self::open_cameras), for a model with these bounds. instant-ngp's camera paths need them if
    /// the scene's file stated `scale`, `offset` or `aabb`, because they are in grid space.
    ///
    /// # Errors
    /// As [`open_cameras`](Self::open_cameras).
    pub fn open_cameras_for(
        bounds: &Bounds,
        path: impl AsRef<Path>,
        fallback_size: [u32; 2],
    ) -> Result<Vec<(String, Camera)>> {
        cameras(path.as_ref(), fallback_size, Some(bounds))
    }

    /// Writes cameras with their images' names as a `transforms.json`, which [`Self::open_cameras`] reads back.
    /// The file is replaced atomically.
    ///
    /// # Errors
    /// If a camera is [invalid](Camera::validate), or the file cannot be written.
    pub fn save_cameras(path: impl AsRef<Path>, cameras: &[(String, Camera)]) -> Result<()> {
        formats::write_cameras(path.as_ref(), cameras)
    }

    /// The [`files`](Self::files) of the scene at `path`, without looking at any picture.
    ///
    /// # Errors
    /// If the poses are missing or malformed.
    pub fn files_of(path: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        Ok(all_files(&formats::read(path.as_ref(), None)?))
    }
}

/// How to open a [`Scene`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SceneOptions {
    downscale: u32,
    holdout: usize,
    images: Option<PathBuf>,
}

impl Default for SceneOptions {
    fn default() -> Self {
        Self { downscale: 1, holdout: 8, images: None }
    }
}

impl SceneOptions {
    /// The defaults, which [`Scene::open`] uses.
    pub fn new() -> Self {
        Self::default()
    }

    /// Shrinks every picture by this factor on loading. The default is 1.
    pub fn downscale(self, factor: u32) -> Self {
        Self { downscale: factor, ..self }
    }

    /// If the input has no test split, holds out every `n`-th image in the natural order of their names, starting
    /// with the first. The default is 8; 0 holds out none.
    pub fn holdout(self, n: usize) -> Self {
        Self { holdout: n, ..self }
    }

    /// Looks for the images in this folder, and nowhere else.
    pub fn images(self, folder: impl Into<PathBuf>) -> Self {
        Self { images: Some(folder.into()), ..self }
    }

    /// Opens a folder of posed images, or its pose file. Frames whose image or pose is missing are skipped and
    /// [reported](Scene::report).
    ///
    /// # Errors
    /// If there are no poses, they are malformed, none of their images exists, an image is unreadable or does not
    /// fit its camera, or the downscale factor is 0 or leaves no pixel.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Scene> {
        let path = path.as_ref();
        let listing = formats::read(path, self.images.as_deref())?;
        let files = all_files(&listing);
        let Listing { format, mut views, hints, notes, .. } = listing;
        let mut report = SceneReport { format, notes, ..SceneReport::default() };
        views.sort_by(|a, b| natural_order(&a.name, &b.name));

        let listed = views.len();
        let views = usable(views, &mut report.skipped);
        if views.is_empty() {
            let first = report.skipped.first().map(|s| format!(" ({}: {})", s.name, s.cause)).unwrap_or_default();
            let cause = format!(
                "none of its {listed} cameras has an image{first}; if they are elsewhere, name their folder (--images)"
            );
            return Err(Error::file(path, cause));
        }

        let fitted: Vec<_> = views.par_iter().map(|(view, image)| self.frame(view, image)).collect();
        let fitted: Vec<_> = fitted.into_iter().collect::<Result<_>>()?;
        report.notes.extend(summarize(fitted.iter().map(|(frame, notes)| (frame.name(), &notes[..]))));

        let mut frames: Vec<_> = fitted.into_iter().map(|(frame, _)| frame).collect();
        report.notes.extend(border::mask(&mut frames));
        if let Some(convention) = convention(path, &frames) {
            for frame in &mut frames {
                let cameras = frame.depth.iter_mut().map(|map| &mut map.camera).chain([&mut frame.camera]);
                cameras.for_each(|camera| *camera = convention.apply(*camera));
            }
            report.notes.push(convention.describe());
        }
        report.notes.extend(reconcile(&mut Vec::from_iter(&mut frames)));

        let splits: Vec<_> = views.iter().map(|(view, _)| view.split).collect();
        let held_out = [Split::Test, Split::Validation].into_iter().find(|split| splits.contains(split));
        let (mut train, mut test, mut unused) = (Vec::new(), Vec::new(), 0);
        for (i, (frame, split)) in frames.into_iter().zip(splits).enumerate() {
            match (held_out, split) {
                (None, _) if i.checked_rem(self.holdout) == Some(0) => test.push(frame),
                (_, Split::Train) => train.push(frame),
                _ if held_out == Some(split) => test.push(frame),
                _ => unused += 1,
            }
        }
        if unused > 0 {
            report.notes.push(format!("{unused} validation views are not used, as there are test views"));
        }
        report.states_split = held_out.is_some();
        check_times(train.iter().chain(&test)).map_err(Error::invalid)?;
        Ok(Scene::described([train, test], hints, report, files))
    }

    /// A view's frame, and what was assumed to make it.
    fn frame(&self, view: &View, image: &Path) -> Result<(Frame, Vec<String>)> {
        let header = Header::read(image)?;
        let stated = view.intrinsics.size;
        let mut notes = Vec::new();

        // The tools that compute poses see pixels as they are stored. Only a stated size shows that one did not.
        let turned = [header.size[1], header.size[0]];
        let upright = header.orientation >= 5
            && stated.is_some_and(|stated| !same_shape(stated, header.size) && same_shape(stated, turned));
        let size = if upright { turned } else { header.size };
        match header.orientation {
            1 => {}
            tag if upright => notes.push(format!("EXIF orientation {tag} is applied, as the stated size requires")),
            tag => notes.push(format!("EXIF orientation {tag} is ignored: poses refer to the pixels as stored")),
        }

        if let Some(stated @ [w, h]) = stated.filter(|&stated| stated != size) {
            let [width, height] = size;
            if !same_shape(stated, size) {
                let cause = format!(
                    "the image is {width}×{height}, but its camera is {w}×{h}; was it cropped or turned after the poses were computed?"
                );
                return Err(Error::file(image, cause));
            }
            notes.push(format!("a camera stated for {w}×{h} pixels is rescaled to {width}×{height}"));
        }
        let whole = view.camera(size).map_err(|cause| Error::file(image, cause))?;
        let camera = whole.downscaled(self.downscale).map_err(|cause| Error::file(image, cause))?;
        let depth = view.depth.as_ref().map(|map| map.open(&whole, self.downscale)).transpose()?;

        let file = ImageFile {
            path: image.to_owned(),
            size,
            upright,
            is_linear: header.is_linear,
            key_colors: view.key_colors.clone(),
            mask: view.mask.clone(),
            border: None,
            downscale: self.downscale,
        };
        let mut frame = Frame::of(view.name.clone(), camera, file, &view.points);
        frame.depth = depth;
        Ok((frame, notes))
    }
}

/// A scene's pose files, and the images, masks and depth maps that they list.
fn all_files(Listing { files, views, .. }: &Listing) -> Vec<PathBuf> {
    let images = views.iter().filter_map(|view| view.image.as_ref().ok());
    let masks = views.iter().filter_map(|view| Some(&view.mask.as_ref()?.path));
    let depths = views.iter().filter_map(|view| Some(&view.depth.as_ref()?.path));
    files.iter().chain(images).chain(masks).chain(depths).cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

/// The convention of the file at `path`, which lists the `frames`. Test views are often too few to show it, so theirs
/// is that of their whole scene.
fn convention(path: &Path, frames: &[Frame]) -> Option<Convention> {
    let folder = path.parent().filter(|_| formats::is_test_file(path)).map(|folder| Path::new(".").join(folder));
    match folder.and_then(|folder| formats::read(&folder, None).ok()) {
        Some(scene) => Convention::find(&pictured(&scene.views)),
        None => Convention::find(frames),
    }
}

/// The frames of those views that have a pose and a photo.
fn pictured(views: &[View]) -> Vec<Frame> {
    let frame = |view: &View| Some(SceneOptions::new().frame(view, view.image.as_ref().ok()?).ok()?.0);
    views.par_iter().filter(|view| view.pose.is_ok()).filter_map(frame).collect()
}

/// The views that have an image, each image once. One that is listed for testing is never kept for training.
fn usable(views: Vec<View>, skipped: &mut Vec<Skipped>) -> Vec<(View, PathBuf)> {
    let identity = |path: &PathBuf| file::canonical(path).unwrap_or_else(|_| path.clone());
    let mut splits = HashMap::new();
    for view in &views {
        if let Ok(image) = &view.image {
            let split = splits.entry(identity(image)).or_insert(view.split);
            *split = view.split.max(*split);
        }
    }
    // Validation views stand in for test views only where there are none, and else take no image from training.
    let has_test = splits.values().any(|&split| split == Split::Test);
    let mut taken = HashSet::new();
    let mut kept = Vec::new();
    for view in views {
        let cause = match (&view.pose, view.image.as_ref().map(|image| (image.clone(), identity(image)))) {
            (Err(cause), _) => cause.clone(),
            (_, Err(cause)) => cause.to_string(),
            (_, Ok((image, id))) => {
                let holder = splits[&id];
                if holder != view.split && (holder == Split::Test || !has_test) {
                    "the image is also a test view".to_owned()
                } else if !taken.insert((id, view.split)) {
                    "the image is listed twice".to_owned()
                } else {
                    kept.push((view, image));
                    continue;
                }
            }
        };
        skipped.push(Skipped { name: view.name, cause });
    }
    kept
}

/// One line for each distinct note, with how many images it concerns.
fn summarize<'a>(frames: impl Iterator<Item = (&'a str, &'a [String])>) -> Vec<String> {
    let mut groups = std::collections::BTreeMap::new();
    for (name, notes) in frames {
        notes.iter().for_each(|note| groups.entry(note).or_insert((name, 0)).1 += 1);
    }
    let line = |(note, (first, count)): (_, (_, usize))| format!("{}: {note}", and_more(first, count - 1));
    groups.into_iter().map(line).collect()
}

fn cameras(path: &Path, fallback_size: [u32; 2], bounds: Option<&Bounds>) -> Result<Vec<(String, Camera)>> {
    let camera = |view: View| {
        let size = match (view.intrinsics.size, &view.image) {
            (Some(size), _) => size,
            (None, Ok(image)) => Header::read(image)?.size,
            (None, Err(_)) => fallback_size,
        };
        let camera = view.camera(size).map_err(|cause| Error::file(path, format!("{}: {cause}", view.name)))?;
        Ok((view.name, camera))
    };
    let has_pose =
        |view: &View| view.pose.as_ref().inspect_err(|why| log::warn!("{} is skipped: {why}", view.name)).is_ok();
    let views: Vec<_> = formats::read_cameras(path, bounds)?.views.into_iter().filter(has_pose).collect();
    // Where the photos exist, the poses are read as they were for training.
    let convention = convention(path, &pictured(&views));
    convention.iter().for_each(|convention| log::warn!("{}", convention.describe()));
    let corrected = |(name, camera)| (name, convention.map_or(camera, |it| it.apply(camera)));
    views.into_iter().map(|view| camera(view).map(corrected)).collect()
}
