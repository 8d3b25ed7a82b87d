//! Writing a file so that a failure loses nothing.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Has `write` fill a new file beside `path` and then renames it, so that `path` holds its old contents or the new
/// ones, whole.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    // Through a link, not over it.
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let existing = path.metadata().ok();
    let folder = path.parent().filter(|_| existing.as_ref().is_none_or(|existing| existing.is_file()));
    let folder = folder.ok_or_else(|| io::Error::other("it is not a regular file"))?;
    // Created like any other file, where a temporary one would be private.
    let create = |path: &Path| File::create_new(path);
    let temporary = tempfile::Builder::new().prefix(".hashfield").make_in(folder, create)?;

    let mut buffered = BufWriter::new(temporary.as_file());
    write(&mut buffered)?;
    let file = buffered.into_inner()?;
    if let Some(existing) = existing {
        file.set_permissions(existing.permissions())?;
    }
    file.sync_all()?;
    temporary.persist(&path).map(drop).map_err(|failure| failure.error)
}
