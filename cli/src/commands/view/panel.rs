//! The controls beside the view.

use eframe::egui::{DragValue, Grid, ProgressBar, RichText, Slider, TextEdit, Ui};

use super::export::Export;
use super::subject::Layer;
use super::window::Window;
use super::worker::Request;
use crate::report::{dimensions, grouped};
use crate::task::Task;

/// The steps of a drag over the whole of an axis. A crop is at least one of them thick.
const CROP_STEPS: f64 = 400.0;

impl Window {
    pub(super) fn panel(&mut self, ui: &mut Ui) {
        ui.add_space(6.0);
        ui.heading(self.setup.task.name());
        ui.label(&self.device);
        ui.label(self.shown.as_ref().map_or(String::new(), |shown| {
            format!("{} in {:.0} ms", dimensions(&shown.shot.camera.size), 1e3 * shown.time.as_secs_f64())
        }));
        ui.separator();
        self.view_controls(ui);
        if !self.setup.is_flat() {
            self.crop_controls(ui);
            ui.separator();
            self.keyframes.controls(ui, &mut self.navigator);
        }
        self.export_controls(ui);
        self.training_controls(ui);
        match &self.message {
            Some(Ok(news)) => drop(ui.label(news)),
            Some(Err(error)) => drop(ui.colored_label(ui.visuals().error_fg_color, error)),
            None => {}
        }
        ui.separator();
        ui.weak(match self.setup.is_flat() {
            true => "Drag to pan, and scroll to zoom.",
            false => "Drag to orbit, right-drag to pan, and scroll to zoom.",
        });
    }

    fn view_controls(&mut self, ui: &mut Ui) {
        let (controls, cameras) = (&mut self.controls, &self.setup.cameras);
        if !self.setup.is_flat() {
            ui.horizontal(|ui| {
                for (layer, name) in [(Layer::Color, "Colour"), (Layer::Depth, "Depth"), (Layer::Normals, "Normals")] {
                    ui.selectable_value(&mut controls.layer, layer, name);
                }
            });
        }
        if matches!(self.setup.task, Task::Volume | Task::Series) {
            ui.add(Slider::new(&mut controls.slice, 0.0..=1.0).text("Slice"));
        }
        if self.setup.times.is_some() {
            ui.add(Slider::new(&mut controls.time, 0.0..=1.0).text("Time"));
        }
        if self.setup.task == Task::Material {
            ui.add(Slider::new(&mut controls.slice, 0.0..=1.0).text("Coarseness"));
        }
        if ui.button("Reset the view").clicked() {
            self.navigator = self.setup.home;
        }
        ui.checkbox(&mut controls.is_white, "White background");
        if !cameras.is_empty() {
            ui.checkbox(&mut controls.shows_cameras, "Cameras");
            let slider = ui.add(Slider::new(&mut controls.camera, 1..=cameras.len()).text("Look through"));
            if slider.changed() || slider.dragged() {
                self.navigator.look_through(&cameras[controls.camera - 1]);
            }
        }
    }

    fn crop_controls(&mut self, ui: &mut Ui) {
        ui.checkbox(&mut self.controls.is_cropped, "Crop");
        if !self.controls.is_cropped {
            return;
        }
        let ([least, most], [low, high]) = (self.setup.extent, &mut self.controls.crop);
        let step = (most[0] - least[0]) / CROP_STEPS;
        Grid::new("crop").min_col_width(16.0).show(ui, |ui| {
            for (axis, name) in ["x", "y", "z"].into_iter().enumerate() {
                ui.label(name);
                ui.add(DragValue::new(&mut low[axis]).speed(step).range(least[axis]..=high[axis] - step));
                ui.add(DragValue::new(&mut high[axis]).speed(step).range(low[axis] + step..=most[axis]));
                ui.end_row();
            }
        });
        if ui.button("Copy for hashfield mesh").clicked() {
            let corners: Vec<_> = self.controls.crop.as_flattened().iter().map(f64::to_string).collect();
            ui.ctx().copy_text(format!("--crop {}", corners.join(",")));
        }
    }

    fn export_controls(&mut self, ui: &mut Ui) {
        ui.separator();
        ui.horizontal(|ui| {
            if let (true, Some(shot)) = (ui.button("Export").clicked(), self.asked) {
                self.message = Some(Ok("Exporting".into()));
                let (file, path) = (self.controls.export.clone().into(), self.keyframes.path());
                self.request(Request::Export(Export { file, shot, path }));
            }
            ui.add(TextEdit::singleline(&mut self.controls.export).desired_width(f32::INFINITY));
        });
        if !self.setup.is_flat() {
            ui.weak("The view as .png, the path as .json, its film as .mp4 or .gif, or the mesh as .glb");
        }
    }

    fn training_controls(&mut self, ui: &mut Ui) {
        let Some(progress) = &self.progress else { return };
        ui.separator();
        let is_finished = progress.finished;
        let text = format!("step {}, {:.1} s", grouped(progress.steps), progress.seconds);
        ui.add(ProgressBar::new(progress.fraction as f32).text(text));
        ui.label(RichText::new(format!("loss {:.2e}", progress.loss)).monospace());
        self.plot.show(ui);
        if is_finished {
            ui.label("Training has finished.");
        } else if ui.button(if self.controls.is_paused { "Resume" } else { "Pause" }).clicked() {
            self.toggle_pause();
        }
        ui.horizontal(|ui| {
            if ui.button("Save").clicked() {
                self.message = None;
                self.request(Request::Save(self.controls.destination.clone().into()));
            }
            ui.add(TextEdit::singleline(&mut self.controls.destination).desired_width(f32::INFINITY));
        });
    }
}
