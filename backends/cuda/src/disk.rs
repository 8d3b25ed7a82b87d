//! Compiled modules, kept between processes. Whatever goes wrong here is a miss, never an error.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs, io};

/// The most modules kept: some tens of megabytes.
const CAPACITY: usize = 256;

pub type Digest = [u64; 2];

/// 128 bits, so that two sources never meet by chance. Another Rust release may give other digests, and so misses.
pub fn digest(value: &(impl Hash + ?Sized)) -> Digest {
    [0u8, 1].map(|salt| {
        let mut hasher = DefaultHasher::new();
        (salt, value).hash(&mut hasher);
        hasher.finish()
    })
}

/// A folder of files, each a digest of its key and contents, and then the contents.
pub struct DiskCache(PathBuf);

impl DiskCache {
    /// The folder that `HASHFIELD_CACHE` names, or else one in the user's cache folder. None if it is set and empty.
    pub fn of_user() -> Option<Self> {
        let folder = |variable| env::var_os(variable).map(PathBuf::from);
        let usual =
            || folder("XDG_CACHE_HOME").or(folder("LOCALAPPDATA")).or(folder("HOME").map(|home| home.join(".cache")));
        let root = folder("HASHFIELD_CACHE").or_else(|| Some(usual()?.join("hashfield")))?;
        (!root.as_os_str().is_empty()).then(|| Self(root.join("cuda")))
    }

    pub fn get(&self, key: Digest) -> Option<Vec<u8>> {
        let bytes = fs::read(self.path(key)).ok()?;
        let (seal, image) = bytes.split_at_checked(size_of::<Digest>())?;
        (seal == bytemuck::bytes_of(&digest(&(key, image)))).then(|| image.to_vec())
    }

    pub fn put(&self, key: Digest, image: &[u8]) {
        if let Err(error) = self.write(key, image).and_then(|()| self.prune()) {
            log::debug!("could not keep a kernel in {}: {error}", self.0.display());
        }
    }

    fn write(&self, key: Digest, image: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(bytemuck::bytes_of(&digest(&(key, image))))?;
        file.write_all(image)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    fn prune(&self) -> io::Result<()> {
        let ours =
            fs::read_dir(&self.0)?.flatten().filter(|file| file.path().extension().is_some_and(|end| end == "module"));
        let mut files: Vec<_> =
            ours.filter_map(|file| Some((file.metadata().ok()?.modified().ok()?, file.path()))).collect();
        files.sort();
        files.iter().rev().skip(CAPACITY).try_for_each(|(_, path)| fs::remove_file(path))
    }

    fn path(&self, [high, low]: Digest) -> PathBuf {
        self.0.join(format!("{high:016x}{low:016x}.module"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_misplaced_file_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache(folder.path().join("cuda"));
        let (key, other) = (digest("a source"), digest("another"));
        cache.put(key, b"machine code");
        assert_eq!(cache.get(key).unwrap(), b"machine code");

        let whole = fs::read(cache.path(key)).unwrap();
        fs::write(cache.path(other), &whole).unwrap();
        assert_eq!(cache.get(other), None);
        for length in 0..whole.len() {
            fs::write(cache.path(key), &whole[..length]).unwrap();
            assert_eq!(cache.get(key), None, "cut to {length} bytes");
        }
    }

    #[test]
    fn an_unwritable_folder_is_a_miss() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let cache = DiskCache(file.path().join("cuda"));
        cache.put([1, 2], b"machine code");
        assert_eq!(cache.get([1, 2]), None);
    }

    #[test]
    fn stays_bounded() {
        let folder = tempfile::tempdir().unwrap();
        let cache = DiskCache(folder.path().into());
        (0..CAPACITY as u64 + 3).for_each(|key| cache.put([key, 0], b"machine code"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), CAPACITY);
    }
}
