//! Reading a file within a limit, from a disk or from memory, and writing one so that a failure loses nothing.

mod mounted;
mod read;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub use self::mounted::VirtualFolder;
pub(crate) use self::read::stream;
pub use self::read::{Kind, Reader, absolute, canonical, entries, exists, is_dir, is_file, kind, open, read};

/// How the name of a file that is still being written begins.
const STAGED: &str = ".hashfield";

/// The absolute path of the file that writing to `path` makes or changes: through links, even to a file that is yet to be.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (path.canonicalize(), path.parent(), path.file_name()) {
        // A cycle of links is another error, so this ends.
        (Err(cause), Some(folder), Some(name)) if cause.kind() == io::ErrorKind::NotFound => match path.read_link() {
            Ok(target) => resolve(&folder.join(target)),
            Err(_) => Ok(resolve(folder)?.join(name)),
        },
        (resolved, ..) => Ok(resolved.unwrap_or(path)),
    }
}

/// Fails unless the file at `path` is a regular one that may be written. Renaming over it would ask only its folder.
pub fn check_writable(path: &Path) -> io::Result<()> {
    match path.metadata()? {
        about if !about.is_file() => Err(io::Error::other("it is not a regular file")),
        // Opening alone would not stop the superuser.
        about if about.permissions().readonly() => Err(io::Error::other("it is read-only")),
        _ => File::options().write(true).open(path).map(drop),
    }
}

/// Has `write` fill a new file beside `path` and then renames it, so that `path` holds its old contents or the new
/// ones, whole. A read-only file is refused.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let path = resolve(path)?;
    let existing = path.metadata().ok();
    if is_staged(&path) && existing.as_ref().is_some_and(|existing| existing.len() == 0) {
        return fill(&File::create(&path)?, write);
    }
    existing.iter().try_for_each(|_| check_writable(&path))?;
    let staged = stage(&path, "")?;
    fill(staged.as_file(), write)?;
    existing.iter().try_for_each(|existing| staged.as_file().set_permissions(existing.permissions()))?;
    Ok(staged.persist(&path).map(drop)?)
}

/// A new, empty file beside `path`, for a caller that will rename it itself. Its name ends in `suffix`. [`replace`], and so
/// every `save`, fills it in place.
pub fn stage(path: &Path, suffix: &str) -> io::Result<NamedTempFile> {
    // Created like any other file, where a temporary one would be private.
    let create = |path: &Path| File::create_new(path);
    tempfile::Builder::new().prefix(STAGED).suffix(suffix).make_in(path.parent().unwrap_or(path), create)
}

fn is_staged(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(STAGED.as_bytes()))
}

fn fill(file: &File, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut buffered = BufWriter::new(file);
    write(&mut buffered)?;
    buffered.into_inner()?.sync_all()
}
