//! The window: input goes to the worker as a shot, and its pictures come back.

use std::path::Path;
use std::sync::mpsc::TryRecvError;
use std::time::Duration;

use eframe::egui::{
    self, Align2, CentralPanel, Color32, ColorImage, Context, FontId, Key, PointerButton, Rect, Response, ScrollArea,
    Sense, TextureHandle, TextureOptions, Ui, Vec2, ViewportCommand, pos2,
};
use hashfield::Device;

use super::keyframes::Keyframes;
use super::navigator::Navigator;
use super::open::ViewSetup;
use super::overlay::Overlay;
use super::plot::Plot;
use super::subject::{Layer, Shot};
use super::worker::{Event, Link, Picture, Request};
use crate::report::describe;
use crate::task::Task;
use crate::training::Progress;

const PANEL_WIDTH: f32 = 250.0;

/// The scrolling that doubles the magnification, in points.
const DOUBLING_SCROLL: f32 = 250.0;

pub struct Window {
    link: Link,
    pub setup: ViewSetup,
    pub device: String,
    pub navigator: Navigator,
    pub controls: Controls,
    pub keyframes: Keyframes,
    /// The last shot that was asked for.
    pub asked: Option<Shot>,
    pub shown: Option<Shown>,
    /// Present once the model has trained.
    pub progress: Option<Progress>,
    pub plot: Plot,
    /// The last thing that was saved, or went wrong.
    pub message: Option<Result<String, String>>,
}

/// What the panel sets.
pub struct Controls {
    pub layer: Layer,
    pub is_cropped: bool,
    pub crop: [[f64; 3]; 2],
    pub slice: f32,
    /// From the first time to the last.
    pub time: f64,
    pub shows_cameras: bool,
    /// The camera that was last looked through, from 1.
    pub camera: usize,
    pub is_white: bool,
    pub is_paused: bool,
    pub destination: String,
    /// The file to export to.
    pub export: String,
}

/// The picture on the screen.
pub struct Shown {
    texture: TextureHandle,
    pub shot: Shot,
    pub time: Duration,
    is_blank: bool,
}

impl Window {
    pub fn new(link: Link, setup: ViewSetup, device: &Device, destination: &Path) -> Self {
        let controls = Controls {
            layer: Layer::Color,
            is_cropped: false,
            crop: setup.extent,
            time: 0.5,
            slice: if setup.task == Task::Material { 0.0 } else { 0.5 },
            shows_cameras: false,
            camera: 1,
            is_white: false,
            is_paused: false,
            destination: destination.display().to_string(),
            export: "view.png".into(),
        };
        let (navigator, device, plot) = (setup.home, describe(device), Plot::new());
        Self {
            link,
            setup,
            device,
            navigator,
            controls,
            keyframes: Keyframes::default(),
            asked: None,
            shown: None,
            progress: None,
            plot,
            message: None,
        }
    }

    pub fn request(&self, request: Request) {
        // If the worker has ended, the window is about to close.
        _ = self.link.requests.send(request);
    }

    pub fn toggle_pause(&mut self) {
        self.controls.is_paused ^= true;
        self.request(Request::Pause(self.controls.is_paused));
    }

    fn show(&mut self, context: &Context, Picture { shot, pixels, time, is_blank }: Picture) {
        let size = shot.camera.size.map(|side| side as usize);
        let image = ColorImage::from_rgba_premultiplied(size, pixels.as_flattened());
        self.shown =
            Some(Shown { texture: context.load_texture("view", image, TextureOptions::LINEAR), shot, time, is_blank });
    }

    fn keys(&mut self, ui: &Ui) {
        let pressed = |key| !ui.ctx().egui_wants_keyboard_input() && ui.input(|input| input.key_pressed(key));
        if pressed(Key::Space) {
            self.toggle_pause();
        }
        if pressed(Key::K) && !self.setup.is_flat() {
            self.keyframes.add(&self.navigator);
        }
        if pressed(Key::R) {
            self.navigator = self.setup.home;
        }
        for (key, layer) in [(Key::Num1, Layer::Color), (Key::Num2, Layer::Depth), (Key::Num3, Layer::Normals)] {
            if pressed(key) && !self.setup.is_flat() {
                self.controls.layer = layer;
            }
        }
    }

    fn navigate(&mut self, ui: &Ui, view: &Response) {
        let in_heights = |offset: Vec2| [offset.x, offset.y].map(|points| f64::from(points / view.rect.height()));
        let (has_shift, scroll, pinch) =
            ui.input(|input| (input.modifiers.shift, input.smooth_scroll_delta().y, input.zoom_delta()));
        match view.drag_delta() {
            drag if drag == Vec2::ZERO => {}
            drag if view.dragged_by(PointerButton::Primary) && !has_shift && !self.setup.is_flat() => {
                self.navigator.orbit(in_heights(drag));
            }
            drag => self.navigator.pan(in_heights(drag)),
        }
        let factor = pinch * (scroll / DOUBLING_SCROLL).exp2();
        if let Some(pointer) = view.hover_pos().filter(|_| factor != 1.0) {
            let fixed = if self.setup.is_flat() { pointer - view.rect.center() } else { Vec2::ZERO };
            self.navigator.zoom(factor.into(), in_heights(fixed));
        }
    }

    fn view(&mut self, ui: &mut Ui) {
        let (view, painter) = ui.allocate_painter(ui.available_size().max(Vec2::splat(1.0)), Sense::drag());
        self.navigate(ui, &view);
        let is_playing = self.keyframes.play(&mut self.navigator);
        if is_playing {
            ui.ctx().request_repaint();
        }
        let Controls { layer, is_cropped, crop, slice, time, shows_cameras, is_white, .. } = self.controls;
        let (pixels, most) = (view.rect.size() * ui.pixels_per_point(), ui.input(|input| input.max_texture_side));
        let pixels = pixels * (most as f32 / pixels.max_elem()).min(1.0);
        let mut camera = self.navigator.camera([pixels.x, pixels.y].map(|side| (side as u32).max(1)));
        camera.time = self.setup.times.map(|[first, last]| first + time * (last - first));
        let shot = Shot { camera, layer, crop: is_cropped.then_some(crop), slice };
        if self.asked.replace(shot) != Some(shot) {
            self.request(Request::Show(shot));
        }

        painter.rect_filled(view.rect, 0.0, if is_white { Color32::WHITE } else { Color32::BLACK });
        let say =
            |text| painter.text(view.rect.center(), Align2::CENTER_CENTER, text, FontId::default(), Color32::GRAY);
        let Some(shown) = &self.shown else {
            say("Waiting for the device");
            return;
        };
        if shown.is_blank {
            say("Nothing is in view. R goes back.");
        }
        painter.image(
            shown.texture.id(),
            view.rect,
            Rect::from_min_max(pos2(0.0, 0.0), pos2(1.0, 1.0)),
            Color32::WHITE,
        );
        // By the picture's camera and not the latest, or lines would run ahead of what they stand on.
        let overlay = Overlay::new(&painter, view.rect, shown.shot.camera, self.navigator.distance());
        if shows_cameras {
            self.setup.cameras.iter().for_each(|camera| overlay.camera(camera, self.navigator.size()));
        }
        if !is_playing {
            self.keyframes.cameras().for_each(|camera| overlay.camera(camera, self.navigator.size()));
        }
        shown.shot.crop.into_iter().for_each(|crop| overlay.crop(crop));
    }
}

impl eframe::App for Window {
    /// Runs even while the window is hidden, so that events never pile up.
    fn logic(&mut self, context: &Context, _: &mut eframe::Frame) {
        let mut latest = None;
        loop {
            match self.link.events.try_recv() {
                Ok(Event::Picture(picture)) => latest = Some(picture),
                Ok(Event::Progress(progress)) => {
                    self.plot.add(progress.steps, progress.loss);
                    self.progress = Some(progress);
                }
                Ok(Event::Saved(path)) => self.message = Some(Ok(format!("Saved {}", path.display()))),
                Ok(Event::Failed(error)) => self.message = Some(Err(error.to_string())),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return context.send_viewport_cmd(ViewportCommand::Close),
            }
        }
        latest.into_iter().for_each(|picture| self.show(context, picture));
    }

    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.keys(ui);
        let panel = egui::Panel::left("controls").exact_size(PANEL_WIDTH).resizable(false);
        panel.show(ui, |ui| ScrollArea::vertical().show(ui, |ui| self.panel(ui)));
        CentralPanel::no_frame().show(ui, |ui| self.view(ui));
    }
}
