//! COLMAP's sparse models, binary or text, and the project folder around them.

mod binary;
mod model;
mod project;
mod text;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use hashfield_core::{Error, Result, file};

use self::model::{Image, Point};
pub(super) use self::project::Model;
use super::locate::file_name;
use super::values::Parsed;
use super::{Listing, Unusable, View};
use crate::data::scene::Depths;

impl Model {
    fn read<T>(&self, stem: &str, binary: fn(&Path) -> Parsed<T>, text: fn(&Path) -> Parsed<T>) -> Result<T> {
        let path = self.file(stem);
        if self.binary { binary(&path) } else { text(&path) }.map_err(|cause| Error::file(path, cause))
    }
}

/// Reads the model with the most images, of those whose photos exist. `models` is not empty.
pub(super) fn read(models: &[Model], images: Option<&Path>) -> Result<Listing> {
    let registered = |model| Ok((model, Model::read(model, "images", binary::images, text::images)?));
    let mut ranked: Vec<_> = models.iter().map(registered).collect::<Result<_>>()?;
    ranked.sort_by_key(|(_, listed)| Reverse(listed.len()));
    let (rank, root) = match images {
        Some(images) => (0, Some(images.to_owned())),
        None => first_with_photos(&ranked)?,
    };
    let largest = ranked[0].0.folder.display();
    let (model, listed) = ranked.swap_remove(rank);
    if listed.is_empty() {
        return Err(Error::file(model.file("images"), "it lists no image"));
    }

    let has_points = file::is_file(&model.file("points3D"));
    let points = if has_points { model.read("points3D", binary::points, text::points)? } else { Vec::new() };
    let files = ["cameras", "images", "points3D"].map(|stem| model.file(stem));
    let files = files.into_iter().filter(|path| file::is_file(path)).collect();
    let format = if model.binary { "COLMAP (binary)" } else { "COLMAP (text)" };
    let mut listing = Listing::new(format, files, views(model, listed, &points)?)?;
    if models.len() > 1 {
        let why = if rank == 0 { "none has more images".to_owned() } else { format!("{largest} lacks its photos") };
        listing.notes.push(format!("of {} COLMAP models, {} is used: {why}", models.len(), model.folder.display()));
    }
    if let Some(root) = listing.locate(root.as_slice()) {
        if images.is_none() && file_name(&root) != "images" {
            listing.notes.push(format!("the images are taken from {}", root.display()));
        }
        listing.note_unlisted(&root, "not in the model, so there is no pose");
        listing.find_unlisted_masks(root.parent().into_iter().chain(model.ancestry().iter().map(PathBuf::as_path)));
        listing.find_dynamic_masks();
    }
    for view in &mut listing.views {
        if view.image.is_err() && view.name.contains(char::REPLACEMENT_CHARACTER) {
            view.image = Err(Unusable::Because("its name in the model is not UTF-8".to_owned()));
        }
    }

    let points: Vec<_> = points.iter().map(|point| point.position).collect();
    let cameras: Vec<_> = listing.views.iter().filter_map(|view| view.camera(view.intrinsics.size?).ok()).collect();
    listing.hints.depths = Depths::from_points(&cameras, &points);
    Ok(listing)
}

/// The place in `models` of the first whose photos exist, and their folder. Failing that, of the first of all.
fn first_with_photos(models: &[(&Model, Vec<Image>)]) -> Result<(usize, Option<PathBuf>)> {
    for (rank, (model, listed)) in models.iter().enumerate() {
        let names: Vec<_> = listed.iter().map(|image| image.name.as_str()).collect();
        if let Some(folder) = model.photo_folder(&names)? {
            return Ok((rank, Some(folder)));
        }
    }
    Ok((0, None))
}

fn views(model: &Model, images: Vec<Image>, points: &[Point]) -> Result<Vec<View>> {
    let mut cameras = HashMap::new();
    for (id, intrinsics) in model.read("cameras", binary::cameras, text::cameras)? {
        if cameras.insert(id, intrinsics).is_some_and(|earlier| earlier != intrinsics) {
            return Err(Error::file(model.file("cameras"), format!("two different cameras have the id {id}")));
        }
    }
    let mut shown: HashMap<u32, Vec<_>> = HashMap::new();
    for Point { position, track } in points {
        track.iter().for_each(|&image| shown.entry(image).or_default().push(*position));
    }
    let view = |Image { id, name, camera, pose }| match cameras.get(&camera) {
        Some(&intrinsics) => {
            let view = View::new(&name, pose.map(|pose| (intrinsics, pose)));
            Ok(View { points: shown.remove(&id).unwrap_or_default(), ..view })
        }
        None => Err(Error::file(model.file("cameras"), format!("it lacks camera {camera}, which took {name}"))),
    };
    images.into_iter().map(view).collect()
}
