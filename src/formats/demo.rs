//! The demo scene as files.

use std::path::Path;

use hashfield_core::{Error, Result, file};
use rayon::prelude::*;
use serde_json::json;

use crate::Frame;
use crate::demo::{Demo, FIELD_OF_VIEW};

impl Demo {
    /// Traces all views into a folder, in the layout of the Blender scenes: `transforms_train.json`,
    /// `transforms_test.json`, `train/` and `test/`. Files of the same names are replaced, each atomically.
    ///
    /// # Errors
    /// As [`scene`](Self::scene), or if a file cannot be written.
    pub fn write(&self, folder: impl AsRef<Path>) -> Result<()> {
        let (folder, scene) = (folder.as_ref(), self.scene()?);
        for (split, frames) in [("train", scene.train()), ("test", scene.test())] {
            let images = folder.join(split);
            std::fs::create_dir_all(&images).map_err(|cause| Error::file(&images, cause))?;
            frames.par_iter().try_for_each(|frame| frame.load()?.save(folder.join(frame.name())))?;
            let entry = |frame: &Frame| {
                let [x, y, z] = frame.camera().pose.to_opengl();
                let stem = frame.name().trim_end_matches(".png");
                let mut entry =
                    json!({ "file_path": format!("./{stem}"), "transform_matrix": [x, y, z, [0, 0, 0, 1]] });
                frame.camera().time.into_iter().for_each(|time| entry["time"] = time.into());
                entry
            };
            let poses =
                json!({ "camera_angle_x": FIELD_OF_VIEW, "frames": frames.iter().map(entry).collect::<Vec<_>>() });
            let path = folder.join(format!("transforms_{split}.json"));
            file::replace(&path, |file| writeln!(file, "{poses:#}")).map_err(|cause| Error::file(&path, cause))?;
        }
        Ok(())
    }
}
