//! All of a run that depends on which frames it has, and so is made anew when some are added.

use super::control;
use super::photos::Photos;
use super::refine::{Corrections, Refiner};
use super::step::Step;
use super::views::Views;
use super::{Nerf, memory, motion};
use crate::graph::{Program, Random};
use crate::model::Training;
use crate::rays::{LensKinds, Survey};
use crate::tasks::neus::points::Sightings;
use crate::{Array, Graph, Result};

/// Rays' gradients are summed, and divided by the rays that a batch usually has: one for this many samples.
pub(super) const USUAL_RAY_SAMPLES: u32 = 16;

pub(super) struct Feed {
    pub views: Views,
    /// The cells that may hold anything.
    pub seen: Vec<u32>,
    pub survey: Survey,
    /// The survey's update.
    pub probe: Program,
    pub photos: Photos,
    pub refiner: Option<Refiner>,
    /// Each image's, if the scene moves.
    pub moments: Option<Vec<f32>>,
    pub step: Program,
}

impl Feed {
    /// With a survey that has yet to probe the cells that are `seen`. The `earlier` photos are those of the first
    /// views. Also gives the corrections that the model is to have from now on.
    pub fn new(
        (model, training, control): (&Nerf, &Training, &Array),
        views: Views,
        seen: Vec<u32>,
        earlier: Option<&Photos>,
    ) -> Result<(Self, Option<Corrections>)> {
        let (device, settings) = (model.device(), &model.recipe.settings);
        let images = views.images(&model.bounds, settings.depth_weight > 0.0);
        let (refiner, corrections) = Refiner::of(model, &images)?.unzip();

        let (survey, update) = (Survey::within(&model.grid, &seen)?, Graph::training(training));
        survey.record(&update, |position| {
            let thread = position[0].thread();
            // A cell is occupied if it is at any moment. The point is drawn anew for each round.
            let drawn = Random::new(position[0].to_bits(), &[position[1].to_bits()]).uniform();
            let moment = motion::MIDDLE + (2.0 * drawn - 1.0) * thread.first(control).real(control::WINDOW);
            let presence = model.radiance.presence(model.at_moment(moment), position, settings);
            // A survey leaves a cell alone where it finds no number.
            thread.follows_a_fault().select_int(f32::NAN.to_bits(), presence.to_bits()).as_real_bits()
        })?;
        let probe = update.compile()?;

        let is_pinned = model.recipe.neus.is_some_and(|neus| neus.points > 0.0);
        let sightings = if is_pinned { Sightings::upload(device, &views.sightings())? } else { None };
        let cameras: Vec<_> = images.iter().map(|image| image.camera).collect();
        let moments: Option<Vec<_>> = model.times().map(|_| cameras.iter().map(|it| model.moment_of(it)).collect());
        let uploaded = moments.as_ref().map(|moments| Array::new(device, 1, moments)).transpose()?;
        let step = Step {
            model,
            control,
            refiner: refiner.as_ref(),
            sightings: sightings.as_ref(),
            moments: uploaded.as_ref(),
        };
        let (lenses, tone) = (LensKinds::of(&cameras), settings.tone());
        let lenses = if refiner.as_ref().is_some_and(Refiner::recalibrates) { lenses.recalibrated() } else { lenses };
        let (step, mut photos) =
            memory::fit(device, (&cameras, tone.words()), model.radiance.parameters(), |stride| {
                let photos = Photos::new(device, &images, lenses.clone(), tone, stride)?;
                Ok((step.compile(training, &photos)?, photos))
            })?;
        photos.fill(&images, earlier, model.spent.steps, settings.batch / USUAL_RAY_SAMPLES)?;
        photos.ranges.write_words(0, &views.ranges())?;
        refiner.iter().try_for_each(|refiner| refiner.place(&photos))?;
        control.write_words(control::TURNS as usize, &[photos.turns.rows() as u32])?;
        Ok((Self { views, seen, survey, probe, photos, refiner, moments, step }, corrections))
    }
}
