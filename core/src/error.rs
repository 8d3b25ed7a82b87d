//! The one error type.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Everything that can go wrong. The message is complete: it names the file, key or op, and the cause.
///
/// ```
/// use hashfield::{Error, FieldConfig};
///
/// let result = FieldConfig::parse(r#"{ "network": { "n_neurons": 0 } }"#);
/// assert!(matches!(result, Err(Error::Config { key, .. }) if key == "network.n_neurons"));
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is outside what the call accepts.
    #[error("{0}")]
    Invalid(String),
    /// A configuration holds an unknown type or an impossible value.
    #[error("{key}: {cause}")]
    #[non_exhaustive]
    Config {
        /// The path of the key, such as `encoding.nested[1].n_bins`.
        key: String,
        /// What is wrong with its value, and what is allowed.
        cause: String,
    },
    /// A file is missing, unreadable, unwritable or malformed.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
        /// The system's own error, if that is the cause.
        source: Option<Arc<io::Error>>,
    },
    /// A backend cannot run on this machine, or was left out of this build.
    #[error("the {backend} backend is unavailable: {cause}")]
    #[non_exhaustive]
    Unavailable {
        /// The backend's name.
        backend: &'static str,
        /// What is missing.
        cause: String,
    },
    /// The device has no room for an allocation.
    #[error("out of device memory: {} for {what}{}", size(*bytes), and_free(*free))]
    #[non_exhaustive]
    OutOfMemory {
        /// What the memory was for.
        what: String,
        /// The size that was asked for.
        bytes: u64,
        /// The size that was left, if it is known.
        free: Option<u64>,
    },
    /// The device, its driver or its compiler failed.
    #[error("the device failed in {op}: {cause}")]
    #[non_exhaustive]
    Device {
        /// The op or call that failed.
        op: String,
        /// The driver's account.
        cause: String,
    },
    /// Training cannot make progress: gradients stay non-finite, or no ray meets the scene.
    #[error("training failed: {0}")]
    Diverged(String),
}

fn size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{bytes} bytes"),
        _ => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
    }
}

fn and_free(free: Option<u64>) -> String {
    free.map_or(String::new(), |free| format!(", with {} free", size(free)))
}

impl Error {
    /// An [`Error::Invalid`].
    pub fn invalid(cause: impl ToString) -> Self {
        Self::Invalid(cause.to_string())
    }

    /// An [`Error::Config`].
    pub fn config(key: impl ToString, cause: impl ToString) -> Self {
        Self::Config { key: key.to_string(), cause: cause.to_string() }
    }

    /// An [`Error::File`]. The `cause` is a text or another error.
    pub fn file(path: impl AsRef<Path>, cause: impl Into<Box<dyn std::error::Error>>) -> Self {
        let cause = cause.into();
        Self::File {
            path: path.as_ref().to_owned(),
            cause: cause.to_string(),
            source: cause.downcast().ok().map(Arc::from),
        }
    }

    /// An [`Error::Unavailable`].
    pub fn unavailable(backend: &'static str, cause: impl ToString) -> Self {
        Self::Unavailable { backend, cause: cause.to_string() }
    }

    /// An [`Error::OutOfMemory`].
    pub fn out_of_memory(what: impl ToString, bytes: u64) -> Self {
        Self::OutOfMemory { what: what.to_string(), bytes, free: None }
    }

    /// An [`Error::Device`].
    pub fn device(op: impl ToString, cause: impl ToString) -> Self {
        Self::Device { op: op.to_string(), cause: cause.to_string() }
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn a_missing_file_keeps_the_systems_error() {
        let error = crate::checkpoint::Checkpoint::read("no such model").err().unwrap();
        assert!(error.source().is_some());
        assert!(matches!(error, Error::File { source: Some(it), .. } if it.kind() == io::ErrorKind::NotFound));
    }
}
