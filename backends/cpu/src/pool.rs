//! The threads. Work is cut into tasks whose results are combined in order, so timing never changes a sum.

use std::num::NonZero;
use std::sync::{Mutex, OnceLock, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// Enough for a thread that was held up not to hold up the others.
const TASKS_PER_THREAD: usize = 4;

/// The threads that work beside the calling one, unless there is one core or the system refuses them. They are not
/// rayon's global pool, all of whose threads might be waiting for the device.
struct Helpers {
    process: u32,
    pool: Option<ThreadPool>,
    /// Threads do not survive `fork`, so a child starts its own.
    of_child: OnceLock<Box<Helpers>>,
}

fn helpers() -> Option<&'static ThreadPool> {
    static FIRST: OnceLock<Box<Helpers>> = OnceLock::new();
    // A browser has no processes.
    let process = if cfg!(unix) { std::process::id() } else { 0 };
    let start = || Box::new(Helpers { process, pool: start_pool(), of_child: OnceLock::new() });
    let mut helpers = FIRST.get_or_init(start);
    while helpers.process != process {
        helpers = helpers.of_child.get_or_init(start);
    }
    helpers.pool.as_ref()
}

fn start_pool() -> Option<ThreadPool> {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let threads: NonZero<usize> = asked.or_else(|| std::thread::available_parallelism().ok())?;
    let helpers = NonZero::new(threads.get() - 1)?;
    let builder = ThreadPoolBuilder::new().thread_name(|index| format!("hashfield-{index}"));
    builder.num_threads(helpers.get()).build().ok()
}

pub fn threads() -> usize {
    1 + helpers().map_or(0, ThreadPool::current_num_threads)
}

/// Into how many tasks to cut `items`, of which `grain` are worth waking a thread for.
pub fn tasks(items: usize, grain: usize) -> usize {
    (items / grain).clamp(1, TASKS_PER_THREAD * threads())
}

/// The items in each of those tasks.
pub fn share(items: usize, grain: usize) -> usize {
    items.div_ceil(tasks(items, grain)).max(1)
}

/// Does `work` on each task. A single task runs on the calling thread alone.
pub fn each<T>(tasks: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    let count = tasks.len();
    let queue = Queue::new(tasks);
    together(count, &|| (&queue).for_each(&work));
}

/// Runs `work` on up to `most` threads at once, and on at least this one or a stand-in for it.
fn together(most: usize, work: &(dyn Fn() + Sync)) {
    let Some(helpers) = helpers().filter(|_| most > 1) else { return work() };
    let lead = || {
        helpers.in_place_scope(|scope| {
            (1..most.min(threads())).for_each(|_| scope.spawn(|_| work()));
            work();
        })
    };
    if rayon::current_thread_index().is_none() {
        return lead();
    }
    // A thread of the caller's own rayon pool would steal jobs while it waits for the helpers, and deadlock on one that
    // uses the device.
    std::thread::scope(|scope| {
        if std::thread::Builder::new().spawn_scoped(scope, lead).is_err() {
            work();
        }
    });
}

/// An iterator that threads share.
pub struct Queue<I>(Mutex<I>);

impl<I> Queue<I> {
    pub fn new(items: I) -> Self {
        Self(Mutex::new(items))
    }
}

impl<I: Iterator> Iterator for &Queue<I> {
    type Item = I::Item;

    fn next(&mut self) -> Option<I::Item> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).next()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use rayon::prelude::*;

    use super::*;

    #[test]
    fn a_rayon_job_may_hold_a_lock_across_tasks() {
        let (device, done) = (Mutex::new(()), AtomicUsize::new(0));
        (0..32).into_par_iter().for_each(|_| {
            let _turn = device.lock().unwrap();
            each(0..8, |_| _ = done.fetch_add(1, Relaxed));
        });
        assert_eq!(done.into_inner(), 32 * 8);
    }
}
