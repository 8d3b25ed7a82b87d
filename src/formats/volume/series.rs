//! A folder of volumes as a series.

use std::path::{Path, PathBuf};

use crate::data::scene::natural_order;
use crate::{Error, Result, Series, Volume, file};

impl Series {
    /// Reads the [files](Self::files_of) of a folder.
    ///
    /// # Errors
    /// As [`Volume::open`] and [`new`](Self::new).
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let volumes: Vec<_> = Self::files_of(&folder)?.iter().map(Volume::open).collect::<Result<_>>()?;
        Self::new(&volumes).map_err(|cause| Error::file(folder.as_ref(), cause))
    }

    /// The volumes in a folder that have the first one's extension, in the order of their names, with 2 before 10. LLFF's poses
    /// and hidden files are none.
    ///
    /// # Errors
    /// If the folder cannot be listed.
    pub fn files_of(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let mut files = file::entries(folder.as_ref()).map_err(|cause| Error::file(folder.as_ref(), cause))?;
        files.retain(|path| {
            !name(path).starts_with('.') && !name(path).starts_with("poses") && Volume::recognises(path)
        });
        files.sort_by(|a, b| natural_order(&name(a), &name(b)));
        let extension = files.first().and_then(|first| first.extension()).map(ToOwned::to_owned);
        files.retain(|path| path.extension() == extension.as_deref());
        Ok(files)
    }

    /// Whether a folder holds several volumes, and neither photos nor folders, as a capture with some arrays does.
    pub fn recognises(folder: impl AsRef<Path>) -> bool {
        let (volumes, entries) =
            (Self::files_of(&folder).map_or(0, |files| files.len()), file::entries(folder.as_ref()));
        let is_capture = |entry: &PathBuf| {
            file::is_dir(entry)
                || crate::Picture::READS.iter().any(|it| {
                    !it.starts_with("tif") && entry.extension().is_some_and(|own| own.eq_ignore_ascii_case(it))
                })
        };
        volumes > 1 && entries.is_ok_and(|entries| !entries.iter().any(is_capture))
    }
}
