//! The blocking form of a call that never blocks.
//!
//! Whatever needs an answer from a device is written once, as an `async fn`. [`block_on`] polls it with a waker that reads
//! recognise, and they then wait in the driver instead of yielding. So it needs no executor, and never spins.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};

use crate::{Error, Result};

struct Blocking;

impl Wake for Blocking {
    fn wake(self: Arc<Self>) {}
}

static BLOCKING: LazyLock<Waker> = LazyLock::new(|| Arc::new(Blocking).into());

/// Runs a `call` that awaits only hashfield's own futures, and waits for the device wherever it would yield.
///
/// # Errors
/// That of the call; and in a browser, where nothing can wait, [`Error::Invalid`] if it would have to.
pub fn block_on<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    match pin!(call).poll(&mut Context::from_waker(&BLOCKING)) {
        Poll::Ready(result) => result,
        Poll::Pending => Err(cannot_block()),
    }
}

/// The error of a call that would wait in a browser.
pub fn cannot_block() -> Error {
    Error::invalid(
        "nothing can wait for the device in a browser: await the read-back, or the call's form with `_async`",
    )
}

/// Whether it is [`block_on`] that polls.
pub(super) fn is_allowed(context: &Context<'_>) -> bool {
    context.waker().will_wake(&BLOCKING)
}
