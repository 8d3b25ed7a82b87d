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

use super::depth;
use super::tone::Tone;
use super::views::Image;

/// The pixels of one image that the device holds for a while.
pub(super) struct Share {
    /// The image's index.
    pub image: usize,
    /// Which of its shares this is, below the stride.
    pub turn: u32,
    /// The [words](Tone::words) of a pixel of each run.
    pub words: Vec<u32>,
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

/// When shares are replaced: the images take turns, one every so many steps.
#[derive(Clone, Copy)]
pub(super) struct Rota {
    pub stride: u32,
    pub interval: u64,
    pub tone: Tone,
}

impl Rota {
    /// Decodes the share that `images[image]` has after `steps` steps, if none was late.
    pub fn share_after(self, images: &[Image], image: usize, steps: u64) -> Result<Share> {
        let lap = (steps / self.interval + (images.len() - 1 - image) as u64) / images.len() as u64;
        let (Image { frame, camera, is_depth, scale, .. }, stride) = (&images[image], self.stride);
        let (turn, last) = (((lap + image as u64) % u64::from(stride)) as u32, camera.size[0] * camera.size[1] - 1);
        let held = (0..=last / stride).map(|run| pixel_of(run, stride, turn).min(last) as usize);
        let words = match is_depth {
            true => self.words(held.map(depth::pack(frame, *scale)?)),
            false => self.words(held.map(self.tone.pack(frame)?)),
        };
        Ok(Share { image, turn, words })
    }

    fn words(self, pixels: impl Iterator<Item = [u32; 2]>) -> Vec<u32> {
        if self.tone.words() == 1 { pixels.map(|[word, _]| word).collect() } else { pixels.flatten().collect() }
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
    pub fn start(images: &[Image], rota: Rota, steps: u64) -> Result<Self> {
        let (sender, shares) = mpsc::sync_channel(0);
        let (images, mut has_failed, first) = (images.to_vec(), vec![false; images.len()], steps / rota.interval);
        let decode = move || {
            for number in first.. {
                let image = (number % images.len() as u64) as usize;
                let share = rota.share_after(&images, image, (number + 1) * rota.interval).inspect_err(|error| {
                    if !std::mem::replace(&mut has_failed[image], true) {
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
