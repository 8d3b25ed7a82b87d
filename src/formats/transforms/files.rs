//! Which JSON files make a scene, and where their photos and masks are.

use std::path::{Path, PathBuf};

use hashfield_core::Result;
use hashfield_core::config::read_json;

use crate::file;
use crate::formats::locate::{Locator, entries, file_name, folder_of, image_folders};
use crate::formats::masks::mask_folders;
use crate::formats::{Split, only_file};

/// The files of a scene by their conventional names; the singular is NeuS2's. Of two for one split, the first counts.
const NAMES: [(&str, Split); 7] = [
    ("transforms_train.json", Split::Train),
    ("transforms.json", Split::Train),
    ("transform_train.json", Split::Train),
    ("transform.json", Split::Train),
    ("transforms_test.json", Split::Test),
    ("transform_test.json", Split::Test),
    ("transforms_val.json", Split::Validation),
];

/// ScanNet++ keeps its pose files in a folder `nerfstudio`, and each one's photos and masks in folders beside that.
/// All have the same names, so the wrong folder would go unnoticed. The last are its phone's.
const SCANNETPP: [[&str; 3]; 5] = [
    ["transforms.json", "resized_images", "resized_anon_masks"],
    ["transforms.json", "original_images", "original_anon_masks"],
    ["transforms_undistorted.json", "resized_undistorted_images", "resized_undistorted_masks"],
    ["transforms_undistorted.json", "undistorted_images", "undistorted_anon_masks"],
    ["transforms.json", "rgb", "rgb_masks"],
];

pub(in crate::formats) type Files = Vec<(PathBuf, Split)>;

/// The pose files in a folder.
pub(in crate::formats) fn find(folder: &Path) -> Result<Files> {
    let files = conventional(folder);
    if !files.is_empty() {
        return Ok(files);
    }
    let is_candidate = |name: String| name.contains("transform") && name.ends_with(".json");
    let others = entries(folder).into_iter().filter(|path| is_candidate(file_name(path).to_lowercase()));
    Ok(alone(only_file(folder, others.collect())?))
}

/// The pose file of a ScanNet++ scene, or of one of its two cameras, whose photos were downloaded.
pub(in crate::formats) fn find_scannetpp(folder: &Path) -> Files {
    let cameras = [folder.to_owned(), folder.join("dslr"), folder.join("iphone")];
    let mut files = cameras.iter().flat_map(|camera| SCANNETPP.map(|[name, ..]| camera.join("nerfstudio").join(name)));
    alone(files.find(|path| file::is_file(path) && scannetpp_folders(path).is_some()))
}

/// SDFStudio's pose file, whose name other programs use too.
pub(in crate::formats) fn find_sdfstudio(folder: &Path) -> Files {
    let path = Locator::default().find(folder, "meta_data.json");
    alone(path.filter(|path| !read_json(path).is_ok_and(|json| json.get("frames").is_none())))
}

/// A file that was named directly, and the test views that belong with it.
pub(in crate::formats) fn with_siblings(path: &Path) -> Files {
    let mut files = vec![(path.to_owned(), if is_test_file(path) { Split::Test } else { Split::Train })];
    if NAMES.contains(&(&file_name(path).to_lowercase(), Split::Train)) {
        files.extend(conventional(folder_of(path)).into_iter().filter(|(_, split)| *split != Split::Train));
    }
    files
}

/// Whether a file is named as those are that hold only test views.
pub(crate) fn is_test_file(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    ["transforms_test", "transforms_val", "transform_test"].iter().any(|start| name.starts_with(start))
}

/// The other pose file that a new one at `path` would be read together with, hide, or be hidden by.
pub(crate) fn rival_file(path: &Path) -> Option<PathBuf> {
    let (name, names) = (file_name(path).to_lowercase(), NAMES.map(|(name, _)| name));
    let mut others = names.contains(&name.as_str()).then_some(names)?.into_iter().filter(|other| *other != name);
    others.find_map(|other| Locator::default().find(folder_of(path), other))
}

/// Where the photos of a pose file may be, and where the masks that it names.
pub(super) fn folders(path: &Path) -> [Vec<PathBuf>; 2] {
    let (folder, scannetpp) = (folder_of(path), scannetpp_folders(path));
    let with = |index: usize, usual: Vec<PathBuf>| {
        [folder.to_owned()].into_iter().chain(usual).chain(scannetpp.as_ref().map(|pair| pair[index].clone())).collect()
    };
    [with(0, image_folders(folder)), with(1, mask_folders(folder))]
}

fn scannetpp_folders(path: &Path) -> Option<[PathBuf; 2]> {
    let folder = file::canonical(folder_of(path)).ok().filter(|folder| folder.ends_with("nerfstudio"))?;
    let pairs = SCANNETPP.iter().filter(|[name, ..]| path.ends_with(name));
    pairs
        .map(|&[_, photos, masks]| [photos, masks].map(|name| folder.with_file_name(name)))
        .find(|pair| file::is_dir(&pair[0]))
}

fn conventional(folder: &Path) -> Files {
    let mut locator = Locator::default();
    let mut files: Vec<_> =
        NAMES.iter().filter_map(|&(name, split)| Some((locator.find(folder, name)?, split))).collect();
    files.dedup_by_key(|(_, split)| *split);
    files
}

fn alone(path: Option<PathBuf>) -> Files {
    Vec::from_iter(path.map(|path| (path, Split::Train)))
}
