//! What a path holds, and whether it can be written.

use std::fs::{self, File};
use std::path::Path;

use hashfield::{Error, Result};

/// The extensions of what users bring. A model never replaces such a file.
const INPUT_EXTENSIONS: [&str; 15] =
    ["json", "png", "jpg", "jpeg", "exr", "vol", "npy", "raw", "txt", "ingp", "msgpack", "obj", "ply", "stl", "glb"];

/// In lower case; empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

/// Fails now if saving a model to `path` would fail later, or would destroy an input.
pub fn check_model_path(path: &Path) -> Result<()> {
    let refuse = |cause: &str| Err(Error::file(path, format!("cannot write the model: {cause}")));
    if path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator) {
        return refuse("this is a folder; name a file, such as model.safetensors");
    }
    match path.metadata() {
        Ok(existing) if !existing.is_file() => return refuse("this is not a regular file"),
        Ok(_) if INPUT_EXTENSIONS.contains(&extension(path).as_str()) => {
            return refuse("it would replace a file that is not a model");
        }
        Err(cause) if cause.kind() != std::io::ErrorKind::NotFound => {
            return refuse(&cause.to_string());
        }
        _ => {}
    }
    // Saving follows a link, and renames a file that it has made in the same folder.
    let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    if !folder.is_dir() {
        return refuse(&format!("there is no folder {}", folder.display()));
    }
    probe(folder).or_else(|cause| refuse(&cause.to_string()))
}

/// Makes the folder if it is missing, and fails unless files can be made in it.
pub fn prepare_folder(folder: &Path) -> Result<()> {
    if folder.exists() && !folder.is_dir() {
        return Err(Error::file(folder, "this is a file, and a folder is needed"));
    }
    let usable = fs::create_dir_all(folder).and_then(|()| probe(folder));
    usable.map_err(|cause| Error::file(folder, format!("cannot write to this folder: {cause}")))
}

fn probe(folder: &Path) -> std::io::Result<()> {
    let path = folder.join(format!(".hashfield-probe-{}", std::process::id()));
    File::create(&path).map(drop).and_then(|()| fs::remove_file(&path))
}
