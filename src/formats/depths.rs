//! Finds the depth map of each photo.

use std::path::{Path, PathBuf};

use hashfield_core::Result;

use super::locate::{Locator, entries, file_stem, has_extension, is_image};
use super::pairs::pair_files;
use super::{Intrinsics, Listing, View, and_more};
use crate::Pose;

/// A depth map, as a scene's files describe it.
#[derive(Clone, Debug)]
pub(crate) struct ListedDepth {
    pub path: PathBuf,
    /// The length that a stored 1 stands for, if that is stated.
    pub unit: Option<f64>,
    /// Those of its camera, where that is not the photo's.
    pub intrinsics: Option<Intrinsics>,
    pub pose: Option<Pose>,
}

impl Listing {
    /// Finds the maps that the views name, below one of `roots`. A view whose map is missing does without.
    pub(super) fn locate_listed_depths(&mut self, roots: &[PathBuf]) {
        let listed = self.views.iter_mut().filter_map(|view| Some((view.depth.take()?, view)));
        let (maps, views): (Vec<_>, Vec<_>) = listed.unzip();
        let names: Vec<_> = maps.iter().map(|map| map.path.to_str().unwrap_or_default()).collect();
        let found = Locator::default().images(roots, &names).map_or(vec![None; names.len()], |(_, found)| found);
        let mut missing = Vec::new();
        for ((view, map), found) in views.into_iter().zip(&maps).zip(found) {
            let Ok(image) = &view.image else { continue };
            // A search by stem may end at the photo. Only an EXR that is named twice holds both.
            let is_both = has_extension(image, &["exr"]) && View::clean_name(&map.path.to_string_lossy()) == view.name;
            match found.filter(|path| path != image || is_both) {
                Some(path) => view.depth = Some(ListedDepth { path, ..map.clone() }),
                None => missing.push(map.path.display().to_string()),
            }
        }
        if let [first, others @ ..] = &missing[..] {
            self.notes.push(format!("{}: the depth map is missing", and_more(first, others.len())));
        }
    }

    /// Gives the views the maps in a folder, whose camera stands where theirs does and may have its own `intrinsics`.
    pub(super) fn pair_with_depths(&mut self, folder: &Path, intrinsics: Option<Intrinsics>) -> Result<()> {
        let is_map = |path: &PathBuf| is_image(path) || has_extension(path, &["npy"]);
        let maps: Vec<_> = entries(folder).into_iter().filter(is_map).collect();
        let names: Vec<_> = self.images().map(file_stem).collect();
        if maps.is_empty() || names.is_empty() {
            return Ok(());
        }
        let views = self.views.iter_mut().filter(|view| view.image.is_ok());
        for (view, path) in views.zip(pair_files(&names, &maps, folder, "photos")?) {
            view.depth = path.map(|path| ListedDepth { path, unit: None, intrinsics, pose: None });
        }
        Ok(())
    }
}
