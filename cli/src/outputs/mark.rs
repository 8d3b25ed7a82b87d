//! How a later command knows that hashfield wrote a file, whatever its format, and that nobody has changed it since.
//!
//! The mark is an extended attribute. A file system that has none gets a hidden folder beside the file instead.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

const FOLDER: &str = ".made-by-hashfield";

/// What a file held when it was written.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    bytes: u64,
    crc32: u32,
    /// Whether it has been an input of training since.
    pub is_trained_on: bool,
}

impl Mark {
    /// For what the file holds now.
    pub fn of(path: &Path) -> io::Result<Self> {
        let (mut file, mut hasher, mut bytes) = (BufReader::new(File::open(path)?), crc32fast::Hasher::new(), 0);
        while let block @ [_, ..] = file.fill_buf()? {
            let length = block.len();
            hasher.update(block);
            file.consume(length);
            bytes += length as u64;
        }
        Ok(Self { bytes, crc32: hasher.finalize(), is_trained_on: false })
    }

    /// The file's mark, if it has one and still holds what that says.
    pub fn verified(path: &Path) -> io::Result<Option<Self>> {
        let Some(mark) = Self::read(path) else { return Ok(None) };
        Ok((Self { is_trained_on: false, ..mark } == Self::of(path)?).then_some(mark))
    }

    /// Marks the file at `staged`, which is about to be renamed to `path`.
    pub fn attach(self, staged: &Path, path: &Path) -> io::Result<()> {
        attribute::set(staged, &serde_json::to_vec(&self)?).or_else(|_| self.put_beside(path))
    }

    /// Notes that a file is trained on, if it has a mark that can be written.
    pub fn note_training(path: &Path) {
        if let Some(mark) = Self::read(path).filter(|mark| !mark.is_trained_on) {
            // What cannot be marked cannot be replaced either.
            _ = Self { is_trained_on: true, ..mark }.attach(path, path);
        }
    }

    fn read(path: &Path) -> Option<Self> {
        serde_json::from_slice(&attribute::get(path).or_else(|| fs::read(beside(path)).ok())?).ok()
    }

    fn put_beside(self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path.with_file_name(FOLDER))?;
        hashfield::file::replace(&beside(path), |file| Ok(serde_json::to_writer(file, &self)?))
    }
}

#[cfg(unix)]
mod attribute {
    use super::*;

    const NAME: &str = "user.hashfield";

    pub fn set(path: &Path, value: &[u8]) -> io::Result<()> {
        xattr::set(path, NAME, value)
    }

    pub fn get(path: &Path) -> Option<Vec<u8>> {
        xattr::get(path, NAME).ok().flatten()
    }
}

#[cfg(not(unix))]
mod attribute {
    use super::*;

    pub fn set(_: &Path, _: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn get(_: &Path) -> Option<Vec<u8>> {
        None
    }
}

/// With an extension that no reader takes for a picture's.
fn beside(path: &Path) -> PathBuf {
    path.with_file_name(FOLDER).join(path.file_name().unwrap_or_default()).with_added_extension("mark")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_beside_a_file_holds_until_the_file_changes() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("view.png");
        fs::write(&path, "ours")?;
        assert_eq!(Mark::verified(&path)?, None);
        Mark::of(&path)?.put_beside(&path)?;
        assert_eq!(Mark::verified(&path)?, Some(Mark::of(&path)?));
        fs::write(&path, "mine")?;
        assert_eq!(Mark::verified(&path)?, None);
        Ok(())
    }
}
