//! Whether a scene's photos agree with its cameras, and whether they would agree better with other ones.

use std::collections::HashMap;

use rayon::prelude::*;

use super::Frame;
use super::stereo::{self, Matches, Shot, Thumbnail};
use crate::Camera;

/// How many photos, spread over the capture, have their corners matched.
const REFERENCES: usize = 3;

/// Fewer matches than this can be chance.
const LEAST_MATCHES: usize = 24;

/// Tries cameras out on a few of a scene's photos. Each is decoded once, when it is first needed.
pub(super) struct Trial<'a> {
    frames: &'a [Frame],
    /// By the frames' indices. A photo that cannot be decoded says nothing here: training reports it.
    thumbnails: HashMap<usize, Option<Thumbnail>>,
}

impl<'a> Trial<'a> {
    pub fn new(frames: &'a [Frame]) -> Self {
        Self { frames, thumbnails: HashMap::new() }
    }

    /// The matches if each frame had the camera that `change` makes of its own.
    pub fn with(&mut self, change: impl Fn(Camera) -> Camera) -> Matches {
        self.match_each(&self.references(), change).into_iter().sum()
    }

    /// The same for each of the frames with these indices.
    pub fn match_each(&mut self, references: &[usize], change: impl Fn(Camera) -> Camera) -> Vec<Matches> {
        let cameras: Vec<_> = self.frames.iter().map(|frame| change(frame.camera)).collect();
        let groups: Vec<_> = references.iter().map(|&own| (own, stereo::neighbours(&cameras, own))).collect();
        self.decode(groups.iter().flat_map(|(own, others)| others.iter().chain([own])).copied());
        let shot = |&index: &usize| Some(Shot::new(self.thumbnails[&index].as_ref()?, &cameras[index]));
        let matches = |(own, others): &(usize, Vec<usize>)| {
            Some(shot(own)?.match_in(&others.iter().filter_map(shot).collect::<Vec<_>>()))
        };
        groups.par_iter().map(|group| matches(group).unwrap_or_default()).collect()
    }

    /// Of the corners in the first reference, those that the others show at the very same place.
    pub fn unmoved(&mut self) -> Matches {
        let references = self.references();
        self.decode(references.iter().copied());
        let thumbnails: Vec<_> = references.iter().filter_map(|index| self.thumbnails[index].as_ref()).collect();
        let Some((first, others @ [_, ..])) = thumbnails.split_first() else { return Matches::default() };
        let stays = |(corner, patch)| {
            others.iter().all(|other| other.upright_patch(corner).is_some_and(|there| there.resembles(&patch)))
        };
        let stayed: Vec<_> = first.patches().map(stays).collect();
        Matches { corners: stayed.len(), found: stayed.iter().filter(|&&it| it).count(), ..Matches::default() }
    }

    /// The indices of the photos that [`with`](Self::with) matches.
    pub fn references(&self) -> Vec<usize> {
        let stride = self.frames.len().div_ceil(REFERENCES).max(1);
        (stride / 2..self.frames.len()).step_by(stride).collect()
    }

    fn decode(&mut self, indices: impl Iterator<Item = usize>) {
        let mut new: Vec<_> = indices.filter(|index| !self.thumbnails.contains_key(index)).collect();
        new.sort_unstable();
        new.dedup();
        self.thumbnails.par_extend(new.into_par_iter().map(|index| (index, Thumbnail::of(&self.frames[index]).ok())));
    }
}

impl Matches {
    /// Whether at least this share of the corners was found, and too many for chance.
    pub fn reach(&self, share: f64) -> bool {
        self.found >= LEAST_MATCHES && self.found as f64 >= share * self.corners as f64
    }

    /// The matches and their confirmations.
    pub fn support(&self) -> usize {
        self.found + 2 * self.confirmations
    }

    /// Whether these have clearly more than `factor` times the support of the `others`.
    pub fn outdo(&self, others: &Self, factor: f64) -> bool {
        self.support() as f64 >= factor * others.support() as f64 + LEAST_MATCHES as f64
    }
}
