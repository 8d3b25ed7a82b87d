//! The visitor's files as a folder that the library can open. They stay with the browser until they are read.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use hashfield::file::{self, VirtualFolder};
use hashfield::{Error, Result};
use js_sys::Uint8Array;
use wasm_bindgen::JsValue;
use web_sys::{Blob, FileReaderSync};
use zip::ZipArchive;

/// Each call to the browser takes about as long as reading this much.
const BUFFER_BYTES: usize = 1 << 18;

/// A folder of the `files`, or of what is in them if they are one zip archive; and the one file, or else the innermost
/// folder that has them all.
pub fn mount(mut files: Vec<(String, Blob)>) -> Result<(VirtualFolder, PathBuf)> {
    let mut folder = VirtualFolder::new();
    files.retain(|(name, _)| !is_clutter(name.as_ref()));
    match &files[..] {
        [(name, blob)] if extension(name.as_ref()) == "zip" => {
            unzip(&mut folder, name, blob.clone()).map_err(|cause| Error::file(name, cause))?;
        }
        _ => {
            for (name, blob) in files {
                folder.insert_with(name, blob.size() as u64, move || read(&blob))?;
            }
        }
    }
    let mut path = folder.path().to_owned();
    if !file::is_dir(&path) {
        return Err(Error::file("what was chosen", "it holds no files"));
    }
    while let Ok([only]) = file::entries(&path).as_deref() {
        path.clone_from(only);
    }
    Ok((folder, path))
}

/// A `message` with its paths as the visitor knows them.
pub fn as_dropped(message: &str) -> String {
    let mut parts = message.split("/<virtual ");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.filter_map(|part| part.split_once('>')).fold(first, |text, (_, rest)| match rest.strip_prefix('/') {
        Some(rest) => text + rest,
        None => text + "." + rest,
    })
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// What file managers leave in folders and archives.
fn is_clutter(path: &Path) -> bool {
    let is_clutter = |name: &str| name.starts_with("._") || ["__MACOSX", ".DS_Store", "Thumbs.db"].contains(&name);
    path.iter().any(|name| is_clutter(&name.to_string_lossy()))
}

fn unzip(folder: &mut VirtualFolder, name: &str, blob: Blob) -> Result<(), Box<dyn std::error::Error>> {
    let archive = ZipArchive::new(BufReader::with_capacity(BUFFER_BYTES, BlobReader { blob, position: 0 }))?;
    let mut entries = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_data(index)?;
        let path = entry.enclosed_name().filter(|path| !entry.is_dir() && !is_clutter(path));
        entries.extend(path.map(|path| (index, path, entry.size())));
    }
    let archive = Arc::new(Mutex::new(archive));
    for (index, path, length) in entries {
        let archive = archive.clone();
        folder.insert_with(Path::new(name).join(path), length, move || {
            let (mut archive, mut bytes) = (archive.lock().unwrap_or_else(PoisonError::into_inner), Vec::new());
            // Only a read past its end checks its checksum.
            archive.by_index(index)?.take(length.saturating_add(1)).read_to_end(&mut bytes).map(|_| bytes)
        })?;
    }
    Ok(())
}

fn read(blob: &Blob) -> io::Result<Vec<u8>> {
    let buffer = FileReaderSync::new().and_then(|reader| reader.read_as_array_buffer(blob));
    Ok(Uint8Array::new(&buffer.map_err(unreadable)?.into()).to_vec())
}

fn unreadable(_: JsValue) -> io::Error {
    io::Error::other("the browser cannot read it: it has been moved or changed, or is too large")
}

struct BlobReader {
    blob: Blob,
    position: u64,
}

impl Read for BlobReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.position as f64;
        let bytes = read(&self.blob.slice_with_f64_and_f64(start, start + buffer.len() as f64).map_err(unreadable)?)?;
        self.position += bytes.len() as u64;
        bytes.as_slice().read(buffer)
    }
}

impl Seek for BlobReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => (self.blob.size() as u64).checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
