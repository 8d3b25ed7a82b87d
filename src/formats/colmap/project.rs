//! Where a project keeps its models and its photos. COLMAP has no rule for either.

use std::path::{Path, PathBuf};

use hashfield_core::{Error, Result, file};

use crate::Picture;
use crate::formats::locate::{Found, Locator, entries, file_name, folder_of, image_folders, is_image};

/// How far below a project a model may lie, as in `colmap/dense/0/sparse`.
const MAX_DEPTH: usize = 4;
/// The most folders of one depth that are searched, so that a wrong input such as a home folder is refused quickly.
const MAX_FOLDERS: usize = 256;

/// Words in the names of folders that hold only models.
const MODEL_WORDS: [&str; 7] = ["sparse", "colmap", "model", "text", "txt", "sfm", "outputs"];
/// Those of folders whose model is for other photos than the project's: undistorted ones, or the ones before that.
const WORKSPACE_WORDS: [&str; 2] = ["dense", "distorted"];
const PHOTO_WORDS: [&str; 8] = ["image", "img", "photo", "picture", "frame", "input", "rgb", "color"];
/// Those of folders whose files are named after the photos, but hold something else.
const DERIVED_WORDS: [&str; 9] =
    ["mask", "alpha", "matte", "silhouette", "segment", "label", "depth", "normal", "thumb"];

/// A folder that holds a model.
pub(in crate::formats) struct Model {
    pub(super) folder: PathBuf,
    pub(super) binary: bool,
    /// The project, if the names of the folders on the way there do not show it.
    project: Option<PathBuf>,
}

impl Model {
    /// The models in a folder, and in those below it that are named for models. The project's own come first.
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let mut models = Self::below(folder, |path| is_model_folder(path) || is_named(path, &WORKSPACE_WORDS));
        let inner = |model: &Self| model.folder.strip_prefix(folder).unwrap_or(&model.folder).to_owned();
        models.sort_by_key(|model| inner(model).ancestors().any(|path| is_named(path, &WORKSPACE_WORDS)));
        models
    }

    /// The models in folders of any name, if `project` has photos and those folders are no projects themselves.
    pub fn anywhere_in(project: &Path) -> Vec<Self> {
        let folders = subfolders(project).into_iter().take(MAX_FOLDERS).chain([project.to_owned()]);
        if image_folders(project).is_empty() && !folders.flat_map(|path| entries(&path)).any(|path| is_image(&path)) {
            return Vec::new();
        }
        let models = Self::below(project, |path| image_folders(path).is_empty()).into_iter();
        let whole =
            models.filter(|model| file::is_file(&model.file("cameras")) && file::is_file(&model.file("images")));
        whole.map(|model| Self { project: file::absolute(project).ok(), ..model }).collect()
    }

    /// The model that a file such as `cameras.bin` is part of.
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = file_name(path).to_lowercase();
        let (stem, extension) = name.rsplit_once('.')?;
        let is_part =
            ["cameras", "images", "points3d", "rigs", "frames"].contains(&stem) && ["bin", "txt"].contains(&extension);
        is_part.then(|| Self { folder: folder_of(path).to_owned(), binary: extension == "bin", project: None })
    }

    fn below(folder: &Path, is_searched: impl Fn(&Path) -> bool) -> Vec<Self> {
        let (mut models, mut level) = (Vec::new(), vec![folder.to_owned()]);
        for _ in 0..=MAX_DEPTH {
            models.extend(level.iter().filter_map(|folder| Self::at(folder, true).or_else(|| Self::at(folder, false))));
            let deeper = level.iter().flat_map(|folder| subfolders(folder));
            level = deeper.filter(|path| is_searched(path)).take(MAX_FOLDERS).collect();
        }
        models
    }

    fn at(folder: &Path, binary: bool) -> Option<Self> {
        let model = Self { folder: folder.to_owned(), binary, project: None };
        // One of the two is enough to say which is missing, but any folder may have an `images.txt`.
        (file::is_file(&model.file("cameras")) || is_model_folder(folder) && file::is_file(&model.file("images")))
            .then_some(model)
    }

    pub(super) fn file(&self, stem: &str) -> PathBuf {
        let name = format!("{stem}.{}", if self.binary { "bin" } else { "txt" });
        Locator::default().find(&self.folder, &name).unwrap_or_else(|| self.folder.join(name))
    }

    /// The model's folder and those above it, up to the project: the first that is not named for a model.
    pub(super) fn ancestry(&self) -> Vec<PathBuf> {
        let has_name = self.folder.file_name().is_some();
        let start = if has_name { file::absolute(&self.folder) } else { file::canonical(&self.folder) };
        let start = start.unwrap_or_else(|_| self.folder.clone());
        let is_inner = |folder: &Path| match &self.project {
            Some(project) => folder != project,
            // Higher up, a number is more likely one of several projects than one of several models.
            None => is_model_folder(folder) && (folder == start || !is_numbered(folder)),
        };
        let inner = start.ancestors().take(MAX_DEPTH).take_while(|folder| is_inner(folder)).count();
        start.ancestors().take(inner + 1).map(Path::to_owned).collect()
    }

    /// The folder that holds the photos with these names.
    pub(super) fn photo_folder(&self, names: &[&str]) -> Result<Option<PathBuf>> {
        let (ancestry, mut locator) = (self.ancestry(), Locator::default());
        let project = &ancestry[ancestry.len() - 1];
        let mut usual: Vec<_> = ancestry.iter().flat_map(|folder| image_folders(folder)).collect();
        usual.extend_from_slice(&ancestry);
        // Gaussian splatting's converter keeps the model of `input` in `distorted`, and undistorts both into the project.
        let is_converted = |project: &Path| file::is_dir(&project.join("distorted/sparse"));
        if project.ends_with("distorted") {
            usual.push(project.with_file_name("input"));
        }
        if let Some((folder, _)) = locator.images(&usual, names) {
            return Ok(Some(folder));
        }

        for folder in ancestry.iter().filter(|folder| !is_converted(folder)) {
            let others = subfolders(folder).into_iter().filter(|path| !is_named(path, &DERIVED_WORDS));
            let candidates: Vec<_> = others.filter_map(|other| locator.images(&[other], names)).collect();
            if !candidates.is_empty() {
                return likeliest(folder, candidates).map(Some);
            }
        }
        // A folder of any name that holds nothing but the model is part of the one above.
        let above = ancestry[0].parent().filter(|_| ancestry.len() == 1).map_or(Vec::new(), image_folders);
        Ok(locator.images(&above, names).map(|(folder, _)| folder))
    }
}

/// Of the folders in `project` with the files that each has under the photos' names, the one whose are the photos.
fn likeliest(project: &Path, mut candidates: Vec<Found>) -> Result<PathBuf> {
    if candidates.len() == 1 {
        return Ok(candidates.remove(0).0);
    }
    let rank = |(folder, files): Found| {
        let sample = files.iter().flatten().next().and_then(|path| Picture::open(path).ok());
        let pixels = sample.as_ref().map_or(&[][..], Picture::pixels);
        let has_color = pixels.iter().any(|[r, g, b, _]| r != g || g != b);
        ((has_color, is_named(&folder, &PHOTO_WORDS), files.iter().flatten().count(), pixels.len()), folder)
    };
    let mut ranked: Vec<_> = candidates.into_iter().map(rank).collect();
    ranked.sort_by_key(|(rank, _)| std::cmp::Reverse(*rank));
    if ranked[0].0 == ranked[1].0 {
        let [first, second] = [0, 1].map(|i| file_name(&ranked[i].1));
        let cause =
            format!("both {first} and {second} have files named as its photos; name the right folder (--images)");
        return Err(Error::file(project, cause));
    }
    Ok(ranked.remove(0).1)
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    entries(folder).into_iter().filter(|path| file::is_dir(path)).collect()
}

fn is_named(path: &Path, words: &[&str]) -> bool {
    let name = file_name(path).to_lowercase();
    words.iter().any(|word| name.contains(word))
}

fn is_numbered(path: &Path) -> bool {
    file_name(path).parse::<u32>().is_ok()
}

fn is_model_folder(path: &Path) -> bool {
    is_named(path, &MODEL_WORDS) || is_numbered(path)
}
