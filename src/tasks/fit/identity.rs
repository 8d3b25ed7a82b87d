//! Telling the signal that a model was trained on from another.

use crate::Checkpoint;
use crate::Result;

use super::domain::Domain;
use super::raster::Values;
use super::{Account, Signal};
use crate::tasks::thumbnail::{RESAMPLED, Thumbnail, another_subject};

/// Of what the field is to give for these `samples`, so that neither an offset nor fill values drown the rest.
pub(super) fn thumbnail<S: Signal>(domain: &Domain<S>, size: S::Size, samples: &Values) -> Thumbnail {
    let (targets, line) = (domain.targets(samples), size.as_ref()[0] as usize * samples.channels);
    let lines = (0..samples.count()).step_by(line).map(|first| targets(first..first + line));
    Thumbnail::of_lines(size.as_ref(), samples.channels, lines)
}

impl<S: Signal> Account<S> {
    /// The account of the model in `checkpoint`, once it goes on with a signal of this `size` and `label`.
    ///
    /// # Errors
    /// If it is known to be of another signal, and this is no `warm_start`.
    pub(super) fn resumed(
        self,
        checkpoint: &Checkpoint,
        (size, label, samples): (S::Size, S::Label, &Values),
        warm_start: bool,
    ) -> Result<Self> {
        let saved = self.thumbnail.as_ref().filter(|_| !warm_start);
        let domain = match saved {
            Some(_) => self.domain.continued(size, samples),
            // The config's resolutions were worked out from the first size.
            None => Domain { size: self.domain.size, ..Domain::new(size, label, samples) },
        };
        let thumbnail = thumbnail(&domain, size, samples);
        if saved.is_some_and(|saved| !saved.resembles(&thumbnail, RESAMPLED, std::iter::repeat(1.0))) {
            let evidence = format!("the {} shows something else, or its values have another range", S::KIND);
            return Err(another_subject(checkpoint, &evidence));
        }
        Ok(Self { domain, thumbnail: Some(thumbnail), ..self })
    }
}
