//! The library's errors as Python's exceptions.

use hashfield::Error;
use pyo3::PyErr;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyRuntimeError, PyValueError};

/// An exception on its way to Python. `?` makes one of either side's error.
pub struct Exception(PyErr);

pub type Result<T> = std::result::Result<T, Exception>;

impl From<Error> for Exception {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        Self(match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::File { .. } => PyOSError::new_err(message),
            Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
            // Bad configs are among these, as they are in tinycudann.
            _ => PyRuntimeError::new_err(message),
        })
    }
}

impl From<PyErr> for Exception {
    fn from(error: PyErr) -> Self {
        Self(error)
    }
}

impl From<Exception> for PyErr {
    fn from(Exception(error): Exception) -> Self {
        error
    }
}
