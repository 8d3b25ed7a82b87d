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

/// Checks `device`, and gives its [speed](crate::DeviceInfo::speed). Waits for it.
///
/// # Errors
/// [`Error::Device`], which names the first thing that it got wrong or refused.
pub fn examine(device: &Device) -> Result<f32> {
    let field = Field::new(device)?;
    let (ops, questions): (Vec<_>, Vec<_>) =
        [field.grid()?, field.network()?, questions::rays(device)?].into_iter().unzip();
    // One program, so that its kernels are compiled side by side.
    device.run(&ops)?;
    let questions: Vec<_> = questions.into_iter().flatten().collect();
    let reads = questions.iter().map(|question| device.read::<f32>(&question.view)).collect::<Result<Vec<_>>>()?;
    let answers = reads.into_iter().map(|read| read.wait()).collect::<Result<Vec<_>>>()?;
    questions.iter().zip(&answers).try_for_each(|(question, answers)| grade(question, answers))?;
    let speed = rows_per_second(device, |rows| field.step(rows))? / H100_ROWS_PER_SECOND;
    field.check_overflow().map(|()| speed)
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

fn rows_per_second(device: &Device, step: impl Fn(u32) -> Result<Vec<Op>>) -> Result<f32> {
    let [mut rows, most] = TIMED_ROWS;
    loop {
        let program = device.prepare(&step(rows)?)?;
        let time = |runs: u32| {
            let start = Instant::now();
            (0..runs).try_for_each(|_| program.run())?;
            device.finish().map(|()| start.elapsed() / runs)
        };
        // The first run also clears new buffers.
        let once = time(1)?.min(time(1)?);
        if once < LONG_ENOUGH && rows < most {
            rows *= 4;
            continue;
        }
        let runs = (LONG_ENOUGH.div_duration_f32(once) as u32).clamp(1, 100);
        let best = (0..TIMINGS).try_fold(once, |best, _| time(runs).map(|time| time.min(best)))?;
        return Ok(rows as f32 / best.as_secs_f32());
    }
}
