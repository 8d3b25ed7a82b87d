//! LLFF's `poses_bounds.npy`: for each image, a 3×5 matrix and two depths.
//!
//! The matrix's columns are the camera's down, right and backward axes, its position, and (height, width, focal).

use std::path::{Path, PathBuf};

use hashfield_core::{Error, Result, file};

use super::locate::{file_name, folder_of, image_folders};
use super::masks::photos_in;
use super::values::Parsed;
use super::{Focal, Intrinsics, Listing, MAX_FILE_BYTES, View, table};
use crate::Pose;
use crate::data::scene::Depths;

pub(super) const FILE_NAME: &str = "poses_bounds.npy";

const COLUMNS: usize = 17;

/// The file's near depth is already the nearest thousandth of the points, so little margin is needed.
const NEAR_MARGIN: f64 = 0.9;

pub(super) fn read(path: &Path, images: Option<&Path>) -> Result<Listing> {
    let bytes = file::read(path, MAX_FILE_BYTES).map_err(|cause| Error::file(path, cause))?;
    let rows = table::rows::<COLUMNS>(&bytes).map_err(|cause| Error::file(path, cause))?;
    let folders = images.map_or_else(|| image_folders(folder_of(path)), |images| vec![images.to_owned()]);
    let photos = photos(&folders, rows.len()).map_err(|cause| Error::file(path, cause))?;

    let view = |(i, row)| match photos.get(i) {
        Some(photo) => View { image: Ok(PathBuf::clone(photo)), ..View::new(&file_name(photo), camera(row)) },
        None => View::new(&format!("frame_{i:04}"), camera(row)),
    };
    let mut listing = Listing::new("LLFF", vec![path.to_owned()], rows.iter().enumerate().map(view).collect())?;
    let folder = photos.first().map(|photo| folder_of(photo));
    if let Some(folder) = folder.filter(|folder| images.is_none() && file_name(folder) != "images") {
        listing.notes.push(format!("the images are taken from {}", folder.display()));
    }
    listing.find_unlisted_masks(folder.and_then(Path::parent));

    let posed = rows.iter().zip(&listing.views).filter(|(_, view)| view.pose.is_ok());
    let spans = posed.map(|(&[.., near, far], _)| (near, far)).filter(|&(near, far)| 0.0 < near && near <= far);
    // Detail follows disparity, so the typical depth is the one halfway in 1/z.
    let ranges: Vec<_> = spans.map(|(near, far)| [near, 2.0 / (near.recip() + far.recip()), far]).collect();
    listing.hints.depths = Depths::from_ranges(&ranges, NEAR_MARGIN);
    Ok(listing)
}

fn camera(row: &[f64; COLUMNS]) -> Parsed<(Intrinsics, Pose)> {
    let matrix: [[f64; 5]; 3] = std::array::from_fn(|i| row.as_chunks().0[i]);
    let pose = Pose::from_opencv(matrix.map(|[down, right, back, position, _]| [right, down, -back, position]));
    let [height, width, focal] = matrix.map(|row| row[4]);
    let size = Some([width, height].map(|side| side.round() as u32));
    let intrinsics = Intrinsics { size, focal: [Some(Focal::Pixels(focal)), None], ..Intrinsics::UNKNOWN };
    Ok((intrinsics, pose.map_err(|cause| cause.to_string())?))
}

/// The images of the first folder that has one for each pose, or none if no folder has any.
fn photos(folders: &[PathBuf], poses: usize) -> Parsed<Vec<PathBuf>> {
    let sets: Vec<_> = folders.iter().map(|folder| photos_in(folder)).filter(|photos| !photos.is_empty()).collect();
    let Some(first) = sets.first() else { return Ok(Vec::new()) };
    let mut photos = sets.iter().find(|photos| photos.len() == poses).cloned().ok_or_else(|| {
        let folder = folder_of(&first[0]).display();
        format!(
            "it has {poses} poses, but {folder} has {} images; they are matched by order, so the counts must agree",
            first.len()
        )
    })?;
    // LLFF sorts names as plain text: 10.png comes before 2.png.
    photos.sort();
    Ok(photos)
}
