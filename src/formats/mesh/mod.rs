//! Mesh and point-cloud files.
//!
//! Nothing is allocated on a header's word: memory grows only with the data that is there.

mod glb;
mod obj;
mod ply;
mod polygon;
mod stl;

use std::path::Path;

use hashfield_core::{Error, Result, file};

use crate::Mesh;
use crate::formats::MAX_FILE_BYTES;

/// The error is what is wrong with the file, and where in it.
type Parsed<T> = std::result::Result<T, String>;

/// What a file lists, before it is checked.
#[derive(Default)]
struct Listing {
    positions: Vec<[f64; 3]>,
    /// These two are ignored unless there is one for each position.
    normals: Vec<[f32; 3]>,
    colors: Vec<[u8; 3]>,
    /// The faces' vertices, counted from 0, and how many each face has.
    corners: Vec<u32>,
    faces: Vec<u32>,
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub(crate) fn read(path: &Path) -> Result<Mesh> {
    let fail = |cause: String| Error::file(path, cause);
    file::open(path, MAX_FILE_BYTES).map_err(|cause| Error::file(path, cause))?;
    let parse = match extension(path).as_str() {
        "obj" => obj::read,
        "ply" => ply::read,
        "stl" => stl::read,
        _ => return Err(fail("a mesh or point cloud must be an .obj, .ply or .stl file".into())),
    };
    let bytes = file::read(path, MAX_FILE_BYTES).map_err(|cause| Error::file(path, cause))?;
    if bytes.is_empty() {
        return Err(fail("the file is empty".into()));
    }
    if bytes.starts_with(b"version https://git-lfs") {
        return Err(fail("this is a Git LFS pointer; `git lfs pull` fetches the file".into()));
    }
    parse(bytes).map_err(fail)?.into_mesh(path).map_err(|cause| Error::file(path, cause))
}

pub(crate) fn write(mesh: &Mesh, path: &Path) -> Result<()> {
    let encode = match extension(path).as_str() {
        "ply" => ply::write,
        "obj" => obj::write,
        "glb" => glb::write,
        _ => return Err(Error::file(path, "a mesh's name must end in .ply, .obj or .glb")),
    };
    file::replace(path, |file| encode(mesh, file))
        .map_err(|cause| Error::file(path, format!("cannot write the mesh: {cause}")))
}

impl Listing {
    fn into_mesh(self, path: &Path) -> Result<Mesh> {
        let Self { mut positions, mut normals, mut colors, corners, faces } = self;
        let count = positions.len();
        let (mut triangles, mut rest) = (Vec::new(), corners.as_slice());
        for (size, number) in faces.into_iter().zip(1u64..) {
            let face = rest.split_off(..size as usize).unwrap_or_default();
            if face.iter().any(|&vertex| vertex as usize >= count) {
                return Err(Error::invalid(format!("face {number} uses a vertex beyond the {count} that there are")));
            }
            polygon::triangulate(face, &positions, &mut triangles);
        }
        // Scanners mark the pixels that saw nothing with NaN.
        let is_finite: Vec<_> = positions.iter().map(|p| p.iter().all(|x| x.is_finite())).collect();
        let lost = is_finite.iter().filter(|&&is_finite| !is_finite).count();
        positions.as_flattened_mut().iter_mut().filter(|x| !x.is_finite()).for_each(|x| *x = 0.0);
        if normals.len() != count {
            normals.clear();
        }
        if colors.len() != count {
            colors.clear();
        }
        let mut mesh = Mesh::new(positions, triangles)?.with_normals(normals)?.with_colors(colors)?;
        if lost > 0 {
            log::warn!("{}: {lost} of {count} vertices are not finite, and left out", path.display());
            mesh.retain(&is_finite);
        }
        Ok(mesh)
    }
}

/// The lines of `text` with their numbers, whatever ends them.
fn lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
    text.lines().flat_map(|line| line.trim_end_matches('\r').split('\r')).zip(1..)
}

/// A number, even with the decimal comma that some programs write in some countries.
fn number(word: Option<&str>) -> Parsed<f64> {
    let word = word.ok_or("a number is missing")?;
    word.parse().or_else(|_| word.replace(',', ".").parse()).map_err(|_| format!("{} is not a number", quoted(word)))
}

fn triple<'a>(words: &mut impl Iterator<Item = &'a str>) -> Parsed<[f64; 3]> {
    Ok([number(words.next())?, number(words.next())?, number(words.next())?])
}

/// A word of the file as a message shows it.
fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(32).collect::<String>())
}

/// The middle of a mesh that is so far from the origin, for its size, that f32 positions would blur it.
fn distant_center(mesh: &Mesh) -> Option<glam::DVec3> {
    let [low, high] = mesh.extent()?.map(glam::DVec3::from);
    let center = low.midpoint(high);
    (center.length() > 8.0 * low.distance(high)).then_some(center)
}
