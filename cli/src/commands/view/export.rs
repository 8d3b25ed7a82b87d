//! Writing what the window shows.

use std::path::PathBuf;

use hashfield::export::Film;
use hashfield::{Camera, CameraPath, ColorSpace, Error, FloatPicture, Mesh, Result};

use super::subject::{Shot, Subject};
use crate::outputs::{Kind, Outputs};
use crate::{files, interrupt};

const FPS: f64 = 30.0;

/// What to write. The file's extension says whether that is the picture, the path, a film along it, or the mesh.
pub struct Export {
    pub file: PathBuf,
    pub shot: Shot,
    pub path: Option<CameraPath>,
}

impl Export {
    pub fn write(&self, subject: &dyn Subject, outputs: &Outputs) -> Result<()> {
        let Self { file, shot, path } = self;
        let path = || path.as_ref().ok_or_else(|| Error::file(file, "add a keyframe first"));
        let picture = |camera: Camera| {
            let shot = Shot { camera, ..*shot };
            let values =
                shot.develop(subject.render(&shot)?).into_flattened().into_iter().map(|it| f32::from(it) / 255.0);
            FloatPicture::new(camera.size, 4, ColorSpace::Srgb, values.collect())
        };
        let write = |save: &dyn Fn(&std::path::Path) -> Result<()>| {
            files::prepare_folder(files::folder_of(file)).and_then(|()| outputs.write(file, Kind::Result, save))
        };
        outputs.check(file, Kind::Result)?;
        match files::extension(file).as_str() {
            "png" => write(&|file| picture(shot.camera)?.save(file)),
            // Like poses, it takes work to make again, so an earlier one is kept.
            "json" => outputs.write(file, Kind::Poses, |file| path()?.save(file, shot.camera.size)),
            film if Film::WRITES.contains(&film) => write(&|file| {
                let frame = |camera| {
                    if interrupt::is_requested() { Err(Error::invalid("interrupted")) } else { picture(camera) }
                };
                Film::new(FPS)?.save(file, path()?.cameras(FPS, shot.camera.size)?.into_iter().map(frame))
            }),
            mesh if Mesh::WRITES.contains(&mesh) => outputs.write_all(&subject.mesh(shot.crop)?.encode(file)?),
            _ => Err(Error::file(file, "end the name in .png, .json, .mp4, .gif, .glb, .obj or .ply")),
        }
    }
}
