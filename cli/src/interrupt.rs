//! Ctrl-C: it ends the process at once, unless there is training to save first.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The exit status by which shells know an interrupted command.
pub const STATUS: u8 = 130;

static DEFERRED: AtomicBool = AtomicBool::new(false);
static REQUESTED: AtomicBool = AtomicBool::new(false);

/// While this lives, the first Ctrl-C only sets [`is_requested`].
pub struct Deferral(());

impl Deferral {
    pub fn begin() -> Self {
        static HANDLER: Once = Once::new();
        DEFERRED.store(true, SeqCst);
        HANDLER.call_once(|| {
            if let Err(cause) = ctrlc::set_handler(handle) {
                log::warn!("Ctrl-C will not save the model: {cause}");
            }
        });
        Self(())
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        DEFERRED.store(false, SeqCst);
    }
}

/// Whether the user has asked to stop.
pub fn is_requested() -> bool {
    REQUESTED.load(SeqCst)
}

fn handle() {
    if !DEFERRED.load(SeqCst) || REQUESTED.swap(true, SeqCst) {
        std::process::exit(STATUS.into());
    }
    crate::console::status("stopping to save; Ctrl-C again quits without saving");
}
