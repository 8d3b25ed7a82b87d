//! The one place that decides what may be written. Every file of every command goes through [`Outputs::write`].
//!
//! | What is there | Then |
//! |---|---|
//! | A file that the command reads, under any name | Refused |
//! | A read-only file | Refused |
//! | A file that hashfield did not write, or that has changed since | Refused |
//! | A model, poses, or a result that has since been trained on | Kept as `NAME.~N~` |
//! | Any other result, which its model can give again; or an empty file | Replaced |

mod mark;

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use file_id::{FileId, get_file_id};
use hashfield::Checkpoint;
use hashfield::file;
use hashfield::{Error, Result};
use tempfile::TempPath;

use self::mark::Mark;
use crate::report::Report;
use crate::{console, files};

/// What an output is.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Model,
    /// Like a model, they take training to get again.
    Poses,
    /// A picture, a volume or a mesh.
    Result,
}

/// What one command reads and writes. Clones share it.
#[derive(Clone, Default)]
pub struct Outputs(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    inputs: HashSet<FileId>,
    /// By resolved path, as is `written`.
    planned: HashMap<PathBuf, Kind>,
    /// What this command last left there, so that saving again keeps no copy, unless another has written meanwhile.
    written: HashMap<PathBuf, Stamp>,
    /// The earlier files that the user has yet to be told of.
    kept: Vec<Kept>,
}

type Stamp = (FileId, SystemTime);

/// An earlier file that an output took the place of.
#[derive(Clone, PartialEq)]
pub struct Kept {
    /// The output, as the user named it.
    pub output: PathBuf,
    /// Where the earlier file is now.
    pub copy: PathBuf,
}

impl Outputs {
    /// Notes files that the command reads.
    pub fn reading(&self, paths: impl IntoIterator<Item: AsRef<Path>>) {
        self.state().inputs.extend(paths.into_iter().filter_map(|path| get_file_id(path).ok()));
    }

    /// Notes files that the command trains on. If an earlier command wrote one, it is now somebody's data.
    pub fn training_on(&self, paths: impl IntoIterator<Item: AsRef<Path>>) {
        for path in paths {
            self.reading([&path]);
            file::resolve(path.as_ref()).into_iter().for_each(|path| Mark::note_training(&path));
        }
    }

    /// Fails now if [`write`](Self::write) would refuse later. Makes nothing.
    pub fn check(&self, path: &Path, kind: Kind) -> Result<()> {
        let check = || {
            let target = file::resolve(path)?;
            if path.to_string_lossy().ends_with(std::path::is_separator) {
                return Err(io::Error::other(IS_FOLDER));
            }
            self.must_keep(&target, kind)?;
            if *self.state().planned.entry(target.clone()).or_insert(kind) != kind {
                return Err(io::Error::other("another output of this command has the same name"));
            }
            match kind {
                Kind::Model if !files::folder_of(path).is_dir() => {
                    Err(io::Error::other(format!("there is no folder {}", files::folder_of(path).display())))
                }
                Kind::Model => stage(path, &target).map(drop),
                Kind::Poses | Kind::Result => Ok(()),
            }
        };
        check().map_err(|cause| refusal(path, kind, cause))
    }

    /// Has `save` write a file beside `path`, with the same extension, and then gives it that name. So `path` holds the
    /// old file or the new one, whole.
    pub fn write(&self, path: &Path, kind: Kind, save: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let fail = |cause| refusal(path, kind, cause);
        let target = file::resolve(path).map_err(fail)?;
        let staged = stage(path, &target).map_err(fail)?;
        save(&staged).map_err(|error| match error {
            Error::File { path: blamed, cause, .. } if blamed == *staged => Error::file(path, cause),
            error => error,
        })?;
        self.commit(staged, path, target, kind).map_err(fail)
    }

    /// Writes results that belong together, with their contents: none of them, if any would be refused.
    pub fn write_all(&self, results: &[(PathBuf, Vec<u8>)]) -> Result<()> {
        results.iter().try_for_each(|(path, _)| self.check(path, Kind::Result))?;
        results.iter().try_for_each(|(path, bytes)| {
            files::prepare_folder(files::folder_of(path))?;
            let fill =
                |path: &Path| file::replace(path, |file| file.write_all(bytes)).map_err(|it| Error::file(path, it));
            self.write(path, Kind::Result, fill)
        })
    }

    /// Removes the files that carry a numbered sequence on past `first`, since a video would run on into them.
    pub fn end_sequence(&self, first: usize, path_of: impl Fn(usize) -> PathBuf) {
        let mut removed = 0;
        for path in (first..).map(&path_of).take_while(|path| path.exists()) {
            let is_spare = file::resolve(&path).and_then(|target| self.must_keep(&target, Kind::Result));
            if !matches!(is_spare, Ok(false)) || fs::remove_file(&path).is_err() {
                log::warn!("{} is left as it is, though it is no frame of this sequence", path.display());
                break;
            }
            removed += 1;
        }
        if removed > 0 {
            console::status(format_args!(
                "removed {removed} frames of a longer run, from {}",
                path_of(first).display()
            ));
        }
    }

    /// The earlier files that have been kept so far.
    pub fn kept(&self) -> Vec<Kept> {
        self.state().kept.clone()
    }

    /// Removes an earlier file that has turned out to be superseded.
    pub fn discard(&self, kept: &Kept) {
        if fs::remove_file(&kept.copy).is_ok() {
            self.state().kept.retain(|other| other != kept);
        }
    }

    /// Gives an earlier file its name back, and says where the new one has gone.
    pub fn restore(&self, kept: &Kept) -> Result<PathBuf> {
        let swap = || {
            let target = file::resolve(&kept.output)?;
            let aside = keep(&kept.output, &target)?;
            fs::rename(&kept.copy, target).map(|()| aside)
        };
        let aside = swap().map_err(|cause| Error::file(&kept.output, cause))?;
        self.state().kept.retain(|other| other != kept);
        Ok(aside)
    }

    /// Says where the earlier files are.
    pub fn report(&self, report: &mut Report) {
        let kept = std::mem::take(&mut self.state().kept);
        report.set("kept", kept.iter().map(|kept| kept.copy.display().to_string()).collect::<Vec<_>>());
        for kept in kept {
            report.line("kept", kept);
        }
    }

    /// Whether the file at `target`, if there is one, must be kept when it is replaced. An error if it may not be.
    fn must_keep(&self, target: &Path, kind: Kind) -> io::Result<bool> {
        let refuse = |cause| Err(io::Error::other(cause));
        let existing = match target.metadata() {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(false);
            }
            existing => existing?,
        };
        if existing.is_dir() {
            return refuse(IS_FOLDER);
        }
        file::check_writable(target)?;
        // Scripts name their outputs with `mktemp`, which makes an empty file.
        let (stamp, is_empty) = (stamp(target)?, existing.len() == 0);
        if kind == Kind::Model && !is_empty && !Checkpoint::is_model(target) {
            return refuse("it would replace a file that is not a model");
        }
        if self.state().inputs.contains(&stamp.0) {
            return refuse("it would replace a file that this command reads; choose another name");
        }
        if is_empty || self.state().written.get(target) == Some(&stamp) {
            return Ok(false);
        }
        if kind == Kind::Model {
            return Ok(true);
        }
        match Mark::verified(target)? {
            Some(mark) => Ok(mark.is_trained_on || kind == Kind::Poses),
            None => refuse(
                "it would replace a file that hashfield did not write, or that has changed since; \
                 choose another name, or remove that file first",
            ),
        }
    }

    fn commit(&self, staged: TempPath, path: &Path, target: PathBuf, kind: Kind) -> io::Result<()> {
        // Asked again, since training may have taken hours.
        let must_keep = self.must_keep(&target, kind)?;
        if kind != Kind::Model {
            let mark = Mark::of(&staged)?;
            if must_keep && Mark::of(&target)? == mark {
                return Ok(());
            }
            mark.attach(&staged, &target)?;
        }
        if let Ok(existing) = target.metadata() {
            fs::set_permissions(&staged, existing.permissions())?;
        }
        if must_keep {
            let copy = keep(path, &target)?;
            self.state().kept.push(Kept { output: path.to_owned(), copy });
        }
        staged.persist(&target)?;
        let stamp = stamp(&target)?;
        self.state().written.insert(target, stamp);
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for State {
    /// A command that fails has no report to say it in.
    fn drop(&mut self) {
        self.kept.iter().for_each(|kept| log::warn!("{kept}"));
    }
}

impl std::fmt::Display for Kept {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the earlier {} is now {}", self.output.display(), self.copy.display())
    }
}

const IS_FOLDER: &str = "this is a folder, and the name of a file is needed";

fn refusal(path: &Path, kind: Kind, cause: io::Error) -> Error {
    match kind {
        Kind::Model => Error::file(path, format!("cannot write the model: {cause}")),
        Kind::Poses => Error::file(path, format!("cannot write the poses: {cause}")),
        Kind::Result => Error::file(path, cause),
    }
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    Ok((get_file_id(path)?, path.metadata()?.modified()?))
}

/// A new, empty file beside `target`, with the extension of `path`, which chooses its format.
fn stage(path: &Path, target: &Path) -> io::Result<TempPath> {
    let suffix = format!(".{}", files::extension(path));
    Ok(file::stage(target, suffix.trim_end_matches('.'))?.into_temp_path())
}

/// Gives the file at `target`, which the user calls `path`, the first free name of the kind that `cp --backup` uses. No
/// pattern such as `*.safetensors` takes it for a result.
fn keep(path: &Path, target: &Path) -> io::Result<PathBuf> {
    let shown = if path.is_symlink() { target } else { path };
    for number in 1u64.. {
        let mut copy = shown.as_os_str().to_owned();
        copy.push(format!(".~{number}~"));
        let copy = PathBuf::from(copy);
        match fs::hard_link(target, &copy) {
            Ok(()) => return Ok(copy),
            Err(_) if copy.symlink_metadata().is_ok() => {}
            // A file system without links leaves the name empty for a moment.
            Err(_) => return fs::rename(target, &copy).map(|()| copy),
        }
    }
    unreachable!("a folder has fewer files than there are numbers")
}
