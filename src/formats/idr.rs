//! The layout in which IDR, NeuS and their successors keep DTU and BlendedMVS: `cameras.npz`, `image` and `mask`.
//!
//! The archive holds, for image i, the projection `world_mat_i` and the map `scale_mat_i` from the unit sphere to
//! the one around the object.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use glam::DVec3;
use hashfield_core::{Error, Result, file};
use zip::ZipArchive;

use super::locate::{Locator, entries, file_name, folder_of, image_folders};
use super::values::Parsed;
use super::{Listing, View, matrices, stated_cube, table};

const MAX_ARCHIVE_BYTES: u64 = 1 << 30;
/// A matrix takes 256 with its header. This bounds what is unpacked.
const MAX_MATRIX_BYTES: u64 = 4096;

/// NeuS's file has the tighter sphere. Others beside them, such as `cameras_linear_init.npz`, are for experiments.
const NAMES: [&str; 2] = ["cameras_sphere.npz", "cameras.npz"];

/// The archive of cameras in a folder.
pub(super) fn find(folder: &Path) -> Result<Option<PathBuf>> {
    let is_candidate = |name: String| name.starts_with("cameras") && name.ends_with(".npz");
    let others = entries(folder).into_iter().filter(|path| is_candidate(file_name(path).to_lowercase()));
    match NAMES.iter().find_map(|name| Locator::default().find(folder, name)) {
        Some(path) => Ok(Some(path)),
        None => super::only_file(folder, others.collect()),
    }
}

pub(super) fn read(path: &Path, images: Option<&Path>) -> Result<Listing> {
    let (views, sphere) = cameras(path).map_err(|cause| Error::file(path, cause))?;
    let mut listing = Listing::new("IDR (DTU)", vec![path.to_owned()], views)?;
    if let Some((center, radius)) = sphere {
        listing.hints = stated_cube(center, 2.0 * radius);
    }

    let (folder, mut locator) = (folder_of(path), Locator::default());
    let usual = ["image", "rgb"].iter().filter_map(|name| locator.find(folder, name)).chain(image_folders(folder));
    listing.pair_with_photos(&images.map_or(usual.collect(), |images| vec![images.to_owned()]))?;
    listing.fit_to_shrunk_photos(None)?;
    if let Some(masks) = ["mask", "masks"].iter().find_map(|name| locator.find(folder, name)) {
        listing.pair_with_silhouettes(&masks)?;
    }
    Ok(listing)
}

/// A centre and a radius.
type Sphere = (DVec3, f64);

fn cameras(path: &Path) -> Parsed<(Vec<View>, Option<Sphere>)> {
    let file = file::open(path, MAX_ARCHIVE_BYTES).map_err(|cause| cause.to_string())?;
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(|cause| format!("not a NumPy archive: {cause}"))?;
    let mut views = Vec::new();
    for (number, index) in numbered(&archive, "world_mat_") {
        let camera = matrices::projection(matrix(&mut archive, index)?.as_flattened());
        views.push(View::new(
            &format!("frame_{number:06}"),
            camera.map_err(|cause| format!("world_mat_{number}: {cause}")),
        ));
    }
    if views.is_empty() {
        return Err("it holds no camera: expected the arrays world_mat_0, world_mat_1 and so on".to_owned());
    }
    // All images have the same sphere, unless it was lost with a pose.
    for index in numbered(&archive, "scale_mat_").into_values() {
        if let [x, y, z, ..] = matrix(&mut archive, index)?[..] {
            let column = |j: usize| DVec3::new(x[j], y[j], z[j]);
            let radius = [0, 1, 2].map(|j| column(j).length()).into_iter().fold(0.0, f64::max);
            if radius.is_normal() && column(3).is_finite() {
                return Ok((views, Some((column(3), radius))));
            }
        }
    }
    Ok((views, None))
}

type Archive = ZipArchive<BufReader<file::Reader>>;

/// Where in the archive each array is whose name is `prefix` and a number.
fn numbered(archive: &Archive, prefix: &str) -> BTreeMap<u32, usize> {
    let number = |index| archive.name_for_index(index)?.ok()?.strip_prefix(prefix)?.strip_suffix(".npy")?.parse().ok();
    (0..archive.len()).filter_map(|index| Some((number(index)?, index))).collect()
}

fn matrix(archive: &mut Archive, index: usize) -> Parsed<Vec<[f64; 4]>> {
    let entry = archive.by_index(index).map_err(|cause| cause.to_string())?;
    let (name, mut bytes) = (String::from_utf8_lossy(entry.name_raw()).into_owned(), Vec::new());
    entry.take(MAX_MATRIX_BYTES + 1).read_to_end(&mut bytes).map_err(|cause| format!("{name}: {cause}"))?;
    if bytes.len() as u64 > MAX_MATRIX_BYTES {
        return Err(format!("{name}: a matrix may take at most {MAX_MATRIX_BYTES} bytes"));
    }
    table::rows(&bytes).map_err(|cause| format!("{name}: {cause}"))
}
