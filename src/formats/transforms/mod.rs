//! `transforms.json`, as Blender exporters, instant-ngp, nerfstudio, Neuralangelo, NeuS2 and ScanNet++ write it, and
//! SDFStudio's `meta_data.json`.
//!
//! The dialects hardly disagree on a key, so one reader takes the union.

mod extent;
pub(super) mod files;
mod intrinsics;
pub(super) mod write;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use hashfield_core::config::read_json;
use hashfield_core::{Error, Result};
use serde_json::{Map, Value};

use self::intrinsics::Scopes;
use super::locate::{file_name, folder_of, numbered_folders};
use super::values::{Parsed, Section, matrix, numbers};
use super::{ListedDepth, Listing, Mask, MaskKind, Split, Unusable, View, and_more, camera_path, matrices};
use crate::data::scene::Hints;
use crate::{Lens, Pose};

/// Keys that only record how a file was made, so that ignoring them is not worth a note.
const PROVENANCE: [&str; 9] = [
    "sharpness",
    "rotation",
    "colmap_im_id",
    "fovx",
    "fovy",
    "applied_transform",
    "applied_scale",
    "has_mono_prior",
    "has_sensor_depth",
];

/// The dialects, and the keys that give each away. A file with none of them is Blender's.
const DIALECTS: [(&str, &[&str]); 6] = [
    ("meta_data.json (SDFStudio)", &["camtoworld"]),
    ("transforms.json (NeuS2)", &["from_na"]),
    ("transforms.json (ScanNet++)", &["test_frames"]),
    ("transforms.json (Neuralangelo)", &["sphere_radius"]),
    (NERFSTUDIO, &["camera_model", "applied_transform", "ply_file_path"]),
    ("transforms.json (instant-ngp)", &["aabb_scale", "aabb", "scale", "fl_x"]),
];
const NERFSTUDIO: &str = "transforms.json (nerfstudio)";

/// The keys that make a colour stand for transparency.
const KEY_COLORS: [(&str, [u8; 3]); 2] = [("white_transparent", [255; 3]), ("black_transparent", [0; 3])];

/// A frame's keys that name its mask, and the file's keys that can turn each off.
const MASKS: [(&str, &str, MaskKind); 2] =
    [("mask_path", "has_mask", MaskKind::BlackHides), ("foreground_mask", "has_foreground_mask", MaskKind::Silhouette)];

/// A frame's keys that name its depth map: nerfstudio's, instant-ngp's and SDFStudio's, with the unit that each
/// implies.
const DEPTHS: [(&str, Option<f64>); 3] =
    [("depth_file_path", None), ("depth_path", None), ("sensor_depth_path", Some(1.0))];

/// The keys that state that unit.
const DEPTH_UNITS: [&str; 2] = ["depth_unit_scale_factor", "integer_depth_scale"];

/// The keys of a frame's poses: without a rolling shutter, and at its times 0 and 1.
const POSE: &str = "transform_matrix";
const START: &str = "transform_matrix_start";
const END: &str = "transform_matrix_end";

/// What one file says. The paths of its masks and depth maps are still the names that it gives.
struct Document {
    format: &'static str,
    views: Vec<View>,
    hints: Hints,
    notes: Vec<String>,
    /// False if it says that the photos have no masks.
    may_have_masks: bool,
}

/// Reads the files of one scene. The first one's format and bounds hold for all.
pub(super) fn read(files: &[(PathBuf, Split)], images: Option<&Path>) -> Result<Listing> {
    let read_one = |(path, split): &(PathBuf, Split)| {
        parse(&read_json(path)?, path, *split).map_err(|cause| Error::file(path, cause))
    };
    let Document { format, mut views, hints, mut notes, may_have_masks } = read_one(&files[0])?;
    for file in &files[1..] {
        let other = read_one(file)?;
        views.extend(other.views);
        notes.extend(other.notes);
    }
    let path = &files[0].0;
    if views.is_empty() {
        return Err(Error::file(path, "frames is empty"));
    }
    let paths = files.iter().map(|(path, _)| path.clone()).collect();
    let mut listing = Listing { hints, notes, ..Listing::new(format, paths, views)? };

    let [photo_folders, mask_folders] = files::folders(path);
    let roots = images.map_or(photo_folders, |images| vec![images.to_owned()]);
    if let Some(root) = listing.locate(&roots).filter(|root| *root != roots[0]) {
        listing.notes.push(format!("the images are taken from {}", root.display()));
    }
    let lists_masks = listing.views.iter().any(|view| view.mask.is_some());
    listing.locate_listed_masks(&mask_folders);
    listing.locate_listed_depths(
        &[vec![folder_of(path).to_owned()], numbered_folders(folder_of(path), "depths")].concat(),
    );
    listing.find_dynamic_masks();
    let photos = listing.images().next().map(|image| folder_of(image).to_owned());
    if let Some(photos) = photos.filter(|_| may_have_masks && !lists_masks) {
        let folder = folder_of(path);
        listing.find_unlisted_masks([folder].into_iter().chain(photos.parent().filter(|_| photos != folder)));
    }
    Ok(listing)
}

fn parse(json: &Value, path: &Path, split: Split) -> Parsed<Document> {
    if camera_path::is_one(json) {
        return Err("this is a camera path, which has views to render (--cameras) and no photos".to_owned());
    }
    let file = Section::of(json.as_object().ok_or("expected an object with the key \"frames\"")?, "");
    let frames = file.objects("frames")?.ok_or("the key \"frames\" is missing")?;
    let has = |key: &&str| file.has(key) || frames.iter().flatten().any(|frame| frame.has(key));
    let dialect = DIALECTS.iter().find(|(_, keys)| keys.iter().any(has));
    let format = dialect.map_or("transforms.json (Blender)", |(format, _)| format);
    let test_frames = file.objects("test_frames")?.into_iter().flatten().map(|frame| (frame, Split::Test));

    let (mut views, mut overriding, mut ignored) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (i, (frame, split)) in frames.into_iter().map(|frame| (frame, split)).chain(test_frames).enumerate() {
        let unnamed = format!("frame_{i:04}");
        let frame = match frame {
            Ok(frame) => frame,
            Err(cause) => {
                views.push(View::new(&unnamed, Err(cause)));
                continue;
            }
        };
        let view = view(&frame, &file, &unnamed, split)?;
        if view.pose.is_ok() {
            if Scopes([&file, &frame]).intrinsics().is_ok_and(|file_first| file_first != view.intrinsics) {
                overriding.push(view.name.clone());
            }
            ignored.extend(frame.unasked());
        }
        views.push(view);
    }
    apply_filename_lists(&file, &mut views)?;
    let (hints, may_have_masks) = (extent::hints(&file)?, file.flag("has_mask")? != Some(false));

    ignored.extend(file.unasked());
    let ignored: Vec<_> = ignored.into_iter().filter(|key| !PROVENANCE.contains(key)).collect();
    let mut notes = Vec::new();
    if !ignored.is_empty() && !views.is_empty() {
        notes.push(format!("{}: ignored keys: {}", file_name(path), ignored.join(", ")));
    }
    if let (NERFSTUDIO, [first, others @ ..]) = (format, overriding.as_slice()) {
        let frames = and_more(first, others.len());
        notes.push(format!(
            "{frames}: the frame's own camera is used, where nerfstudio would use that at the file's top"
        ));
    }
    Ok(Document { format, views, hints, notes, may_have_masks })
}

fn view(frame: &Section, file: &Section, unnamed: &str, split: Split) -> Parsed<View> {
    let name = frame.text("file_path")?.or(frame.text("rgb_path")?).filter(|name| !name.trim().is_empty());
    let has_opencv_axes = file.flag("from_na")? == Some(true);
    let timing = timing(frame, file)?;
    let keys: &[_] = if timing.is_some() { &[START, POSE] } else { &[POSE, START, "camtoworld"] };
    let readout = timing.map(|timing| Ok((pose(frame, &[END], has_opencv_axes)?, timing))).transpose();
    let camera = Scopes([frame, file]).intrinsics().and_then(|lens| Ok((lens, pose(frame, keys, has_opencv_axes)?)));
    let camera = readout.clone().and(camera);
    let mut view = View {
        split,
        time: frame.number("time")?,
        readout: readout.unwrap_or_default(),
        depth: depth(frame, file)?,
        ..View::new(name.unwrap_or(unnamed), camera)
    };
    let is_bad = frame.flag("is_bad")? == Some(true);
    if name.is_none() {
        view.image = Err(Unusable::Because("it has no file_path".to_owned()));
    } else if is_bad && split == Split::Train {
        view.image = Err(Unusable::Because("it is marked is_bad".to_owned()));
    }
    for (key, color) in KEY_COLORS {
        view.key_colors.extend((file.flag(key)? == Some(true)).then_some(color));
    }
    for (key, switch, kind) in MASKS {
        if file.flag(switch)? != Some(false) && view.mask.is_none() {
            view.mask = frame.text(key)?.filter(|name| !name.is_empty()).map(|name| Mask { path: name.into(), kind });
        }
    }
    Ok(view)
}

/// The lens that an object's keys describe.
pub(super) fn lens(object: &Map<String, Value>) -> Parsed<Lens> {
    let keys = Section::of(object, "");
    Scopes([&keys, &keys]).lens()
}

/// The terms of a pixel's time, if the frame has a rolling shutter and a pose for its end.
fn timing(frame: &Section, file: &Section) -> Parsed<Option<[f64; 4]>> {
    if !frame.has(END) {
        return Ok(None);
    }
    let terms = |value: &Value| numbers(value).or(numbers(value).map(|[a, b, c]| [a, b, c, 0.0]));
    Scopes([frame, file]).first(|scope| scope.read("rolling_shutter", "3 or 4 numbers", terms))
}

fn depth(frame: &Section, file: &Section) -> Parsed<Option<ListedDepth>> {
    let mut named = None;
    for (key, unit) in DEPTHS {
        named = named.or(frame.text(key)?.filter(|name| !name.is_empty()).map(|name| (name, unit)));
    }
    let Some((name, mut unit)) = named else { return Ok(None) };
    for key in DEPTH_UNITS {
        unit = Scopes([frame, file]).first(|scope| scope.positive(key))?.or(unit);
    }
    let own = frame.has("depth_camera").then(|| frame.child("depth_camera")).transpose()?;
    let intrinsics = own.as_ref().map(|own| Scopes([own, own]).intrinsics()).transpose()?;
    let pose = own.as_ref().filter(|own| own.has(POSE)).map(|own| pose(own, &[POSE], false)).transpose()?;
    let is_wanted = file.flag("enable_depth_loading")? != Some(false);
    Ok(is_wanted.then(|| ListedDepth { path: name.into(), unit, intrinsics, pose }))
}

/// The pose under the first of `keys` that the frame has.
fn pose(frame: &Section, keys: &[&'static str], has_opencv_axes: bool) -> Parsed<Pose> {
    let present: Vec<_> = keys.iter().copied().filter(|key| frame.value(key).is_some()).collect();
    let key = *present.first().unwrap_or(&keys[0]);
    let values = frame.read_required(key, "3 or 4 rows of 4 finite numbers", matrix)?;
    let convention = if has_opencv_axes || key == "camtoworld" { Pose::from_opencv } else { Pose::from_opengl };
    matrices::pose(&values, convention).map_err(|cause| format!("{}: {cause}", frame.name(key)))
}

/// Applies nerfstudio's lists of which images belong to which split.
fn apply_filename_lists(file: &Section, views: &mut [View]) -> Parsed<()> {
    let list = |key| {
        file.read(key, "an array of file names", |value| {
            let names = value.as_array()?.iter().map(|name| Some(View::clean_name(name.as_str()?)));
            names.collect::<Option<HashSet<_>>>()
        })
    };
    let (train, validation, test) = (list("train_filenames")?, list("val_filenames")?, list("test_filenames")?);
    for view in views {
        let holds = |list: &Option<HashSet<String>>| list.as_ref().map(|names| names.contains(&view.name));
        match (holds(&train), holds(&validation), holds(&test)) {
            (.., Some(true)) => view.split = Split::Test,
            (Some(true), ..) if test.is_some() => {}
            (_, Some(true), _) => view.split = Split::Validation,
            (Some(false), ..) => view.image = Err(Unusable::Because("it is not in train_filenames".to_owned())),
            _ => {}
        }
    }
    Ok(())
}
