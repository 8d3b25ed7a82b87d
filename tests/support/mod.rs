//! What the test binaries share: devices, trials that skip honestly, seeded data and comparisons.
//!
//! A binary sets `harness = false`, includes this module with `#[path]`, fills a [`Suite`] and runs it. It needs no
//! cargo at run time.
//!
//! - `HASHFIELD_REQUIRE` lists what must not be skipped: any of `data,wgpu,hardware,native,matrix,nvrtc,cuda`.
//! - `HASHFIELD_TEST_DATA` names the folder of real test data.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

mod compare;
mod require;
mod rng;
mod suite;
mod target;

pub use compare::{close, close_by, equal, identical};
pub use require::{Need, Stop, available, data, missing};
pub use rng::Rng;
pub use suite::{Suite, skip_as_slow};
pub use target::Target;

/// What a trial returns. `?` turns any error into a failure.
pub type Outcome<T = ()> = Result<T, Stop>;

/// Fails the trial with `message` unless `holds`.
pub fn ensure(holds: bool, message: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(Stop::Failed(message())) }
}

/// Requires an error whose message contains `words`.
pub fn refused<T>(result: hashfield::Result<T>, words: &str) -> Outcome {
    let message = result.err().map_or("no error".into(), |error| error.to_string());
    ensure(message.contains(words), || format!("expected {words:?}, got: {message}"))
}
