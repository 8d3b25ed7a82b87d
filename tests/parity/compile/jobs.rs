//! The tasks with their default models.

use hashfield::fit::{FitOptions, Signal};
use hashfield::nerf::{Budget, NerfTrainer};
use hashfield::sdf::SdfTrainer;
use hashfield::{
    Bounds, Camera, ColorSpace, Device, FloatPicture, Frame, Lens, Mesh, MeshOptions, Picture, Pose, RenderOptions,
    Result, Scene, Volume,
};

/// Each task at a usual size.
pub const DEFAULTS: [(&str, Job); 6] = [
    ("nerf", photos(false, 1, Subject::CutOut)),
    ("open-nerf", photos(false, 16, Subject::Wall)),
    ("neus", photos(true, 16, Subject::Wall)),
    ("sdf", Job::Cloud(100)),
    ("image", Job::Image([768, 512], 3)),
    ("volume", Job::Volume([100; 3], 1)),
];

pub const fn photos(is_neus: bool, aabb_scale: u32, subject: Subject) -> Job {
    Job::Photos { is_neus, aabb_scale, detail: 800.0, lens: Lens::Pinhole, subject, count: 3 }
}

/// What photos show, as far as that changes the kernels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "only the shipped PTX needs them all"))]
pub enum Subject {
    CutOut,
    /// A spot before a plain colour.
    Backdrop([u8; 3]),
    /// Surroundings that give no points.
    Haze,
    /// Surroundings that do, from outside the unit cube and from within.
    Wall,
    Room,
}

impl Subject {
    const SIZE: [u32; 2] = [48, 32];
    /// How far a wall moves from one photo to the next, in pixels.
    const PARALLAX: u32 = 6;

    /// Photo `index` of a row of cameras that face a wall one unit away.
    fn frame(self, index: u32, detail: f64, lens: Lens) -> Result<Frame> {
        let [width, height] = Self::SIZE;
        let pixel = |[x, y]: [u32; 2]| match self {
            Self::CutOut => [200, 90, 30, if x.abs_diff(24) < 8 && y.abs_diff(16) < 8 { 255 } else { 0 }],
            Self::Backdrop(_) if x.abs_diff(24) < 8 && y.abs_diff(16) < 8 => [200, 90, 30, 255],
            Self::Backdrop([red, green, blue]) => [red, green, blue, 255],
            Self::Haze => [5 * x as u8, 90, 30, 255],
            Self::Wall | Self::Room => {
                let block = (x + Self::PARALLAX * index) / 2 * 100 + y / 2;
                (block.wrapping_mul(0x9e37_79b9).wrapping_pow(3) >> 8 | 255 << 24).to_le_bytes()
            }
        };
        let picture =
            Picture::new(Self::SIZE, (0..width * height).map(|at| pixel([at % width, at / width])).collect())?;
        let along = f64::from(Self::PARALLAX * index) / detail;
        let pose = Pose::look_at([1.0, along, 0.0], [0.0, along, 0.0], [0.0, 0.0, 1.0]);
        Frame::new(format!("{index}"), Camera::new(Self::SIZE, [detail; 2], lens).with_pose(pose), picture)
    }
}

/// A task with its default model, on an input of some shape.
#[derive(Clone, Copy, Debug)]
pub enum Job {
    /// `detail` is the pixels per unit of length.
    Photos {
        is_neus: bool,
        aabb_scale: u32,
        detail: f64,
        lens: Lens,
        subject: Subject,
        count: u32,
    },
    /// A point cloud with so many points along a side.
    Cloud(u32),
    Image([u32; 2], usize),
    Volume([u32; 3], usize),
}

impl Job {
    /// Does all that the command can do with it.
    pub fn run(self, device: &Device) -> Result<()> {
        let (views, coarse) =
            ([RenderOptions::new(), RenderOptions::new().normals()], MeshOptions::new().resolution(2));
        match self {
            Self::Photos { is_neus, aabb_scale, detail, lens, subject, count } => {
                let frames = (0..count).map(|index| subject.frame(index, detail, lens)).collect::<Result<Vec<_>>>()?;
                let camera = frames[0].camera().resized([4, 4]);
                // A long row of photos is a strip, of which each shows a small part.
                let center = if subject == Subject::Room { camera.pose.position } else { [0.0; 3] };
                let scene = Scene::new(frames, Vec::new())?.with_bounds(Bounds::new(
                    center,
                    if count < 10 { 1.0 } else { 3.0 },
                    aabb_scale,
                )?);
                let options = if is_neus { NerfTrainer::options().neus() } else { NerfTrainer::options() };
                if aabb_scale == 1 && !is_neus {
                    // An object's brief runs have fewer rays for each pixel.
                    options.clone().budget(Budget::Steps(1)).start(device, &scene)?.step()?;
                }
                let mut trainer = options.start(device, &scene)?;
                let has_points = trainer.model().summary()?.config["nerf"]["depth_prior"] != 0.0;
                assert_eq!(has_points, matches!(subject, Subject::Wall | Subject::Room), "{self:?}");
                trainer.step()?;
                views.iter().try_for_each(|view| trainer.model().render_with(&camera, view).map(drop))?;
                trainer.model().mesh(&coarse).map(drop)
            }
            Self::Cloud(side) => {
                let points = (0..side * side).map(|i| [i % side, i / side, i % 2].map(f64::from)).collect();
                let cloud =
                    Mesh::new(points, Vec::new())?.with_normals(vec![[0.0, 0.0, 1.0]; (side * side) as usize])?;
                let mut trainer = SdfTrainer::options().start(device, &cloud)?;
                trainer.step()?;
                let model = trainer.model();
                model.render(&model.orbit(1)[0].resized([4, 4]))?;
                model.query(&[[0.0; 3]])?;
                model.mesh(&coarse).map(drop)
            }
            Self::Image(size, channels) => {
                let values = vec![0.0; size.iter().product::<u32>() as usize * channels];
                fit(device, &FloatPicture::new(size, channels, ColorSpace::Srgb, values)?, [2; 2])
            }
            Self::Volume(size, channels) => {
                let values = vec![0.0; size.iter().product::<u32>() as usize * channels];
                fit(device, &Volume::new(size, channels, values)?, [2; 3])
            }
        }
    }
}

fn fit<S: Signal>(device: &Device, signal: &S, size: S::Size) -> Result<()> {
    let mut trainer = FitOptions::new().budget(Budget::Steps(1)).start(device, signal)?;
    trainer.step()?;
    trainer.into_model().render(size).map(drop)
}
