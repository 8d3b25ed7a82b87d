//! Times ops for a profile.

use hashfield_core::backend::Timing;
use web_time::{Duration, Instant};

/// By default it is off, and never reads the clock.
#[derive(Default)]
pub struct Stopwatch {
    on: bool,
    /// What the current op has spent scattering.
    scatter: Option<Duration>,
    pub timings: Vec<Timing>,
}

impl Stopwatch {
    pub fn started() -> Self {
        Self { on: true, ..Self::default() }
    }

    /// Times an op. Its scatters get a line of their own.
    pub fn op<T>(&mut self, label: &str, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.on.then(Instant::now);
        let result = work(self);
        if let Some(start) = start {
            let time = start.elapsed().saturating_sub(self.scatter.unwrap_or_default());
            self.timings.push(Timing { label: label.into(), time });
            let scatter = self.scatter.take();
            self.timings.extend(scatter.map(|time| Timing { label: format!("{label} scatter"), time }));
        }
        result
    }

    pub fn scatter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let start = self.on.then(Instant::now);
        let result = work();
        if let Some(start) = start {
            *self.scatter.get_or_insert_default() += start.elapsed();
        }
        result
    }
}
