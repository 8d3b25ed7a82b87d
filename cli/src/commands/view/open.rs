//! From the command line to a model, and to how it is first shown.

use glam::DVec3;
use hashfield::fit::{Fit, Signal};
use hashfield::nerf::Nerf;
use hashfield::sdf::Sdf;
use hashfield::{Bounds, Camera, Device, FloatPicture, Material, Result, Scene, Series, Volume};

use super::View;
use super::navigator::Navigator;
use super::subject::{Fitted, Shot, Subject};
use crate::outputs::Outputs;
use crate::task::Task;

/// A picture that is wider than this, over its height, starts smaller, so that all of it is in the new window.
const FIRST_ASPECT: f64 = 1.15;

/// What the window knows of a model.
pub struct ViewSetup {
    pub task: Task,
    /// Where the view starts.
    pub home: Navigator,
    /// The lowest and highest corners of the model's box, in the input's frame.
    pub extent: [[f64; 3]; 2],
    pub cameras: Vec<Camera>,
    /// The first and the last, if the model moves.
    pub times: Option<[f64; 2]>,
    bounds: Option<Bounds>,
}

impl ViewSetup {
    fn in_space(task: Task, bounds: &Bounds, orbit: &[Camera]) -> Self {
        let (center, side) = (DVec3::from(bounds.center()), bounds.scale().recip());
        let extent = [-0.5, 0.5].map(|half| (center + half * side * f64::from(bounds.aabb_scale())).into());
        let home = Navigator::around(center, side, [&orbit[0], &orbit[1]]);
        Self { task, home, extent, cameras: Vec::new(), times: None, bounds: Some(*bounds) }
    }

    fn of_photos(model: &Nerf) -> Self {
        Self { times: model.times(), ..Self::in_space(Task::of_nerf(model), model.bounds(), &model.orbit(4)) }
    }

    fn flat(task: Task, size: &[u32]) -> Self {
        let [width, height] = [size[0], size[1]].map(f64::from);
        let extent = [[0.0; 3], [width, height, 0.0]];
        let mut home = Navigator::facing(width, height);
        home.zoom((FIRST_ASPECT * height / width).min(1.0), [0.0; 2]);
        Self {
            task,
            home,
            extent,
            cameras: Vec::new(),
            times: (task == Task::Series).then_some([0.0, 1.0]),
            bounds: None,
        }
    }

    pub fn is_flat(&self) -> bool {
        self.task.is_flat()
    }
}

type Opened = (Device, Box<dyn Subject>, ViewSetup);

impl View {
    /// Loads the model or sets its training up, and compiles what renders it.
    pub(super) fn open(&self, task: Task, is_model: bool, outputs: &Outputs) -> Result<Opened> {
        let (device, subject, mut setup) = if is_model { self.load(task)? } else { self.start(task, outputs)? };
        let camera = setup.home.camera([8, 8]);
        if let Some(file) = &self.cameras {
            let named = match &setup.bounds {
                Some(bounds) => Scene::open_cameras_for(bounds, file, camera.size)?,
                None => Scene::open_cameras(file, camera.size)?,
            };
            setup.cameras = named.into_iter().map(|(_, camera)| camera).collect();
        }
        subject.render(&Shot::new(camera))?;
        Ok((device, subject, setup))
    }

    fn load(&self, task: Task) -> Result<Opened> {
        let device = self.setup.device.open()?;
        match task {
            Task::Nerf | Task::Neus => {
                let model = Nerf::load(&device, &self.path)?;
                let setup = ViewSetup::of_photos(&model);
                Ok((device, Box::new(model), setup))
            }
            Task::Sdf => {
                let model = Sdf::load(&device, &self.path)?;
                let setup = ViewSetup::in_space(task, model.bounds(), &model.orbit(4));
                Ok((device, Box::new(model), setup))
            }
            Task::Image => self.load_fit::<FloatPicture>(task, device),
            Task::Volume => self.load_fit::<Volume>(task, device),
            Task::Series => self.load_fit::<Series>(task, device),
            Task::Material => self.load_fit::<Material>(task, device),
        }
    }

    fn load_fit<S: Signal + 'static>(&self, task: Task, device: Device) -> Result<Opened>
    where
        Fit<S>: Send,
    {
        let model = Fit::<S>::load(&device, &self.path)?;
        let setup = ViewSetup::flat(task, model.size().as_ref());
        Ok((device, Box::new(Fitted { model, extent: setup.extent[1] }), setup))
    }

    fn start(&self, task: Task, outputs: &Outputs) -> Result<Opened> {
        match task {
            Task::Nerf | Task::Neus => {
                let scene = self.setup.scene(&self.path, outputs)?;
                let (device, trainer) = self.setup.nerf(&scene)?;
                let model = trainer.model();
                let mut setup = ViewSetup::of_photos(model);
                setup.cameras = scene.train().iter().map(|frame| *frame.camera()).collect();
                Ok((device, Box::new(trainer), setup))
            }
            Task::Sdf => {
                let (device, trainer) = self.setup.sdf(&crate::surfaces::open(&self.path)?)?;
                let setup = ViewSetup::in_space(task, trainer.model().bounds(), &trainer.model().orbit(4));
                Ok((device, Box::new(trainer), setup))
            }
            Task::Image => {
                let picture = FloatPicture::open(&self.path)?;
                let ((device, model), setup) =
                    (self.setup.fit(task, &picture)?, ViewSetup::flat(task, &picture.size()));
                Ok((device, Box::new(Fitted { model, extent: setup.extent[1] }), setup))
            }
            Task::Material => {
                let material = self.setup.material(&self.path, outputs)?;
                let ((device, model), setup) =
                    (self.setup.fit(task, &material)?, ViewSetup::flat(task, &material.size()));
                Ok((device, Box::new(Fitted { model, extent: setup.extent[1] }), setup))
            }
            Task::Series => {
                let series = self.setup.series(&self.path, outputs)?;
                let ((device, model), setup) = (self.setup.fit(task, &series)?, ViewSetup::flat(task, &series.size()));
                Ok((device, Box::new(Fitted { model, extent: setup.extent[1] }), setup))
            }
            Task::Volume => {
                let volume = self.setup.reading.volume(&self.path)?;
                let ((device, model), setup) = (self.setup.fit(task, &volume)?, ViewSetup::flat(task, &volume.size()));
                Ok((device, Box::new(Fitted { model, extent: setup.extent[1] }), setup))
            }
        }
    }
}
