//! Ctrl-C and SIGTERM: each ends the process at once, unless there is training to save first.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Once};

/// The exit statuses by which shells know an interrupted and a terminated command.
const INTERRUPTED: u8 = 130;
#[cfg(unix)]
const TERMINATED: u8 = 143;

/// Whether there is nothing to save.
static IMMEDIATE: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
/// The status to end with, or 0.
static REQUEST: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// While this lives, SIGTERM and the first Ctrl-C only set [`is_requested`].
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        static HANDLERS: Once = Once::new();
        IMMEDIATE.store(false, SeqCst);
        HANDLERS.call_once(|| {
            if let Err(cause) = ctrlc::set_handler(handle_ctrl_c) {
                log::warn!("Ctrl-C will not save the model: {cause}");
            }
            #[cfg(unix)]
            if let Err(cause) = catch_termination() {
                log::warn!("SIGTERM will not save the model: {cause}");
            }
        });
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        IMMEDIATE.store(true, SeqCst);
    }
}

/// The exit status, if the command has been asked to stop.
pub fn status() -> Option<u8> {
    Some(REQUEST.load(SeqCst) as u8).filter(|&status| status != 0)
}

pub fn is_requested() -> bool {
    status().is_some()
}

fn handle_ctrl_c() {
    if IMMEDIATE.load(SeqCst) || REQUEST.swap(INTERRUPTED.into(), SeqCst) != 0 {
        std::process::exit(INTERRUPTED.into());
    }
    crate::console::status("stopping to save; Ctrl-C again quits without saving");
}

/// A second SIGTERM must not cut the save short, since `timeout` sends two. And `ctrlc` would catch SIGHUP with it,
/// which undoes `nohup`.
#[cfg(unix)]
fn catch_termination() -> std::io::Result<()> {
    use signal_hook::consts::SIGTERM;
    use signal_hook::flag;
    flag::register_conditional_default(SIGTERM, IMMEDIATE.clone())?;
    flag::register_usize(SIGTERM, REQUEST.clone(), TERMINATED.into()).map(drop)
}
