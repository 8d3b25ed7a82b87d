//! The built-in tasks, on NumPy arrays. `_native.pyi` has their types.

pub mod arrays;
pub mod camera;
pub mod device;
pub mod models;
pub mod peers;
pub mod scene;
pub mod signals;
pub mod trainer;

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use log::LevelFilter;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use serde::Serialize;

use crate::error::Result;

/// How long Ctrl-C may go unnoticed.
const PATIENCE: Duration = Duration::from_millis(50);

/// Does `work` on a thread of its own, so that Ctrl-C ends the wait for it. The work then runs to its end unheeded.
fn interruptible<T: Send + 'static>(
    py: Python,
    work: impl FnOnce() -> hashfield::Result<T> + Send + 'static,
) -> Result<T> {
    forward_warnings(py)?;
    let (sender, mut receiver) = mpsc::channel();
    let worker = std::thread::Builder::new().spawn(move || _ = sender.send(work())).map_err(PyErr::from)?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(PATIENCE)) {
            Ok(result) => return Ok(result?),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(worker.join().expect_err("it sent nothing"))
            }
        }
    }
}

/// Sends the library's warnings to `logging`. That is not done on import, since the command has a logger of its own.
fn forward_warnings(py: Python) -> PyResult<()> {
    static FORWARDED: PyOnceLock<()> = PyOnceLock::new();
    let install = || {
        let logger = pyo3_log::Logger::new(py, pyo3_log::Caching::Loggers)?.filter(LevelFilter::Off);
        let crates = ["hashfield", "hashfield_core", "hashfield_cuda", "hashfield_wgpu"];
        _ = crates
            .into_iter()
            .fold(logger, |logger, name| logger.filter_target(name.into(), LevelFilter::Warn))
            .install();
        Ok(())
    };
    FORWARDED.get_or_try_init(py, install).copied()
}

/// `value` as dicts and lists.
fn plain<'py>(py: Python<'py>, value: &impl Serialize) -> Result<Bound<'py, PyAny>> {
    Ok(pythonize::pythonize(py, value).map_err(PyErr::from)?)
}
