//! What every layout is read into, and the steps that layouts share: finding photos, and setting lost cameras aside.

use std::collections::{BTreeSet, HashSet};
use std::f64::consts::{PI, TAU};
use std::path::{Path, PathBuf};

use glam::{DVec2, DVec3, UVec2};
use hashfield_core::{Error, Result};

use super::ListedDepth;
use super::locate::{Locator, folder_of};
use super::masks::{Mask, photos_in};
use super::picture::Header;
use super::values::Parsed;
use crate::data::scene::Hints;
use crate::{Camera, Lens, Pose, Shutter};

/// How far, as a share of half the picture, a real camera's principal point lies from the middle. DTU's is 3% off.
const CENTERING: f64 = 0.06;

/// What a scene's pose files say, before any image is decoded.
pub(crate) struct Listing {
    pub format: &'static str,
    /// The files that this was read from. Not empty.
    pub files: Vec<PathBuf>,
    pub views: Vec<View>,
    pub hints: Hints,
    pub notes: Vec<String>,
}

/// One listed image.
pub(crate) struct View {
    pub name: String,
    /// Where the image is, or why the view cannot be used.
    pub image: Result<PathBuf, Unusable>,
    pub mask: Option<Mask>,
    pub depth: Option<ListedDepth>,
    /// The colours that stand for transparency.
    pub key_colors: Vec<[u8; 3]>,
    pub split: Split,
    pub intrinsics: Intrinsics,
    /// Or why the view has no camera, as when tracking was lost.
    pub pose: Parsed<Pose>,
    pub time: Option<f64>,
    /// For a rolling shutter, the pose at time 1, where `pose` is that at time 0; and the terms of a pixel's time: a
    /// constant, and the factors of its shares of the width, of the height and of the exposure.
    pub readout: Option<(Pose, [f64; 4])>,
    /// The points that structure from motion found in the image.
    pub points: Vec<DVec3>,
}

/// Why a view cannot be used.
#[derive(Clone, PartialEq)]
pub(crate) enum Unusable {
    /// Its image was not found, or has not been looked for yet.
    Missing,
    Because(String),
}

impl std::fmt::Display for Unusable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(match self {
            Self::Missing => "the image is missing",
            Self::Because(cause) => cause,
        })
    }
}

/// What a view is listed for, from the weakest claim on its image to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Split {
    Train,
    Validation,
    Test,
}

/// A camera as far as its file describes it. The rest follows from the image's size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Intrinsics {
    /// The size that the values in pixels refer to.
    pub size: Option<[u32; 2]>,
    /// Along x and y. One that is missing equals the other.
    pub focal: [Option<Focal>; 2],
    pub principal: [Option<f64>; 2],
    pub lens: Lens,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Focal {
    Pixels(f64),
    /// The picture's extent on the image plane: 2·tan(fov/2) for a pinhole.
    Extent(f64),
}

impl Focal {
    /// That of a pinhole which sees this many radians, if one can.
    pub(super) fn of_angle(fov: f64) -> Option<Self> {
        (0.0 < fov && fov < PI).then(|| Self::Extent(2.0 * (fov / 2.0).tan()))
    }
}

impl Intrinsics {
    pub(super) const UNKNOWN: Self = Self { size: None, focal: [None; 2], principal: [None; 2], lens: Lens::Pinhole };

    pub(super) fn pinhole(focal: [f64; 2], principal: [f64; 2]) -> Self {
        Self { focal: focal.map(|pixels| Some(Focal::Pixels(pixels))), principal: principal.map(Some), ..Self::UNKNOWN }
    }

    /// The same, stated for pictures of this `size` if the principal point is in the middle of those.
    pub(super) fn sized_if_centered(self, size: [u32; 2]) -> Self {
        let is_centered = |axis: usize| {
            self.principal[axis].is_some_and(|at| (2.0 * at / f64::from(size[axis]) - 1.0).abs() <= CENTERING)
        };
        Self { size: (is_centered(0) && is_centered(1)).then_some(size), ..self }
    }

    /// The whole sphere, if the lens is a panorama's.
    pub(super) fn panorama(size: Option<[u32; 2]>, lens: Lens) -> Option<Self> {
        let height = match lens {
            Lens::Equirectangular => PI,
            Lens::EqualArea => 2.0,
            _ => return None,
        };
        Some(Self { size, focal: [TAU, height].map(|extent| Some(Focal::Extent(extent))), principal: [None; 2], lens })
    }

    /// The camera at the origin for an image of this size, which may be a resized copy of the one that was calibrated.
    pub(super) fn camera(self, size: [u32; 2]) -> Result<Camera> {
        let Self { size: stated, focal, principal, lens } = self;
        let stated = stated.unwrap_or(size);
        let [x, y] = [0, 1].map(|i| {
            focal[i].map(|focal| match focal {
                Focal::Pixels(pixels) => pixels,
                Focal::Extent(extent) => f64::from(stated[i]) / extent,
            })
        });
        let mut camera = Camera::new(stated, [x.or(y), y.or(x)].map(Option::unwrap_or_default), lens);
        camera.principal = [0, 1].map(|i| principal[i].unwrap_or(camera.principal[i]));
        let camera = if stated == size { camera } else { camera.resized(size) };
        camera.validate().map(|()| camera)
    }
}

impl View {
    pub(super) fn new(name: &str, camera: Parsed<(Intrinsics, Pose)>) -> Self {
        Self {
            name: Self::clean_name(name),
            image: Err(Unusable::Missing),
            mask: None,
            depth: None,
            key_colors: Vec::new(),
            split: Split::Train,
            intrinsics: camera.as_ref().map_or(Intrinsics::UNKNOWN, |&(intrinsics, _)| intrinsics),
            pose: camera.map(|(_, pose)| pose),
            time: None,
            readout: None,
            points: Vec::new(),
        }
    }

    pub(super) fn clean_name(name: &str) -> String {
        name.trim().replace('\\', "/").trim_start_matches("./").to_owned()
    }

    /// The camera for an image of this size.
    pub fn camera(&self, size: [u32; 2]) -> Result<Camera> {
        let start = self.pose.clone().map_err(Error::invalid)?;
        let mut camera = Camera { pose: start, time: self.time, ..self.intrinsics.camera(size)? };
        if let Some((end, [first, across, down, exposure])) = self.readout {
            let per_pixel = DVec2::new(across, down) / UVec2::from(size).as_dvec2();
            let sweep = (per_pixel * DVec2::from(camera.focal)).into();
            let shutter = Shutter { turn: [0.0; 3], shift: [0.0; 3], sweep, exposure }.moving(start, end);
            let middle = first + per_pixel.dot(camera.principal.into()) + exposure / 2.0;
            let [pose, later] = [middle, middle + 1.0].map(|time| shutter.pose_at(start, time));
            camera = camera.with_pose(pose).with_shutter(shutter.moving(pose, later));
        }
        camera.validate().map(|()| camera)
    }
}

impl Listing {
    /// Marks the views whose camera is impossible. One such view costs only itself, but if nearly all are, the
    /// fault is in how the files were written, and the rest cannot be believed either.
    pub(super) fn new(format: &'static str, files: Vec<PathBuf>, mut views: Vec<View>) -> Result<Self> {
        for view in views.iter_mut().filter(|view| view.pose.is_ok()) {
            if let Err(cause) = view.camera(view.intrinsics.size.unwrap_or([1, 1])) {
                view.pose = Err(cause.to_string());
            }
        }
        let listing = Self { format, files, views, hints: Hints::default(), notes: Vec::new() };
        let lost = listing.views.iter().filter_map(|view| Some((&view.name, view.pose.as_ref().err()?)));
        let (lost, all) = (Vec::from_iter(lost), listing.views.len());
        match lost.first() {
            Some((name, cause)) if 10 * lost.len() >= 9 * all => {
                Err(listing.error(format!("{} of its {all} cameras cannot be used ({name}: {cause})", lost.len())))
            }
            _ => Ok(listing),
        }
    }

    /// An error about the pose file or, of several, their folder.
    pub(super) fn error(&self, cause: String) -> Error {
        Error::file(if let [only] = &self.files[..] { only } else { folder_of(&self.files[0]) }, cause)
    }

    /// The images that were found.
    pub(super) fn images(&self) -> impl Iterator<Item = &Path> {
        self.views.iter().filter_map(|view| view.image.as_deref().ok())
    }

    /// Finds the images that the views name below one of `roots`, and returns that one.
    pub(super) fn locate(&mut self, roots: &[PathBuf]) -> Option<PathBuf> {
        let wanted: Vec<_> = self.views.iter_mut().filter(|view| view.image == Err(Unusable::Missing)).collect();
        let names: Vec<_> = wanted.iter().map(|view| view.name.as_str()).collect();
        let (root, found) = Locator::default().images(roots, &names)?;
        wanted.into_iter().zip(found).for_each(|(view, image)| view.image = image.ok_or(Unusable::Missing));
        Some(root)
    }

    /// Notes the photos that lie among the views' and are not listed.
    pub(super) fn note_unlisted(&mut self, root: &Path, cause: &str) {
        let used: HashSet<_> = self.images().collect();
        let folders: BTreeSet<_> = used.iter().filter_map(|image| image.parent()).collect();
        let left: Vec<_> = folders.into_iter().flat_map(photos_in).filter(|path| !used.contains(&**path)).collect();
        if let [first, others @ ..] = &left[..] {
            let first = first.strip_prefix(root).unwrap_or(first).display().to_string();
            self.notes.push(format!("{}: {cause}", and_more(&first, others.len())));
        }
    }

    /// Fits the cameras of a layout that states no size to photos that were shrunk since. Only the principal point
    /// shows that: it lies in the middle of a picture 2, 4 or 8 times as large, or of the layout's `sensor`.
    pub(super) fn fit_to_shrunk_photos(&mut self, sensor: Option<[u32; 2]>) -> Result<()> {
        let Some(photo) = self.images().next() else { return Ok(()) };
        let size = UVec2::from(Header::read(photo)?.size).as_dvec2();
        let principal = |view: &View| Some(DVec2::new(view.intrinsics.principal[0]?, view.intrinsics.principal[1]?));
        let principals: Vec<_> = self.views.iter().filter(|view| view.pose.is_ok()).filter_map(principal).collect();
        let is_centered =
            |full: &DVec2| principals.iter().all(|&p| (2.0 * p / *full).abs_diff_eq(DVec2::ONE, CENTERING));
        let sensor = sensor.map(|sensor| UVec2::from(sensor).as_dvec2());
        let sensor = sensor.filter(|full| (full.x * size.y / (full.y * size.x) - 1.0).abs() < 0.01);
        let sizes = [size].into_iter().chain(sensor).chain([2.0, 4.0, 8.0].map(|factor| factor * size));

        match sizes.into_iter().find(is_centered) {
            Some(full) if full != size => {
                for Intrinsics { focal, principal, .. } in self.views.iter_mut().map(|view| &mut view.intrinsics) {
                    for (axis, ratio) in (size / full).to_array().into_iter().enumerate() {
                        if let (Some(Focal::Pixels(focal)), Some(principal)) = (&mut focal[axis], &mut principal[axis])
                        {
                            (*focal, *principal) = (*focal * ratio, *principal * ratio);
                        }
                    }
                }
                let sizes = format!("{}×{} pixels, and are rescaled to {}×{}", full.x, full.y, size.x, size.y);
                self.notes.push(format!("by their principal point, the cameras are for {sizes}"));
            }
            None if !principals.iter().any(|p| p.min_element() > 0.02 * size.x && p.cmplt(size).all()) => {
                let cause = format!(
                    "the image is {}×{}, but its camera's principal point is at {:.1}; \
                     was it cropped or resized after the poses were computed?",
                    size.x, size.y, principals[0]
                );
                return Err(Error::file(photo, cause));
            }
            _ => {}
        }
        Ok(())
    }
}

/// A name that stands for itself and `others` more.
pub(crate) fn and_more(first: &str, others: usize) -> String {
    if others == 0 { first.to_owned() } else { format!("{first} and {others} more") }
}
