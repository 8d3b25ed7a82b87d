//! The camera path that is being made in the window.

use std::time::Instant;

use eframe::egui::{Button, DragValue, Ui};
use hashfield::{Camera, CameraPath, Keyframe};

use super::navigator::Navigator;

/// From one keyframe to a new one.
const SECONDS: f64 = 2.0;

/// The least time between two.
const LEAST_SECONDS: f64 = 0.1;

#[derive(Default)]
pub struct Keyframes {
    /// Each view, and the seconds that it takes to get there from the one before.
    stops: Vec<(Camera, f64)>,
    playing_since: Option<Instant>,
}

impl Keyframes {
    pub fn add(&mut self, navigator: &Navigator) {
        self.stops.push((navigator.camera([16, 9]), SECONDS));
    }

    pub fn cameras(&self) -> impl Iterator<Item = &Camera> {
        self.stops.iter().map(|(camera, _)| camera)
    }

    /// `None` without a keyframe.
    pub fn path(&self) -> Option<CameraPath> {
        let mut time = -self.stops.first()?.1;
        let keyframe = |(camera, seconds): &(Camera, f64)| {
            time += seconds;
            Keyframe::of(camera, time)
        };
        CameraPath::new(self.stops.iter().map(keyframe).collect()).ok()
    }

    /// Moves the camera along the path while that plays, and says whether it does.
    pub fn play(&mut self, navigator: &mut Navigator) -> bool {
        let Some((start, path)) = self.playing_since.zip(self.path()) else { return false };
        let seconds = start.elapsed().as_secs_f64();
        navigator.look_through(&path.camera(seconds, [16, 9]));
        self.playing_since.take_if(|_| seconds >= path.seconds());
        true
    }

    pub fn controls(&mut self, ui: &mut Ui, navigator: &mut Navigator) {
        ui.horizontal(|ui| {
            if ui.button("Add keyframe").clicked() {
                self.add(navigator);
            }
            let label = if self.playing_since.is_some() { "Stop" } else { "Play" };
            if ui.add_enabled(self.stops.len() > 1, Button::new(label)).clicked() {
                self.playing_since = self.playing_since.is_none().then(Instant::now);
            }
        });
        let mut number = 0;
        self.stops.retain_mut(|(camera, seconds)| {
            number += 1;
            let row = ui.horizontal(|ui| {
                if ui.button(format!("Go to {number}")).clicked() {
                    navigator.look_through(camera);
                }
                let is_removed = ui.button("Remove").clicked();
                if number > 1 {
                    ui.add(
                        DragValue::new(seconds).speed(0.05).range(LEAST_SECONDS..=60.0).prefix("after ").suffix(" s"),
                    );
                }
                !is_removed
            });
            row.inner
        });
    }
}
