//! What readers ask of files, be they on a disk or in a [`VirtualFolder`](super::VirtualFolder).

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::mounted;

/// A file that is open for reading.
#[derive(Debug)]
pub struct Reader {
    source: Source,
    length: u64,
}

#[derive(Debug)]
enum Source {
    Disk(File),
    Memory(Cursor<Vec<u8>>),
}

impl Reader {
    /// Its bytes, when it was opened.
    pub fn length(&self) -> u64 {
        self.length
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.source {
            Source::Disk(file) => file.read(buffer),
            Source::Memory(bytes) => bytes.read(buffer),
        }
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match &mut self.source {
            Source::Disk(file) => file.seek(to),
            Source::Memory(bytes) => bytes.seek(to),
        }
    }
}

/// What is at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A regular file of so many bytes.
    File(u64),
    /// A folder.
    Folder,
    /// A pipe, a device or a socket.
    Other,
}

/// What is at `path`, through links.
pub fn kind(path: &Path) -> io::Result<Kind> {
    let Some(path) = mounted::normalized(path) else {
        return path.metadata().map(|about| match about {
            _ if about.is_file() => Kind::File(about.len()),
            _ if about.is_dir() => Kind::Folder,
            _ => Kind::Other,
        });
    };
    match mounted::file(&path) {
        Some(file) => Ok(Kind::File(file.length)),
        None if mounted::names(&path, 1).is_empty() => Err(io::Error::new(io::ErrorKind::NotFound, "no such file")),
        None => Ok(Kind::Folder),
    }
}

/// As [`Path::exists`].
pub fn exists(path: &Path) -> bool {
    kind(path).is_ok()
}

/// As [`Path::is_file`].
pub fn is_file(path: &Path) -> bool {
    matches!(kind(path), Ok(Kind::File(_)))
}

/// As [`Path::is_dir`].
pub fn is_dir(path: &Path) -> bool {
    matches!(kind(path), Ok(Kind::Folder))
}

/// As [`Path::canonicalize`].
pub fn canonical(path: &Path) -> io::Result<PathBuf> {
    mounted::normalized(path).map_or_else(|| path.canonicalize(), |path| kind(&path).map(|_| path))
}

/// As [`std::path::absolute`].
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    mounted::normalized(path).map_or_else(|| std::path::absolute(path), Ok)
}

/// The paths of what a folder holds, in any order.
pub fn entries(folder: &Path) -> io::Result<Vec<PathBuf>> {
    match mounted::normalized(folder) {
        None => std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect(),
        Some(own) if kind(&own)? != Kind::Folder => Err(io::ErrorKind::NotADirectory.into()),
        Some(own) => Ok(mounted::names(&own, usize::MAX).into_iter().map(|name| folder.join(name)).collect()),
    }
}

/// Opens a regular file of at most `limit` bytes, a whole number of GiB. A pipe or a device could block or never end.
pub fn open(path: &Path, limit: u64) -> io::Result<Reader> {
    let length = match kind(path)? {
        Kind::Folder => return Err(io::Error::other("this is a folder, not a regular file")),
        Kind::Other => return Err(io::Error::other("this is not a regular file")),
        Kind::File(length) if length > limit => {
            let cause = format!("it has {length} bytes, and a file of this kind may have at most {} GiB", limit >> 30);
            return Err(io::Error::other(cause));
        }
        Kind::File(length) => length,
    };
    Ok(match mounted::normalized(path).and_then(|path| mounted::file(&path)) {
        Some(file) => {
            let bytes = (file.read)()?;
            Reader { length: bytes.len() as u64, source: Source::Memory(Cursor::new(bytes)) }
        }
        None => Reader { length, source: Source::Disk(File::open(path)?) },
    })
}

/// Opens a file of any length, or a pipe.
pub(crate) fn stream(path: &Path) -> io::Result<Box<dyn Read>> {
    Ok(if mounted::normalized(path).is_some() { Box::new(open(path, u64::MAX)?) } else { Box::new(File::open(path)?) })
}

/// The contents of a file that [`open`] accepts.
pub fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (Reader { source, length }, mut bytes) = (open(path, limit)?, Vec::new());
    match source {
        Source::Memory(contents) => Ok(contents.into_inner()),
        Source::Disk(file) => {
            bytes.try_reserve_exact(usize::try_from(length).unwrap_or(usize::MAX))?;
            file.take(limit).read_to_end(&mut bytes).map(|_| bytes)
        }
    }
}
