//! The thread that owns the model. It takes turns between the window's requests, a band of a picture, and training.
//!
//! A new shot is first rendered as large as fits one slice. While the model trains, larger pictures follow, in a quarter
//! of the time. Otherwise each is twice as wide as the last, until one has the window's size.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hashfield::{Error, Result};

use super::export::Export;
use super::resolution::{Resolution, SLICE};
use super::subject::{Pixel, Shot, Subject};
use crate::interrupt;
use crate::outputs::{Kind, Outputs};
use crate::training::{Progress, SAVE_INTERVAL, Saving};

/// The slices that a picture of a model in training may take, and the training that follows it, over the picture's time.
const TRAINING_SLICES: f64 = 4.0;
const TRAINING_RATIO: u32 = 3;

/// How often an idle worker looks for Ctrl-C.
const IDLE: Duration = Duration::from_millis(200);

pub enum Request {
    /// Replaces the shot before it.
    Show(Shot),
    Pause(bool),
    Save(PathBuf),
    Export(Export),
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
pub enum Event {
    Picture(Picture),
    Progress(Progress),
    Saved(PathBuf),
    /// The worker goes on with whatever still works.
    Failed(Error),
}

pub struct Picture {
    /// Its camera has the picture's size.
    pub shot: Shot,
    /// Premultiplied sRGB and alpha.
    pub pixels: Vec<[u8; 4]>,
    pub time: Duration,
    pub is_blank: bool,
}

/// The window's end. Dropping it ends the worker.
pub struct Link {
    pub requests: Sender<Request>,
    pub events: Receiver<Event>,
}

/// What happened while the window was open.
#[derive(Default)]
pub struct Outcome {
    pub frames: u64,
    pub steps: u64,
    /// Where the model was last saved.
    pub saved: Option<PathBuf>,
    /// Why training stopped early, or the output was not written.
    pub failure: Option<Error>,
}

/// A picture in the making.
struct Pass {
    shot: Shot,
    /// How many slices it was sized for. With one, it is not cut into bands.
    slices: f64,
    pixels: Vec<Pixel>,
    time: Duration,
}

pub struct Worker {
    subject: Box<dyn Subject>,
    /// Sends an event, and wakes the window.
    tell: Box<dyn Fn(Event) + Send>,
    outputs: Outputs,
    /// Where the model is still to be saved, when training ends.
    output: Option<PathBuf>,
    /// The seconds of training at the last save on the way.
    saved_at: f64,
    resolution: Resolution,
    shot: Option<Shot>,
    pass: Option<Pass>,
    /// The training that is due before the next band.
    owed: Duration,
    is_paused: bool,
    is_finished: bool,
    outcome: Outcome,
}

impl Worker {
    /// Starts the thread. It calls `wake` after each event, and when it ends.
    pub fn spawn(
        subject: Box<dyn Subject>,
        outputs: Outputs,
        output: PathBuf,
        wake: impl Fn() + Clone + Send + 'static,
    ) -> (Link, JoinHandle<Outcome>) {
        let ((requests, inbox), (outbox, events)) = (mpsc::channel(), mpsc::channel());
        let last_wake = wake.clone();
        let tell = move |event| outbox.send(event).into_iter().for_each(|()| wake());
        let thread = thread::spawn(move || {
            let outcome = Self::new(subject, outputs, output, Box::new(tell)).serve(&inbox);
            last_wake();
            outcome
        });
        (Link { requests, events }, thread)
    }

    fn new(mut subject: Box<dyn Subject>, outputs: Outputs, output: PathBuf, tell: Box<dyn Fn(Event) + Send>) -> Self {
        Self {
            is_finished: subject.trainer().is_none(),
            subject,
            tell,
            outputs,
            output: Some(output),
            saved_at: 0.0,
            resolution: Resolution::new(),
            shot: None,
            pass: None,
            owed: Duration::ZERO,
            is_paused: false,
            outcome: Outcome::default(),
        }
    }

    fn serve(mut self, inbox: &Receiver<Request>) -> Outcome {
        let mut is_busy = true;
        while !interrupt::is_requested() {
            is_busy = match inbox.recv_timeout(if is_busy { Duration::ZERO } else { IDLE }) {
                Ok(request) => {
                    self.handle(request);
                    true
                }
                Err(RecvTimeoutError::Timeout) => self.work(),
                Err(RecvTimeoutError::Disconnected) => break,
            };
        }
        self.save_output();
        self.outcome
    }

    fn handle(&mut self, request: Request) {
        match request {
            Request::Show(shot) => {
                self.shot = Some(shot);
                self.begin(1.0);
                // Training goes on while the camera moves, but by no more than a turn between pictures.
                self.owed = self.owed.min(Duration::from_nanos(1));
            }
            Request::Pause(is_paused) => {
                self.is_paused = is_paused;
                self.settle();
                self.begin(TRAINING_SLICES);
            }
            Request::Export(export) => {
                self.settle();
                let written = export.write(&*self.subject, &self.outputs);
                (self.tell)(written.map_or_else(Event::Failed, |()| Event::Saved(export.file)));
            }
            Request::Save(path) => {
                let Some(trainer) = self.subject.trainer() else { return };
                let saving = Saving { outputs: &self.outputs, path: &path, interval: 0.0 };
                match self.outputs.check(&path, Kind::Model).and_then(|()| saving.save(trainer)) {
                    Ok(()) => self.saved(path),
                    Err(error) => (self.tell)(Event::Failed(error)),
                }
            }
        }
    }

    fn is_training(&self) -> bool {
        !self.is_paused && !self.is_finished
    }

    /// Takes one turn, if there is anything to do.
    fn work(&mut self) -> bool {
        if self.is_training() && (self.pass.is_none() || !self.owed.is_zero()) {
            self.train();
        } else if let Some(pass) = self.pass.take() {
            self.render(pass).unwrap_or_else(|error| (self.tell)(Event::Failed(error)));
        } else {
            return false;
        }
        true
    }

    fn train(&mut self) {
        let start = Instant::now();
        let progress = self.subject.trainer().map(|trainer| trainer.advance());
        self.note(progress);
        self.owed = self.owed.saturating_sub(start.elapsed());
        if self.owed.is_zero() {
            self.settle();
        }
    }

    /// Waits for the queued steps. That stops the budget's clock, so neither pictures nor pauses count as training.
    fn settle(&mut self) {
        if !self.is_finished {
            let progress = self.subject.trainer().map(|trainer| trainer.progress());
            self.note(progress);
        }
    }

    fn note(&mut self, progress: Option<Result<Progress>>) {
        match progress {
            Some(Ok(progress)) => {
                (self.outcome.steps, self.is_finished) = (progress.steps, progress.finished);
                // A display that goes away can end the process without a word.
                if let (Some(path), Some(trainer)) = (&self.output, self.subject.trainer()) {
                    let saving = Saving { outputs: &self.outputs, path, interval: SAVE_INTERVAL };
                    saving.when_due(trainer, progress.seconds, &mut self.saved_at);
                }
                (self.tell)(Event::Progress(progress));
            }
            Some(Err(error)) => {
                self.is_finished = true;
                self.fail(error);
            }
            None => {}
        }
        if self.is_finished {
            self.save_output();
        }
    }

    /// Starts a picture of the current shot that takes about so many `slices`.
    fn begin(&mut self, slices: f64) {
        self.pass = self.shot.map(|shot| {
            let camera = shot.camera.resized(self.resolution.size(shot.camera.size, slices));
            Pass { shot: Shot { camera, ..shot }, slices, pixels: Vec::new(), time: Duration::ZERO }
        });
    }

    /// Renders the next band of a picture, and hands it over if that was the last.
    fn render(&mut self, mut pass: Pass) -> Result<()> {
        let size @ [width, height] = pass.shot.camera.size;
        let (top, start) = (pass.pixels.len() as u32 / width, Instant::now());
        let rows = if pass.slices > 1.0 { self.resolution.rows(width).min(height - top) } else { height };
        pass.pixels.extend(self.subject.render(&pass.shot.band(top, rows))?);
        pass.time += start.elapsed();
        if top + rows < height {
            self.pass = Some(pass);
            return Ok(());
        }

        let Pass { shot, slices, pixels, time } = pass;
        let covered = pixels.iter().filter(|pixel| pixel[3] > 0.0).count();
        self.resolution.record(size, time, 50 * covered < pixels.len());
        self.outcome.frames += 1;
        (self.tell)(Event::Picture(Picture { shot, pixels: shot.develop(pixels), time, is_blank: covered == 0 }));
        if self.is_training() {
            self.owed = (time * TRAINING_RATIO).max(SLICE);
            self.begin(TRAINING_SLICES);
        } else if self.shot.is_some_and(|wanted| wanted.camera.size != size) {
            self.begin(4.0 * slices);
        }
        Ok(())
    }

    fn save_output(&mut self) {
        let (Some(path), Some(trainer)) = (self.output.take(), self.subject.trainer()) else { return };
        match (Saving { outputs: &self.outputs, path: &path, interval: 0.0 }).or_rescue(trainer) {
            Ok(()) => self.saved(path),
            Err(error) => self.fail(error),
        }
    }

    fn saved(&mut self, path: PathBuf) {
        self.outcome.saved = Some(path.clone());
        (self.tell)(Event::Saved(path));
    }

    fn fail(&mut self, error: Error) {
        self.outcome.failure.get_or_insert(error.clone());
        (self.tell)(Event::Failed(error));
    }
}

#[cfg(test)]
mod tests;
