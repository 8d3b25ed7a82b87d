//! The verdicts on one device and driver, kept so that each is reached once.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader, Seek, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use web_time::{Duration, Instant, SystemTime};

use super::OP;
use crate::disk::{self, Digest};
use crate::{Error, Result, block_on};

const CRASHED: &str = "an earlier process ended in the middle of it";

/// A process that was killed leaves the same trace as one that crashed, so a tier gets a second try after this long.
const PROBATION: Duration = Duration::from_secs(3600);

/// Each device's verdicts, for a process that can keep no file. Whoever holds it may time a device undisturbed.
static IN_MEMORY: Mutex<BTreeMap<Digest, Verdicts>> = Mutex::new(BTreeMap::new());

/// By tier.
type Verdicts = BTreeMap<String, Verdict>;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    /// Written before a check, so that it is what a crash leaves. The first in a row has a time for another try.
    Unfinished {
        retry: Option<SystemTime>,
    },
    Passed {
        speed: f32,
    },
    Failed {
        op: String,
        cause: String,
    },
}

/// A device's verdicts. Others who want them wait until it is dropped, so none mistakes a check under way for a crash.
pub struct Record {
    key: Digest,
    file: Option<File>,
    all: MutexGuard<'static, BTreeMap<Digest, Verdicts>>,
    has_news: bool,
}

impl Record {
    /// The record of the device that `identity` describes, with its driver and all else that could change a verdict.
    pub fn open(identity: &str) -> Self {
        Self::in_folder(disk::folder("checks").as_deref(), identity)
    }

    /// As [`open`](Self::open), in `folder`, or without one for this process alone.
    pub fn in_folder(folder: Option<&Path>, identity: &str) -> Self {
        // A debug build takes longer to submit work than a fast GPU to do it, so its timings are its own.
        let key = disk::digest(&[&identity, &env!("CARGO_PKG_VERSION"), &[u8::from(cfg!(debug_assertions))]]);
        let mut all = IN_MEMORY.lock().unwrap_or_else(PoisonError::into_inner);
        let lock = |folder: &Path| {
            fs::create_dir_all(folder)?;
            let path = folder.join(format!("{key:032x}.json"));
            let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
            file.lock().map(|()| file)
        };
        let file = folder.and_then(|folder| lock(folder).inspect_err(not_kept).ok());
        if let Some(file) = &file {
            all.insert(key, serde_json::from_reader(BufReader::new(file)).unwrap_or_default());
        }
        Self { key, file, all, has_news: false }
    }

    /// The speed of `tier`, from `examine` unless there is a verdict already.
    ///
    /// # Errors
    /// Why it failed. Only an [`Error::Device`] is remembered: memory, say, may be short just for now.
    pub fn speed(&mut self, tier: &str, examine: impl FnOnce() -> Result<f32>) -> Result<f32> {
        block_on(self.speed_async(tier, async || examine()))
    }

    /// As [`speed`](Self::speed), without blocking.
    pub async fn speed_async(&mut self, tier: &str, examine: impl AsyncFnOnce() -> Result<f32>) -> Result<f32> {
        let now = SystemTime::now();
        let retry = match self.verdicts().get(tier) {
            None => Some(now + PROBATION),
            Some(&Verdict::Unfinished { retry: Some(time) }) if time <= now => None,
            Some(Verdict::Unfinished { .. }) => return Err(Error::device(OP, CRASHED)),
            Some(&Verdict::Passed { speed }) => return Ok(speed),
            Some(Verdict::Failed { op, cause }) => return Err(Error::device(op, cause)),
        };
        self.set(tier, Some(Verdict::Unfinished { retry }));
        let start = Instant::now();
        let outcome = examine().await;
        let verdict = match outcome.clone() {
            Ok(speed) => {
                log::info!("{tier} passed the self-check in {:.0?}, with a speed of {speed:.2e}", start.elapsed());
                Some(Verdict::Passed { speed })
            }
            Err(Error::Device { op, cause }) => Some(Verdict::Failed { op, cause }),
            Err(_) => None,
        };
        self.has_news |= verdict.is_some();
        self.set(tier, verdict);
        outcome
    }

    /// Whether a verdict was reached since it was opened.
    pub fn has_news(&self) -> bool {
        self.has_news
    }

    /// Has `tier` checked again.
    pub fn forget(&mut self, tier: &str) {
        self.set(tier, None);
    }

    /// Has `tier` checked again, unless it passed.
    pub fn forgive(&mut self, tier: &str) {
        if !matches!(self.verdicts().get(tier), Some(Verdict::Passed { .. })) {
            self.forget(tier);
        }
    }

    /// Has every tier checked again, but for those that would crash this process too.
    pub fn renew(&mut self) {
        self.verdicts().retain(|_, verdict| matches!(verdict, Verdict::Unfinished { .. }));
        _ = self.save().inspect_err(not_kept);
    }

    fn verdicts(&mut self) -> &mut Verdicts {
        self.all.entry(self.key).or_default()
    }

    fn set(&mut self, tier: &str, verdict: Option<Verdict>) {
        match verdict {
            Some(verdict) => self.verdicts().insert(tier.into(), verdict),
            None => self.verdicts().remove(tier),
        };
        _ = self.save().inspect_err(not_kept);
    }

    /// In place, since the lock is on this file. What is cut short reads as no verdicts.
    fn save(&mut self) -> io::Result<()> {
        let json = serde_json::to_vec(self.verdicts())?;
        let Some(file) = &mut self.file else { return Ok(()) };
        file.set_len(0)?;
        file.rewind()?;
        file.write_all(&json)?;
        // A driver can take the whole machine down.
        file.sync_data()
    }
}

fn not_kept(error: &io::Error) {
    log::debug!("the self-check's verdict cannot be kept: {error}");
}

#[cfg(test)]
mod tests {
    use std::panic::catch_unwind;

    use super::*;

    /// As a new process finds it.
    fn reopened(folder: &Path, identity: &str) -> Record {
        let Record { key, mut all, .. } = Record::in_folder(None, identity);
        all.remove(&key);
        drop(all);
        Record::in_folder(Some(folder), identity)
    }

    #[test]
    fn verdicts_and_crashes_outlast_the_process() {
        let folder = tempfile::tempdir().unwrap();
        let open = || reopened(folder.path(), "a GPU");
        let outcome = |record: &mut Record, tier| record.speed(tier, || Ok(9.0)).map_err(|error| error.to_string());
        assert_eq!(open().speed("good", || Ok(0.5)).unwrap(), 0.5);
        open().speed("wrong", || Err(super::super::failure("it errs"))).unwrap_err();
        open().speed("full", || Err(Error::out_of_memory("a buffer", 4))).unwrap_err();
        catch_unwind(|| open().speed("crashes", || panic!("in the driver"))).unwrap_err();

        let mut record = open();
        assert_eq!(outcome(&mut record, "good"), Ok(0.5));
        assert!(outcome(&mut record, "wrong").unwrap_err().ends_with("it errs"));
        assert!(!record.has_news());
        assert_eq!(outcome(&mut record, "full"), Ok(9.0));
        record.renew();
        assert_eq!(outcome(&mut record, "wrong"), Ok(9.0));
        assert!(outcome(&mut record, "crashes").unwrap_err().ends_with(CRASHED));
        record.forgive("crashes");
        assert_eq!(outcome(&mut record, "crashes"), Ok(9.0));
        drop(record);
        assert_eq!(reopened(folder.path(), "its next driver").speed("good", || Ok(2.0)).unwrap(), 2.0);
    }

    #[test]
    fn a_check_that_was_cut_short_gets_one_more_try_later() {
        let open = || Record::in_folder(None, "a GPU whose user pressed Ctrl-C");
        open().set("tier", Some(Verdict::Unfinished { retry: Some(SystemTime::UNIX_EPOCH) }));
        catch_unwind(|| open().speed("tier", || panic!("in the driver"))).unwrap_err();
        assert!(matches!(open().verdicts()["tier"], Verdict::Unfinished { retry: None }));
    }

    #[test]
    fn a_damaged_file_holds_nothing_and_an_unwritable_folder_costs_one_check() {
        let folder = tempfile::tempdir().unwrap();
        reopened(folder.path(), "another GPU").speed("tier", || Ok(1.0)).unwrap();
        let path = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        fs::write(&path, r#"{"tier":{"pass"#).unwrap();
        assert_eq!(reopened(folder.path(), "another GPU").speed("tier", || Ok(2.0)).unwrap(), 2.0);

        let speeds =
            [3.0, 4.0].map(|speed| Record::in_folder(Some(&path), "a third").speed("tier", || Ok(speed)).unwrap());
        assert_eq!(speeds, [3.0; 2]);
    }
}
