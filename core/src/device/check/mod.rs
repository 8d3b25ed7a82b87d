//! The self-check: whether a driver computes what it is asked to, and how fast.
//!
//! Kernels meet compilers that nobody has tried them on. So before a GPU is first used, it answers a few questions whose
//! answers the host knows, which between them use each feature that a backend relies on. The verdict is kept in a
//! [`Record`].

mod questions;
mod record;

use web_time::{Duration, Instant};

pub use record::Record;

use self::questions::{Field, Question};
use crate::op::Op;
use crate::{Device, Error, Result};

/// The op that a wrong answer names.
const OP: &str = "the self-check";

/// How far an answer may be off, as a share of the largest. Rounding to f16 accounts for under a tenth of this.
const TOLERANCE: f32 = 0.02;

/// The rows that an H100 trains the [`Field`] on in a second.
const H100_ROWS_PER_SECOND: f32 = 1.5e9;

/// Batches grow from the first of these to the second, or until one takes [`LONG_ENOUGH`].
const TIMED_ROWS: [u32; 2] = [1 << 10, 1 << 18];

/// Long beside the latency of a submission, and short beside a watchdog.
const LONG_ENOUGH: Duration = Duration::from_millis(8);

/// The best of so many timings counts, since a GPU's clock takes a while to rise and other programs use it too.
const TIMINGS: usize = 6;

/// Whether devices are checked. `HASHFIELD_CHECK=0` is for drivers that compile and run nothing.
pub fn is_wanted() -> bool {
    std::env::var_os("HASHFIELD_CHECK").is_none_or(|value| value != "0")
}

/// The error for a device that got something wrong.
pub fn failure(cause: impl ToString) -> Error {
    Error::device(OP, cause)
}

/// Checks `device`, and gives its [speed](crate::DeviceInfo::speed).
///
/// # Errors
/// [`Error::Device`], which names the first thing that it got wrong or refused.
pub async fn examine(device: &Device) -> Result<f32> {
    let field = Field::new(device)?;
    let (ops, questions): (Vec<_>, Vec<_>) =
        [field.grid()?, field.network()?, questions::rays(device)?].into_iter().unzip();
    // One program, so that its kernels are compiled side by side.
    device.run(&ops)?;
    let questions: Vec<_> = questions.into_iter().flatten().collect();
    let reads = questions.iter().map(|question| device.read::<f32>(&question.view)).collect::<Result<Vec<_>>>()?;
    for (question, read) in questions.iter().zip(reads) {
        grade(question, &read.await?)?;
    }
    let speed = rows_per_second(device, |rows| field.step(rows)).await? / H100_ROWS_PER_SECOND;
    field.check_overflow().await.map(|()| speed)
}

/// The ops of [`examine`], for a backend that ships its kernels compiled.
///
/// # Errors
/// If `device` has no room for their buffers.
pub fn ops(device: &Device) -> Result<Vec<Op>> {
    Ok([Field::new(device)?.step(1)?, vec![questions::rays(device)?.0]].concat())
}

fn grade(Question { subject, expected, .. }: &Question, answers: &[f32]) -> Result<()> {
    if answers.iter().all(|&answer| answer == 0.0) {
        return Err(failure(format!("it computes nothing for {subject}")));
    }
    let allowed = TOLERANCE * expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let is_right = |(answer, expected): &(&f32, &f32)| (**answer - **expected).abs() <= allowed;
    match answers.iter().zip(expected).find(|pair| !is_right(pair)) {
        Some((answer, expected)) => Err(failure(format!("it gets {subject} wrong: {answer:.3} for {expected:.3}"))),
        None => Ok(()),
    }
}

async fn rows_per_second(device: &Device, step: impl Fn(u32) -> Result<Vec<Op>>) -> Result<f32> {
    let [mut rows, most] = TIMED_ROWS;
    let start = Instant::now();
    device.finish_async().await?;
    // A browser takes milliseconds to say even that nothing is queued.
    let long_enough = LONG_ENOUGH.max(4 * start.elapsed());
    loop {
        let program = device.prepare(&step(rows)?)?;
        let time = async |runs: u32| {
            let start = Instant::now();
            (0..runs).try_for_each(|_| program.run())?;
            device.finish_async().await.map(|()| (start.elapsed() / runs).max(Duration::from_micros(1)))
        };
        // The first run also clears new buffers.
        let mut best = time(1).await?.min(time(1).await?);
        if best < long_enough && rows < most {
            rows *= 4;
            continue;
        }
        let runs = (long_enough.div_duration_f32(best) as u32).clamp(1, 100);
        for _ in 0..TIMINGS {
            best = best.min(time(runs).await?);
        }
        return Ok(rows as f32 / best.as_secs_f32());
    }
}
