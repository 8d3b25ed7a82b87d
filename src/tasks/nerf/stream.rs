//! Training on more pixels than the device has room for.
//!
//! A picture is cut into runs of `stride` pixels, and the device holds one pixel of each run. So every photo, and every
//! part of it, is always there to be drawn from. A thread decodes the photos again and again, and each turn brings
//! other pixels, about as fast as rays use them. The host keeps no picture, and only a deterministic device waits.

use std::ops::{Add, BitAnd, Mul, Rem, Shr};
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::{Error, Result};

use crate::Frame;

/// A pixel that is not to be trained on. No other has a colour but no alpha.
pub(super) const IGNORED: u32 = 1;

/// The pixels of one frame that the device holds for a while.
pub(super) struct Share {
    /// The frame's index.
    pub frame: usize,
    /// Which of its shares this is, below the stride.
    pub turn: u32,
    /// One RGBA word for each run.
    pub words: Vec<u32>,
}

impl Share {
    /// Decodes `frames[frame]`, for its share on a `lap` through all frames.
    fn load(frames: &[Frame], frame: usize, stride: u32, lap: u64) -> Result<Self> {
        let (picture, turn) = (frames[frame].load()?, ((lap + frame as u64) % u64::from(stride)) as u32);
        let (pixels, mask) = (picture.pixels(), picture.mask());
        let word = |index: usize| match pixels[index] {
            _ if mask.is_some_and(|shown| !shown[index]) => IGNORED,
            [.., 0] => 0,
            pixel => u32::from_le_bytes(pixel),
        };
        let last = pixels.len() as u32 - 1;
        let words = (0..=last / stride).map(|run| word(pixel_of(run, stride, turn).min(last) as usize)).collect();
        Ok(Self { frame, turn, words })
    }
}

/// The pixel that stands for a run, which for the last may lie past the picture's end. Runs start at scattered places,
/// so that the pixels form no columns. For the host's integers and a tape's.
pub(super) fn pixel_of<T>(run: T, stride: T, turn: T) -> T
where
    T: Copy + Add<Output = T> + Mul<Output = T> + Rem<Output = T>,
    T: BitAnd<u32, Output = T> + Mul<u32, Output = T> + Shr<u32, Output = T>,
{
    run * stride + ((((run & 0xffff) * 0x9e37) >> 8) + turn) % stride
}

/// When shares are replaced: the frames take turns, one every so many steps.
#[derive(Clone, Copy)]
pub(super) struct Rota {
    pub stride: u32,
    pub interval: u64,
}

impl Rota {
    /// The share that `frame` has after `steps` steps, if none was late.
    pub fn share_after(self, frames: &[Frame], frame: usize, steps: u64) -> Result<Share> {
        let lap = (steps / self.interval + (frames.len() - 1 - frame) as u64) / frames.len() as u64;
        Share::load(frames, frame, self.stride, lap)
    }
}

/// The shares that are to replace those on the device. Dropping it ends its thread, after the picture in hand.
pub(super) struct Stream {
    /// The lock only lets threads share a trainer.
    shares: Mutex<Receiver<Option<Share>>>,
    interval: u64,
    /// The step before which the next share is due.
    due: u64,
}

impl Stream {
    /// Takes up the rota after `steps` steps.
    pub fn start(frames: &[Frame], rota: Rota, steps: u64) -> Result<Self> {
        let (sender, shares) = mpsc::sync_channel(0);
        let (frames, mut has_failed, first) = (frames.to_vec(), vec![false; frames.len()], steps / rota.interval);
        let decode = move || {
            for number in first.. {
                let frame = (number % frames.len() as u64) as usize;
                let share = rota.share_after(&frames, frame, (number + 1) * rota.interval).inspect_err(|error| {
                    if !std::mem::replace(&mut has_failed[frame], true) {
                        log::warn!("{error}; training goes on with the pixels that were read before");
                    }
                });
                if sender.send(share.ok()).is_err() {
                    return;
                }
            }
        };
        let thread = thread::Builder::new().name("photos".into()).spawn(decode);
        thread.map_err(|cause| Error::invalid(format!("cannot start a thread to stream the photos: {cause}")))?;
        Ok(Self { shares: shares.into(), interval: rota.interval, due: (first + 1) * rota.interval })
    }

    /// The share that is due before `step`, if one is. A late one is put off, unless the caller `waits`.
    pub fn before(&mut self, step: u64, waits: bool) -> Option<Share> {
        let shares = self.shares.get_mut().ok().filter(|_| step >= self.due)?;
        let share = if waits { shares.recv().ok() } else { shares.try_recv().ok() }?;
        self.due = step + self.interval;
        share
    }
}
