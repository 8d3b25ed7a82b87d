//! The layouts of NSVF and of ScanNet's export: a folder with a text file for each image, which holds its
//! camera-to-world matrix with OpenCV's axes.

use std::path::{Path, PathBuf};

use glam::DVec3;
use hashfield_core::config::decode_text;
use hashfield_core::{Error, Result, file};

use super::locate::{Locator, entries, file_name, file_stem, has_extension, image_folders};
use super::pairs::pair_files;
use super::values::{Parsed, excerpt};
use super::{Intrinsics, Listing, MAX_FILE_BYTES, Split, View, matrices, stated_cube};
use crate::Pose;
use crate::data::scene::Hints;

/// The largest file of one matrix.
const MAX_BYTES: u64 = 64 << 10;

/// The size of most of ScanNet's photos, which people shrink to that of its depth maps, 640×480.
const SCANNET_SIZE: [u32; 2] = [1296, 968];

const SCANNET_INTRINSICS: [&str; 3] =
    ["intrinsic/intrinsic_color.txt", "intrinsics/intrinsic_color.txt", "intrinsic_color.txt"];

const SCANNET_DEPTH_INTRINSICS: [&str; 3] =
    ["intrinsic/intrinsic_depth.txt", "intrinsics/intrinsic_depth.txt", "intrinsic_depth.txt"];

/// The size of its depth maps, which their intrinsics are for if the principal point is in its middle.
const SCANNET_DEPTH_SIZE: [u32; 2] = [640, 480];

/// Reads the scene in `folder`, if it has such poses.
pub(super) fn read(folder: &Path, images: Option<&Path>) -> Result<Option<Listing>> {
    let find = |names: &[&str]| names.iter().find_map(|name| Locator::default().find(folder, name));
    let poses = find(&["pose", "poses"]).map_or(Vec::new(), |poses| text_files(&poses));
    if poses.is_empty() {
        return Ok(None);
    }

    let scannet = find(&SCANNET_INTRINSICS);
    let shared = scannet.clone().or_else(|| find(&["intrinsics.txt", "intrinsic.txt"]));
    let (mut files, calibrations) = match (shared, find(&["intrinsic", "intrinsics"])) {
        (Some(path), _) => {
            let intrinsics = intrinsics(&path).map_err(|cause| Error::file(&path, cause))?;
            (vec![path], vec![Ok(intrinsics); poses.len()])
        }
        (None, Some(each)) => (text_files(&each), own_intrinsics(&each, &poses)?),
        (None, None) => {
            let expected = "NSVF's intrinsics.txt or ScanNet's intrinsic/intrinsic_color.txt";
            return Err(Error::file(
                folder,
                format!("it has a folder of poses, but no intrinsics: expected {expected}"),
            ));
        }
    };
    let view = |(path, intrinsics): (&PathBuf, Parsed<Intrinsics>)| {
        let pose = rows(path).and_then(|rows| matrices::pose(&without_sizes(&rows).concat(), Pose::from_opencv));
        let pose = pose.map_err(|cause| format!("{}: {cause}", path.strip_prefix(folder).unwrap_or(path).display()));
        View::new(&file_name(path), intrinsics.and_then(|intrinsics| Ok((intrinsics, pose?))))
    };
    let views = poses.iter().zip(calibrations).map(view).collect();
    files.extend(poses);
    let mut listing = Listing::new(if scannet.is_some() { "ScanNet" } else { "NSVF" }, files, views)?;

    let usual = ["rgb", "color", "image"].iter().filter_map(|name| find(&[name])).chain(image_folders(folder));
    listing.pair_with_photos(&images.map_or(usual.collect(), |images| vec![images.to_owned()]))?;
    listing.fit_to_shrunk_photos(scannet.is_some().then_some(SCANNET_SIZE))?;
    match find(&["mask"]).filter(|_| scannet.is_none()) {
        Some(masks) => listing.pair_with_silhouettes(&masks)?,
        None => listing.find_unlisted_masks([folder]),
    }
    if let Some(depths) = find(&["depth", "depths"]).filter(|_| scannet.is_some()) {
        let path = find(&SCANNET_DEPTH_INTRINSICS);
        let own = path.as_ref().map(|path| intrinsics(path).map_err(|cause| Error::file(path, cause))).transpose()?;
        listing.pair_with_depths(&depths, own.map(|own| own.sized_if_centered(SCANNET_DEPTH_SIZE)))?;
        listing.files.extend(path);
    }
    if let Some(path) = find(&["bbox.txt"]) {
        listing.hints = bounding_box(&path).map_err(|cause| Error::file(&path, cause))?;
        listing.files.push(path);
    }
    apply_splits(&mut listing.views);
    Ok(Some(listing))
}

/// The scene that a file such as `intrinsics.txt` is part of.
pub(super) fn folder_of_file(path: &Path) -> Option<&Path> {
    let is_part = |folder: &&Path| ["pose", "poses"].iter().any(|name| file::is_dir(&folder.join(name)));
    let folders = path.ancestors().skip(1).take(2).filter(|_| has_extension(path, &["txt"]));
    folders.map(|folder| if folder.as_os_str().is_empty() { Path::new(".") } else { folder }).find(is_part)
}

fn text_files(folder: &Path) -> Vec<PathBuf> {
    entries(folder).into_iter().filter(|path| has_extension(path, &["txt"])).collect()
}

/// The intrinsics of each pose, from a folder with a file for each.
fn own_intrinsics(folder: &Path, poses: &[PathBuf]) -> Result<Vec<Parsed<Intrinsics>>> {
    let names: Vec<_> = poses.iter().map(|path| file_stem(path)).collect();
    let files = pair_files(&names, &text_files(folder), folder, "poses")?;
    Ok(files.into_iter().map(|path| intrinsics(&path.ok_or("its intrinsics are missing")?)).collect())
}

fn intrinsics(path: &Path) -> Parsed<Intrinsics> {
    let rows = rows(path)?;
    match (rows.first().map(Vec::as_slice), rows.get(1).map(Vec::len)) {
        // NSVF's synthetic scenes have this first line, and then shorter ones that no reader uses.
        (Some(&[focal, cx, cy, 0.0]), None | Some(..4)) => Ok(Intrinsics::pinhole([focal; 2], [cx, cy])),
        _ => matrices::intrinsics(&without_sizes(&rows).concat()),
    }
}

/// NSVF allows a line with a size before and after a matrix.
fn without_sizes(rows: &[Vec<f64>]) -> &[Vec<f64>] {
    let is_size = |row: Option<&Vec<f64>>| usize::from(row.is_some_and(|row| row.len() == 2));
    let rows = &rows[is_size(rows.first())..];
    &rows[..rows.len() - is_size(rows.last())]
}

/// Two corners, and the size of NSVF's first voxels. Those are centred on the box's faces, and objects reach into them.
fn bounding_box(path: &Path) -> Parsed<Hints> {
    let values = rows(path)?.concat();
    if let ([low, high], voxel @ ([] | [_])) = values.as_chunks::<3>() {
        let [low, high] = [*low, *high].map(DVec3::from);
        let side = (high - low).max_element() + voxel.iter().sum::<f64>();
        if low.cmplt(high).all() && side.is_normal() && side > 0.0 {
            return Ok(stated_cube(low.midpoint(high), side));
        }
    }
    Err("expected the box's lowest x, y and z, its highest, and a voxel size".to_owned())
}

/// NSVF's names start with `0_` to train on, `1_` to validate and `2_` to test.
fn apply_splits(views: &mut [View]) {
    let prefixes = [("0_", Split::Train), ("1_", Split::Validation), ("2_", Split::Test)];
    let split = |view: &View| Some(prefixes.iter().find(|(prefix, _)| view.name.starts_with(prefix))?.1);
    let splits: Option<Vec<_>> = views.iter().map(split).collect();
    if let Some(splits) = splits.filter(|splits| splits.contains(&Split::Train)) {
        views.iter_mut().zip(splits).for_each(|(view, split)| view.split = split);
    }
}

/// The numbers on each line that has any, as `numpy.savetxt` writes them with spaces or commas.
fn rows(path: &Path) -> Parsed<Vec<Vec<f64>>> {
    if matches!(file::kind(path), Ok(file::Kind::File(length)) if length > MAX_BYTES) {
        return Err(format!("the file of a matrix may have at most {} KiB", MAX_BYTES >> 10));
    }
    let bytes = file::read(path, MAX_FILE_BYTES).map_err(|cause| cause.to_string())?;
    let text = decode_text(&bytes).map_err(|cause| cause.to_string())?;
    let row = |(line, number): (&str, usize)| {
        let line = line.split('#').next().unwrap_or_default();
        // Where spaces separate the numbers, a comma inside one is a decimal comma, and is refused.
        let words: Vec<_> = match line.trim().contains(char::is_whitespace) {
            true => line.split_whitespace().map(|word| word.trim_end_matches(',')).collect(),
            false => line.trim().split_terminator(',').collect(),
        };
        let refusal = |word| format!("line {number}: \"{}\" is not a number", excerpt(word));
        words.into_iter().map(|word| word.parse().map_err(|_| refusal(word))).collect::<Parsed<Vec<f64>>>()
    };
    text.lines().zip(1..).map(row).filter(|row| !row.as_ref().is_ok_and(Vec::is_empty)).collect()
}
