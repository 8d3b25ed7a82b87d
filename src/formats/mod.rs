//! Readers for what other tools write. Each turns its pose files into one [`Listing`].

mod locate;
mod transforms;

use std::path::{Path, PathBuf};

use hashfield_core::{Error, Result};

pub(crate) use locate::natural_order;
use locate::{entries, file_name, image_folders, is_image};

use crate::scene::Hints;
use crate::{Camera, Lens, Pose};

/// What a scene's pose files say, before any image is opened.
pub(crate) struct Listing {
    pub format: &'static str,
    /// Not empty.
    pub views: Vec<View>,
    pub hints: Hints,
    pub notes: Vec<String>,
}

/// One listed image.
pub(crate) struct View {
    pub name: String,
    /// Where the image is, or why the view cannot be used.
    pub image: Result<PathBuf, String>,
    pub mask: Option<Mask>,
    /// The colours that stand for transparency.
    pub key_colors: Vec<[u8; 3]>,
    pub split: Split,
    pub intrinsics: Intrinsics,
    pub pose: Pose,
}

/// An image that says which pixels of another to leave out.
#[derive(Clone, Debug)]
pub(crate) struct Mask {
    pub path: PathBuf,
    /// instant-ngp leaves out the white pixels; everyone else the black ones.
    pub white_hides: bool,
}

/// What a view is listed for, from the weakest claim on its image to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Split {
    Train,
    Validation,
    Test,
}

/// A camera as far as its file describes it. The rest follows from the image's size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Intrinsics {
    /// The size that the values in pixels refer to.
    pub size: Option<[u32; 2]>,
    /// Along x and y. One that is missing equals the other.
    pub focal: [Option<Focal>; 2],
    pub principal: [Option<f64>; 2],
    pub lens: Lens,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Focal {
    Pixels(f64),
    /// The picture's extent on the image plane: 2·tan(fov/2) for a pinhole.
    Extent(f64),
}

impl View {
    fn new(name: &str, intrinsics: Intrinsics, pose: Pose) -> Self {
        let name = Self::clean_name(name);
        let image = Err("the image is missing".to_owned());
        Self {
            name,
            image,
            mask: None,
            key_colors: Vec::new(),
            split: Split::Train,
            intrinsics,
            pose,
        }
    }

    fn clean_name(name: &str) -> String {
        name.trim().replace('\\', "/").trim_start_matches("./").to_owned()
    }

    /// The camera for an image of this size, which may be a resized copy of the one that was calibrated.
    pub fn camera(&self, size: [u32; 2]) -> Result<Camera> {
        let Intrinsics { size: stated, focal, principal, lens } = self.intrinsics;
        let stated = stated.unwrap_or(size);
        let [x, y] = [0, 1].map(|i| {
            focal[i].map(|focal| match focal {
                Focal::Pixels(pixels) => pixels,
                Focal::Extent(extent) => f64::from(stated[i]) / extent,
            })
        });
        let mut camera =
            Camera::new(stated, [x.or(y), y.or(x)].map(Option::unwrap_or_default), lens);
        camera.principal = [0, 1].map(|i| principal[i].unwrap_or(camera.principal[i]));
        let camera =
            if stated == size { camera } else { camera.resized(size) }.with_pose(self.pose);
        camera.validate().map(|()| camera)
    }
}

/// Reads the scene in a folder, or the one that a pose file belongs to. `images` is where the photos are.
pub(crate) fn read(path: &Path, images: Option<&Path>) -> Result<Listing> {
    if let Some(images) = images {
        std::fs::read_dir(images).map_err(|cause| Error::file(images, cause))?;
    }
    if !std::fs::metadata(path).map_err(|cause| Error::file(path, cause))?.is_dir() {
        return transforms::read(&transforms::with_siblings(path), images);
    }
    std::fs::read_dir(path).map_err(|cause| Error::file(path, cause))?;
    let files = transforms::find(path)?;
    if !files.is_empty() {
        return transforms::read(&files, images);
    }
    Err(no_poses(path))
}

/// As [`read`], but a file stands for itself and not for its scene.
pub(crate) fn read_alone(path: &Path) -> Result<Listing> {
    if path.is_file() {
        return transforms::read(&[(path.to_owned(), Split::Train)], None);
    }
    read(path, None)
}

fn no_poses(folder: &Path) -> Error {
    let folders = image_folders(folder).into_iter().chain([folder.to_owned()]);
    let photos = folders
        .map(|folder| (entries(&folder).iter().filter(|p| is_image(p)).count(), folder))
        .find(|f| f.0 > 0);
    let mut cause = "no camera poses here: expected transforms.json, a COLMAP model (sparse/0) or poses_bounds.npy".to_owned();
    if let Some((count, photos)) = photos {
        cause += &format!(
            ". To compute poses for its {count} images, install COLMAP and run: \
             colmap automatic_reconstructor --workspace_path \"{}\" --image_path \"{}\" --dense 0",
            folder.display(),
            photos.display()
        );
    } else if let Some(scene) =
        entries(folder).iter().find(|inner| transforms::find(inner).is_ok_and(|f| !f.is_empty()))
    {
        cause += &format!(". Did you mean its folder {}?", file_name(scene));
    }
    Error::file(folder, cause)
}
