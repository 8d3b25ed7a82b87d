//! Every `open` and `save` of pictures, volumes, meshes and scenes.
//!
//! Each layout of posed photos is an adapter that makes one [`Listing`].

mod camera_path;
mod colmap;
mod companion;
mod demo;
mod depths;
mod idr;
mod listing;
mod llff;
mod locate;
mod masks;
mod material;
mod matrices;
mod mesh;
mod pairs;
mod picture;
mod pose_folder;
mod scene;
pub(crate) mod snapshot;
mod table;
mod transforms;
mod values;
mod volume;

use std::path::{Path, PathBuf};

use glam::DVec3;
use hashfield_core::{Error, Result, file};

pub(crate) use depths::ListedDepth;
use listing::{Focal, Intrinsics, Unusable};
pub(crate) use listing::{Listing, Split, View, and_more};
pub(crate) use locate::has_extension;
use locate::{Locator, entries, file_name, image_folders, is_image};
pub(crate) use masks::{Mask, MaskKind};
pub use scene::SceneOptions;
pub(crate) use transforms::files::{is_test_file, rival_file};
pub(crate) use transforms::write::{SavedDepth, SavedFrame, SavedScene, write_cameras, write_scene};
pub use volume::Scalar;

use self::transforms::files::{self, Files};
use crate::Bounds;
use crate::data::scene::Hints;

/// The largest file of poses, pixels or triangles, and the largest snapshot. No count in it can then pass 2³².
pub(crate) const MAX_FILE_BYTES: u64 = 8 << 30;

const POSE_FILES: &str =
    "transforms.json, a COLMAP model (sparse/0), poses_bounds.npy, cameras.npz, meta_data.json or a folder pose";

/// Apps that track poses but write them in a format of their own, and the paths that give each away.
const RAW_EXPORTS: [(&str, [&str; 2]); 2] =
    [("Polycam", ["keyframes/cameras", "keyframes/images"]), ("Record3D", ["metadata.json", "rgb"])];

/// Reads the scene in a folder, with its photos in another if that is given. Gives nothing if the layout is another.
type Layout = fn(&Path, Option<&Path>) -> Result<Option<Listing>>;

const LAYOUTS: [Layout; 7] = [
    |folder, images| read_json(files::find(folder)?, images),
    |folder, images| read_json(files::find_scannetpp(folder), images),
    |folder, images| read_colmap(colmap::Model::all_in(folder), images),
    |folder, images| Locator::default().find(folder, llff::FILE_NAME).map(|path| llff::read(&path, images)).transpose(),
    |folder, images| read_json(files::find_sdfstudio(folder), images),
    |folder, images| idr::find(folder)?.map(|path| idr::read(&path, images)).transpose(),
    pose_folder::read,
];

/// Reads the scene in a folder, or the one that a pose file belongs to. `images` is where the photos are.
pub(crate) fn read(path: &Path, images: Option<&Path>) -> Result<Listing> {
    if let Some(images) = images {
        file::entries(images).map_err(|cause| Error::file(images, cause))?;
    }
    if file::kind(path).map_err(|cause| Error::file(path, cause))? != file::Kind::Folder {
        return read_other_than_json(path, images)?
            .map_or_else(|| transforms::read(&files::with_siblings(path), images), Ok);
    }
    file::entries(path).map_err(|cause| Error::file(path, cause))?;

    // A folder often holds its poses in several formats, of which some name images that were not kept.
    let mut without_images = None;
    for layout in LAYOUTS {
        match layout(path, images)? {
            Some(listing) if listing.images().next().is_some() => return Ok(listing),
            listing => without_images = without_images.or(listing),
        }
    }
    match without_images {
        Some(listing) => Ok(listing),
        None => read_colmap(colmap::Model::anywhere_in(path), images)?.ok_or_else(|| no_poses(path)),
    }
}

/// As [`read`], but a JSON file stands for itself and not for its scene, and may be a camera path. `bounds` are those
/// of the model that the cameras are for.
pub(crate) fn read_cameras(path: &Path, bounds: Option<&Bounds>) -> Result<Listing> {
    if !file::is_file(path) {
        return read(path, None);
    }
    match read_other_than_json(path, None)? {
        Some(listing) => Ok(listing),
        None => {
            camera_path::read(path, bounds)?.map_or_else(|| transforms::read(&[(path.into(), Split::Train)], None), Ok)
        }
    }
}

/// Reads the scene that a pose file belongs to. JSON files may have any name, so those are the rest.
fn read_other_than_json(path: &Path, images: Option<&Path>) -> Result<Option<Listing>> {
    if let Some(model) = colmap::Model::of_file(path) {
        read_colmap(vec![model], images)
    } else if let Some(folder) = pose_folder::folder_of_file(path) {
        pose_folder::read(folder, images)
    } else if has_extension(path, &["npy"]) {
        llff::read(path, images).map(Some)
    } else if has_extension(path, &["npz"]) {
        idr::read(path, images).map(Some)
    } else if is_image(path) || snapshot::Snapshot::is_named(path) {
        Err(Error::file(path, format!("this is no scene: expected a folder with {POSE_FILES}, or one of those files")))
    } else {
        Ok(None)
    }
}

fn read_json(files: Files, images: Option<&Path>) -> Result<Option<Listing>> {
    (!files.is_empty()).then(|| transforms::read(&files, images)).transpose()
}

fn read_colmap(models: Vec<colmap::Model>, images: Option<&Path>) -> Result<Option<Listing>> {
    (!models.is_empty()).then(|| colmap::read(&models, images)).transpose()
}

/// The one pose file of an unusual name in a folder. Between several, either would be a guess.
fn only_file(folder: &Path, mut files: Vec<PathBuf>) -> Result<Option<PathBuf>> {
    if files.len() > 1 {
        let names = files.iter().map(|path| file_name(path)).collect::<Vec<_>>().join(", ");
        return Err(Error::file(folder, format!("it holds several pose files ({names}); name the one to use")));
    }
    Ok(files.pop())
}

/// The hints of a file which states that the subject fills this cube.
fn stated_cube(center: DVec3, side: f64) -> Hints {
    Hints { scale: Some(side.recip()), offset: Some(0.5 - center / side), ..Hints::default() }
}

/// The error for a folder without poses, with what to do about it.
fn no_poses(folder: &Path) -> Error {
    let has_photos = |folder: &PathBuf| entries(folder).iter().any(|path| is_image(path));
    let is_scene = |inner: &&PathBuf| {
        let json = ["transforms.json", "transforms_train.json", "transform.json", "meta_data.json"];
        let others = ["sparse", "dense", "dslr", "pose", llff::FILE_NAME, "cameras.npz", "cameras_sphere.npz"];
        json.iter().chain(&others).any(|name| file::exists(&inner.join(name)))
    };
    let inside = entries(folder);
    let advice = if let Some(scene) = inside.iter().find(is_scene) {
        format!("Did you mean {}?", scene.display())
    } else if let Some((app, _)) =
        RAW_EXPORTS.iter().find(|(_, paths)| paths.iter().all(|p| file::exists(&folder.join(p))))
    {
        format!(
            "This looks like a raw export of {app}'s. nerfstudio converts it: \
             ns-process-data {} --data EXPORT --output-dir FOLDER",
            app.to_lowercase()
        )
    } else {
        let photos = [image_folders(folder), vec![folder.to_owned()], inside].concat().into_iter().find(has_photos);
        format!(
            "To compute poses from photos, install COLMAP and run: \
             colmap automatic_reconstructor --workspace_path \"{}\" --image_path \"{}\" --dense 0",
            folder.display(),
            photos.unwrap_or_else(|| folder.join("images")).display()
        )
    };
    Error::file(folder, format!("no camera poses here: expected {POSE_FILES}. {advice}"))
}
