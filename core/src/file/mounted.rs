//! Files that are on no disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use crate::{Error, Result, lock, unique};

/// The files of every [`VirtualFolder`], by their whole paths.
static FILES: Mutex<BTreeMap<PathBuf, Entry>> = Mutex::new(BTreeMap::new());

/// How such a folder's name begins. Windows allows it in no name, and nobody has it at the root of another system.
const MARK: &str = "<virtual ";

#[derive(Clone)]
pub(super) struct Entry {
    pub length: u64,
    pub read: Arc<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>,
}

/// A folder of files that come from memory, an archive or a browser. Every `open` and `load` reads the paths below its
/// [own](Self::path) as it does those of a disk, until it is dropped. A scene reads its photos when it needs them, so keep
/// the folder for as long as the scene.
///
/// ```
/// use hashfield::file::VirtualFolder;
///
/// let mut folder = VirtualFolder::new();
/// let path = folder.insert("scans/corner.obj", b"v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3".to_vec())?;
/// assert_eq!(hashfield::file::entries(&folder.path().join("scans"))?, [path.clone()]);
/// assert!(hashfield::file::read(&path, 1 << 30)?.ends_with(b"f 1 2 3"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct VirtualFolder(PathBuf);

impl VirtualFolder {
    /// An empty folder.
    pub fn new() -> Self {
        Self(format!("/{MARK}{}>", unique()).into())
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Adds a file, or replaces it, and gives its path. Its `name` may have folders in it.
    ///
    /// # Errors
    /// If the name leads out of the folder.
    pub fn insert(&mut self, name: impl AsRef<Path>, contents: Vec<u8>) -> Result<PathBuf> {
        self.insert_with(name, contents.len() as u64, move || Ok(contents.clone()))
    }

    /// As [`insert`](Self::insert), for a file of this `length` that `read` fetches each time that it is opened.
    ///
    /// # Errors
    /// If the name leads out of the folder.
    pub fn insert_with(
        &mut self,
        name: impl AsRef<Path>,
        length: u64,
        read: impl Fn() -> io::Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Result<PathBuf> {
        let path = normalized(&self.0.join(&name)).filter(|path| path.starts_with(&self.0) && *path != self.0);
        let path = path.ok_or_else(|| Error::file(name, "the name is not that of a file within the folder"))?;
        lock(&FILES).insert(path.clone(), Entry { length, read: Arc::new(read) });
        Ok(path)
    }
}

impl Default for VirtualFolder {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for VirtualFolder {
    fn drop(&mut self) {
        // What reads a file may own another folder, so it is dropped once the lock is.
        let _own: Vec<_> = lock(&FILES).extract_if(.., |path, _| path.starts_with(&self.0)).collect();
    }
}

impl fmt::Debug for VirtualFolder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VirtualFolder").field(&self.0).finish()
    }
}

/// If `path` begins in a virtual folder, the same without `.` and `..`.
pub(super) fn normalized(path: &Path) -> Option<PathBuf> {
    let mut parts = path.components();
    let is_virtual = parts.next() == Some(Component::RootDir)
        && parts.next().is_some_and(|name| name.as_os_str().as_encoded_bytes().starts_with(MARK.as_bytes()));
    let follow = |mut path: PathBuf, part| {
        match part {
            Component::ParentDir => _ = path.pop(),
            part => path.push(part),
        }
        path
    };
    is_virtual.then(|| path.components().fold(PathBuf::new(), follow))
}

/// The file at a [`normalized`] path.
pub(super) fn file(path: &Path) -> Option<Entry> {
    lock(&FILES).get(path).cloned()
}

/// The names in the folder at a [`normalized`] path, of up to so many of the `files` below it. There is no empty folder.
pub(super) fn names(folder: &Path, files: usize) -> BTreeSet<PathBuf> {
    let all = lock(&FILES);
    let after = all.range::<Path, _>((Bound::Excluded(folder), Bound::Unbounded));
    let below = after.map_while(|(path, _)| path.strip_prefix(folder).ok()).take(files);
    below.filter_map(|rest| rest.iter().next().map(PathBuf::from)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::file;

    #[test]
    fn it_reads_as_a_folder_on_a_disk_does_until_it_is_dropped() {
        let (mut folder, disk) = (VirtualFolder::new(), tempfile::tempdir().unwrap());
        for name in ["a/b/c.txt", "a/b.txt", "a-b/d", "e"] {
            folder.insert(name, name.into()).unwrap();
            std::fs::create_dir_all(disk.path().join(name).parent().unwrap()).unwrap();
            std::fs::write(disk.path().join(name), name).unwrap();
        }
        for name in ["", "a", "a/b", "a/b/../b.txt", "./a/b/c.txt", "a-b/../e", "a/c", "f"] {
            let [own, real] = [folder.path(), disk.path()].map(|root| {
                let path = root.join(name);
                let within = |entry: PathBuf| entry.strip_prefix(root).unwrap().to_owned();
                let entries = file::entries(&path).ok().map(|all| all.into_iter().map(within).collect::<BTreeSet<_>>());
                (file::is_file(&path), file::is_dir(&path), file::read(&path, 1 << 30).ok(), entries)
            });
            assert_eq!(own, real, "{name}");
        }
        let path = folder.path().join("e");
        drop(folder);
        assert_eq!(file::read(&path, 1 << 30).unwrap_err().kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn no_name_leads_out_of_it_and_a_limit_is_kept_without_reading() {
        let mut folder = VirtualFolder::new();
        for name in ["../a", "/a", "a/../..", ".", ""] {
            assert!(folder.insert(name, Vec::new()).is_err(), "{name}");
        }
        let path = folder.insert_with("large", 2 << 30, || panic!("it is read")).unwrap();
        assert!(file::read(&path, 1 << 30).unwrap_err().to_string().contains("at most 1 GiB"));
    }
}
