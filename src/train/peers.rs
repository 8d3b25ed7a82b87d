//! Data-parallel training: several processes take the same steps on one model, each with samples of its own.
//!
//! They start from the same parameters and apply the mean of their gradients, so they keep the same parameters. What
//! follows from those, such as an occupancy grid, needs no traffic.

use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use web_time::Instant;

use super::{RUN, Task};
use crate::model::Training;
use crate::{Array, Error, Result};

/// The processes that train one model, as one of them reaches the others. All make the same calls in the same order.
///
/// The library has no transport. The Python package implements this on `torch.distributed`.
pub trait Peers: Debug + Send + Sync {
    /// This one's number, from 0.
    fn rank(&self) -> u32;

    /// How many there are.
    fn count(&self) -> u32;

    /// The `words` of all, one after another in the order of their ranks.
    ///
    /// # Errors
    /// [`Error::Device`] if one cannot be reached.
    fn gather(&self, words: &[u32]) -> Result<Vec<u32>>;

    /// Replaces `array`, on which no work is queued, by its mean over all, and waits for that. Each gets the same bits.
    ///
    /// # Errors
    /// As [`gather`](Self::gather).
    fn average(&self, array: &Array) -> Result<()>;
}

/// The seed for the samples of the peer of this `rank`. The first has the run's own.
pub(crate) fn own_seed(seed: u32, rank: u32) -> u32 {
    seed.wrapping_add(rank.wrapping_mul(0x9e37_79b9))
}

/// A loop's link to its peers. They also keep one clock, the slowest one's, so that they agree on schedules and on the end.
pub(super) struct Link {
    peers: Arc<dyn Peers>,
    /// The time that the last step took after the peers had compared their clocks.
    unreported: f64,
}

impl Link {
    /// Fails unless all have the same model in the same state.
    pub fn new(peers: Arc<dyn Peers>, task: &impl Task) -> Result<Self> {
        let (checkpoint, mut hasher) = (task.checkpoint()?, DefaultHasher::new());
        checkpoint.metadata().iter().filter(|(key, _)| *key != RUN).for_each(|entry| entry.hash(&mut hasher));
        let digests = peers.gather(&[hasher.finish() as u32])?;
        match digests.iter().position(|&digest| digest != digests[0]) {
            Some(rank) => Err(Error::invalid(format!(
                "ranks 0 and {rank} have different models: give all the same input, options and kind of device"
            ))),
            None => Ok(Self { peers, unreported: 0.0 }),
        }
    }

    /// Runs the task's step, whose preparation began at `start`. Gives the seconds that all count for it.
    pub fn step(&mut self, task: &impl Task, start: Instant) -> Result<f64> {
        let (mut seconds, mut compared) = (0.0, start);
        task.step().run_around(|| {
            (seconds, compared) = self.agree(task.training(), start)?;
            task.training().device().finish()?;
            self.peers.average(&task.training().gradients()?)
        })?;
        self.unreported = compared.elapsed().as_secs_f64();
        Ok(seconds)
    }

    /// Gives all one [verdict](Training::verdict): a step is faulty if anyone's is, and idle if everyone's is. Returns the
    /// slowest one's time, and when this one's was taken.
    fn agree(&self, training: &Training, start: Instant) -> Result<(f64, Instant)> {
        let verdict = training.verdict()?;
        let (mut words, now) = (verdict.read_words()?.wait()?, Instant::now());
        words.push(((self.unreported + (now - start).as_secs_f64()) as f32).to_bits());
        let all = self.peers.gather(&words)?;
        let column = |index: usize| all.iter().copied().skip(index).step_by(words.len());
        let (fault, idle) = (column(0).fold(0, |all, fault| all | fault), column(1).min().unwrap_or(0));
        let loss = column(2).map(f32::from_bits).sum::<f32>() / self.peers.count() as f32;
        verdict.write_words(0, &[fault, idle, loss.to_bits()])?;
        Ok((column(3).map(f32::from_bits).fold(0.0, f32::max).into(), now))
    }
}
