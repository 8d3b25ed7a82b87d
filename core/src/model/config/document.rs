//! A config file together with its ancestors.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Place, Section, parse_json, read_json};
use crate::{Error, Result};

/// The longest chain of `parent` files.
const MAX_ANCESTORS: usize = 64;

/// The JSON of a config, laid over that of the file which its `parent` key names, and so on up.
#[derive(Clone, Debug)]
pub struct Document {
    value: Value,
    path: Option<PathBuf>,
}

impl Document {
    /// Reads a file and its ancestors. Each `parent` is relative to the file that names it.
    ///
    /// # Errors
    /// [`Error::File`] if one of them is missing or malformed, or they form a cycle.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let value = inherit(read_json(path)?, Some(path), &mut Vec::new()).map_err(|cause| Error::file(path, cause))?;
        Ok(Self { value, path: Some(path.to_owned()) })
    }

    /// Parses text. A `parent` is relative to the working directory.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_value(parse_json(text)?)
    }

    /// Takes JSON that is already parsed. A `parent` is relative to the working directory.
    pub fn from_value(value: Value) -> Result<Self> {
        Ok(Self { value: inherit(value, None, &mut Vec::new())?, path: None })
    }

    /// The merged JSON, without `parent`.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Reads the top-level object with `read`. Returns its result and the warnings, one for each ignored key.
    ///
    /// # Errors
    /// Those of `read`, as [`blame`](Self::blame) words them.
    pub fn extract<T>(&self, read: impl FnOnce(&mut Section) -> Result<T>) -> Result<(T, Vec<String>)> {
        let warnings = RefCell::default();
        let result = Place::root(&warnings).object(&self.value, read).map_err(|error| self.blame(error))?;
        Ok((result, warnings.take()))
    }

    /// Adds the file's name, if there is one, to an [`Error::Config`].
    pub fn blame(&self, error: Error) -> Error {
        blame(self.path.as_deref(), error)
    }

    pub(super) fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}

pub(super) fn blame(path: Option<&Path>, error: Error) -> Error {
    match (path, &error) {
        (Some(path), Error::Config { .. }) => Error::file(path, error),
        _ => error,
    }
}

/// Lays `value`, read from `path`, over its parent. `visited` holds its descendants.
fn inherit(mut value: Value, path: Option<&Path>, visited: &mut Vec<PathBuf>) -> Result<Value> {
    let parent = match value.as_object_mut().and_then(|map| map.remove("parent")) {
        None | Some(Value::Null) => return Ok(value),
        Some(Value::String(name)) => name.replace('\\', "/"),
        Some(other) => {
            return Err(Error::config("parent", format!("is {other}, but must be a file name")));
        }
    };
    let parent = path.and_then(Path::parent).unwrap_or(Path::new("")).join(parent);
    visited.extend(path.and_then(|path| crate::file::canonical(path).ok()));
    if crate::file::canonical(&parent).is_ok_and(|parent| visited.contains(&parent)) {
        return Err(Error::config("parent", format!("{} is its own ancestor, which makes a cycle", parent.display())));
    }
    if visited.len() > MAX_ANCESTORS {
        return Err(Error::config("parent", format!("a chain may hold at most {MAX_ANCESTORS} files")));
    }
    let base = read_json(&parent).map_err(|cause| Error::config("parent", cause))?;
    if !base.is_object() {
        return Err(Error::config("parent", format!("{} does not hold a JSON object", parent.display())));
    }
    let mut base = inherit(base, Some(&parent), visited)?;
    merge(&mut base, value);
    Ok(base)
}

/// A JSON merge patch (RFC 7396): objects merge key by key, and anything else replaces.
fn merge(base: &mut Value, patch: Value) {
    match (base, patch) {
        (Value::Object(base), Value::Object(patch)) => {
            for (key, value) in patch {
                if value.is_null() {
                    base.remove(&key);
                } else {
                    merge(base.entry(key).or_insert(Value::Null), value);
                }
            }
        }
        (base, patch) => *base = patch,
    }
}
