//! Finds the files that a pose file names, on a machine other than the one that wrote it.

use crate::data::scene::natural_order;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use unicode_normalization::UnicodeNormalization;

use crate::Picture;
use crate::file;

/// The most leading folders of a listed path that are tried as belonging to another machine.
const MAX_DEPTH: usize = 32;

/// A folder, and the file below it for each of some names.
pub(super) type Found = (PathBuf, Vec<Option<PathBuf>>);

/// Looks up paths whatever their slashes, letter case and Unicode form. Lists each folder at most once.
#[derive(Default)]
pub(super) struct Locator {
    /// For each folder, its entries by their folded names.
    folders: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
}

impl Locator {
    /// The file or folder at `name` below `root`.
    pub fn find(&mut self, root: &Path, name: &str) -> Option<PathBuf> {
        let name = name.replace('\\', "/");
        let exact = root.join(&name);
        if file::exists(&exact) {
            return Some(exact);
        }
        let root = if name.starts_with('/') { Path::new("/") } else { root };
        parts(&name).try_fold(root.to_owned(), |folder, part| self.child(&folder, part))
    }

    /// The entry of a folder with this name, without a look at the disk once the folder is listed.
    pub fn entry(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        let by_name = self.folders.entry(folder.to_owned()).or_insert_with(|| {
            let mut by_name = HashMap::<_, Vec<_>>::new();
            entries(folder).into_iter().for_each(|path| by_name.entry(fold(&file_name(&path))).or_default().push(path));
            by_name
        });
        // Between two names that differ only in case, either would be a guess.
        match &by_name.get(&fold(name))?[..] {
            [only] => Some(only.clone()),
            _ => None,
        }
    }

    /// The images with these names. An extension may be missing, or have changed in a conversion.
    pub fn images(&mut self, roots: &[PathBuf], names: &[&str]) -> Option<Found> {
        self.search(roots, names.iter().map(|name| name.replace('\\', "/")).collect(), Self::images_in)
    }

    /// The masks that are named after the images with these names: `a.jpg.png` as COLMAP has it, `a.png` or `a_mask.png`.
    pub fn masks(&mut self, roots: &[PathBuf], names: &[&str]) -> Option<Found> {
        // A name that leads out of the folder would lead to the photo.
        let inside = |name: &&str| parts(name).filter(|part| *part != "..").collect::<Vec<_>>().join("/");
        self.search(roots, names.iter().map(inside).collect(), |locator, root, names| {
            let mut mask = |name: &String| {
                let stem = without_extension(name).unwrap_or(name);
                let stems = [name.clone(), stem.to_owned(), format!("{stem}_mask")];
                let spellings = stems.iter().flat_map(|stem| Picture::READS.iter().map(move |e| format!("{stem}.{e}")));
                spellings.into_iter().find_map(|name| locator.file(root, &name))
            };
            names.iter().map(&mut mask).collect()
        })
    }

    /// The files that `find` gives for these names below the first of `roots` where it finds any.
    ///
    /// Failing that, leading folders are dropped from the names, as they may be another machine's. One choice
    /// holds for all names and must keep them apart, so an image is never replaced by its namesake from elsewhere.
    fn search(
        &mut self,
        roots: &[PathBuf],
        names: Vec<String>,
        find: impl Fn(&mut Self, &Path, &[String]) -> Vec<Option<PathBuf>>,
    ) -> Option<Found> {
        let depth = names.iter().map(|name| parts(name).count()).max()?;
        (0..depth.min(MAX_DEPTH)).find_map(|dropped| {
            let shorten = |name: &String| match dropped {
                0 => name.clone(),
                _ => parts(name).skip(dropped).collect::<Vec<_>>().join("/"),
            };
            let shortened: Vec<_> = names.iter().map(shorten).collect();
            let distinct = |names: &[String]| names.iter().collect::<HashSet<_>>().len();
            if distinct(&shortened) < distinct(&names) {
                return None;
            }
            roots.iter().find_map(|root| {
                let found = find(self, root, &shortened);
                found.iter().any(Option::is_some).then(|| (root.clone(), found))
            })
        })
    }

    fn images_in(&mut self, root: &Path, names: &[String]) -> Vec<Option<PathBuf>> {
        let exact: Vec<_> = names.iter().map(|name| self.file(root, name)).collect();
        let mut found = exact.clone();
        // `a.jpg.png` is the mask of `a.jpg`, so only a name without an image's extension gets one added.
        let stems: [fn(&str) -> Option<&str>; 2] =
            [|name| (!is_image(name.as_ref())).then_some(name), without_extension];
        for (stem, extension) in stems.into_iter().flat_map(|stem| Picture::READS.iter().map(move |e| (stem, e))) {
            if !found.contains(&None) {
                break;
            }
            let respelt = |name: &String| self.file(root, &format!("{}.{extension}", stem(name)?));
            let others: Vec<_> = names.iter().map(respelt).collect();
            // If the photos that exist have such a file too, it is their mask or their depth, and no conversion.
            if !exact.iter().zip(&others).any(|pair| matches!(pair, (Some(photo), Some(other)) if photo != other)) {
                found = found.into_iter().zip(others).map(|(found, other)| found.or(other)).collect();
            }
        }
        found
    }

    fn file(&mut self, root: &Path, name: &str) -> Option<PathBuf> {
        self.find(root, name).filter(|path| file::is_file(path))
    }

    fn child(&mut self, folder: &Path, name: &str) -> Option<PathBuf> {
        Some(folder.join(name)).filter(|exact| file::exists(exact)).or_else(|| self.entry(folder, name))
    }
}

/// A name without what looks like its extension, if it has one. The end of `frame.001` does not.
fn without_extension(name: &str) -> Option<&str> {
    let is_extension = |text: &str| (3..=4).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_alphabetic());
    name.rsplit_once('.').filter(|(_, last)| is_extension(last)).map(|(stem, _)| stem)
}

fn parts(name: &str) -> impl Iterator<Item = &str> {
    name.split('/').filter(|part| !matches!(*part, "" | "."))
}

/// macOS stores accents apart from their letters, and neither it nor Windows tells upper case from lower.
fn fold(name: &str) -> String {
    name.trim().nfd().flat_map(char::to_lowercase).collect()
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub(super) fn file_stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// The folder that holds a file; `.` for a bare name.
pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// What a folder holds, in natural order and without hidden files. Empty if it cannot be read.
pub(super) fn entries(folder: &Path) -> Vec<PathBuf> {
    let all = file::entries(folder).into_iter().flatten();
    let mut named: Vec<_> =
        all.map(|path| (file_name(&path), path)).filter(|(name, _)| !name.starts_with('.')).collect();
    named.sort_by(|a, b| natural_order(&a.0, &b.0));
    named.into_iter().map(|(_, path)| path).collect()
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found.eq_ignore_ascii_case(known)))
}

pub(super) fn is_image(path: &Path) -> bool {
    has_extension(path, Picture::READS)
}

/// The folders in `project` that hold its photos by convention.
pub(super) fn image_folders(project: &Path) -> Vec<PathBuf> {
    numbered_folders(project, "images")
}

/// The folder `word` in `project`, and then those with shrunk copies of its files: `word_2`, `word_4` and so on.
pub(super) fn numbered_folders(project: &Path, word: &str) -> Vec<PathBuf> {
    let is_conventional = |name: &str| {
        let rest = name.strip_prefix(word);
        rest.is_some_and(|rest| rest.is_empty() || rest.strip_prefix('_').is_some_and(|k| k.parse::<u32>().is_ok()))
    };
    let mut folders = entries(project);
    folders.retain(|path| is_conventional(&file_name(path).to_lowercase()) && file::is_dir(path));
    folders
}
