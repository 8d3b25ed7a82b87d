//! `--backend auto` on a machine with NVIDIA's driver and no NVRTC.
//!
//! CUDA then runs only the models whose kernels are shipped, so the library's own choice passes it over. The command
//! nearly always runs one of those. It tries CUDA first, and starts again on the library's choice if a kernel is missing.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashfield::{Backend, Device, Error, Result};

static MAY_RESTART: AtomicBool = AtomicBool::new(false);
static HAS_RESTARTED: AtomicBool = AtomicBool::new(false);

/// Opens the device of `--backend auto`.
pub fn open() -> Result<Device> {
    match (!HAS_RESTARTED.load(Relaxed)).then(|| Backend::Cuda.open()) {
        Some(Ok(device)) => {
            MAY_RESTART.store(true, Relaxed);
            Ok(device)
        }
        _ => Backend::Auto.open(),
    }
}

/// Notes that work has begun which is not worth doing twice.
pub fn commit() {
    MAY_RESTART.store(false, Relaxed);
}

/// Runs a command, and once more if it turns out to need NVRTC.
pub fn run<T>(mut command: impl FnMut() -> Result<T>) -> Result<T> {
    match command() {
        Err(Error::Unavailable { backend: "cuda", cause, .. }) if MAY_RESTART.swap(false, Relaxed) => {
            log::warn!("{cause}. Starting again without CUDA");
            HAS_RESTARTED.store(true, Relaxed);
            command()
        }
        result => result,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_kernel_before_training_restarts_a_command() {
        let runs = |is_automatic, has_trained, error: Error| {
            let mut count = 0;
            let result = run(|| -> Result<()> {
                count += 1;
                MAY_RESTART.store(is_automatic, Relaxed);
                if has_trained {
                    commit();
                }
                Err(error.clone())
            });
            assert!(result.is_err());
            count
        };
        let missing = || Error::unavailable("cuda", "no NVRTC");
        assert_eq!(runs(true, false, missing()), 2);
        assert_eq!(runs(false, false, missing()), 1);
        assert_eq!(runs(true, true, missing()), 1);
        assert_eq!(runs(true, false, Error::invalid("a bad option")), 1);
    }
}
