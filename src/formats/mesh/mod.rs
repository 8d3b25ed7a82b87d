//! Mesh and point-cloud files.
//!
//! Nothing is allocated on a header's word: memory grows only with the data that is there.

mod gltf;
mod obj;
mod ply;
mod stl;
mod xyz;

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use earcut::Earcut;
use earcut::utils3d::project3d_to_2d;
use glam::{DVec2, DVec3};
use hashfield_core::{Error, Result, file};
use image::{ExtendedColorType, ImageEncoder};

use crate::formats::MAX_FILE_BYTES;
use crate::{Mesh, Picture};

/// Cutting a face into triangles can take time that grows with the square of its corners.
const MAX_CORNERS: usize = 1 << 16;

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

impl Mesh {
    /// The extensions of the files that [`open`](Self::open) reads.
    pub const READS: &[&str] = &["obj", "ply", "stl", "glb", "gltf", "xyz", "xyzn", "xyzrgb", "pts"];

    /// The extensions of the files that [`save`](Self::save) writes.
    pub const WRITES: &[&str] = &["ply", "obj", "glb"];

    /// Reads an OBJ, PLY, STL, glTF or GLB file, or points as lines of text. Polygons are cut into triangles. Vertices
    /// that are not finite are left out with their faces, and a warning is logged.
    ///
    /// # Errors
    /// [`Error::File`] if the file is missing, cut short or malformed. The message names the line or the element.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        read(path.as_ref())
    }

    /// Writes a PLY, OBJ or GLB file, as the extension says, with any normals and colours. A GLB is turned so
    /// that its [up](Self::up) is y. An OBJ's texture goes beside it, as `NAME.mtl` and `NAME.png`. Each file is replaced
    /// atomically.
    ///
    /// # Errors
    /// [`Error::File`] if the extension is another, is `.ply` for a mesh with a texture, or a file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.encode(path)?.into_iter().try_for_each(|(path, bytes)| {
            file::replace(&path, |file| file.write_all(&bytes)).map_err(|cause| unwritable(&path, cause))
        })
    }

    /// The files that [`save`](Self::save) would write, with their contents. The one at `path` is the last.
    ///
    /// # Errors
    /// As [`save`](Self::save).
    pub fn encode(&self, path: impl AsRef<Path>) -> Result<Vec<(PathBuf, Vec<u8>)>> {
        let (path, mut files, mut bytes) = (path.as_ref(), Vec::new(), Vec::new());
        let written = match extension(path).as_str() {
            "ply" if self.texture().is_some() => {
                return Err(Error::file(path, "a PLY file holds no texture: write .glb or .obj"));
            }
            "ply" => ply::write(self, &mut bytes),
            "obj" => obj::write(self, path, &mut bytes).map(|companions| files = companions),
            "glb" => gltf::write(self, &mut bytes),
            _ => return Err(Error::file(path, "a mesh's name must end in .ply, .obj or .glb")),
        };
        written.map_err(|cause| unwritable(path, cause))?;
        files.push((path.to_owned(), bytes));
        Ok(files)
    }
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn read(path: &Path) -> Result<Mesh> {
    let fail = |cause: String| Error::file(path, cause);
    file::open(path, MAX_FILE_BYTES).map_err(|cause| Error::file(path, cause))?;
    let parse: &dyn Fn(Vec<u8>) -> Parsed<Listing> = match extension(path).as_str() {
        "obj" => &obj::read,
        "ply" => &ply::read,
        "stl" => &stl::read,
        "glb" | "gltf" => &|bytes| gltf::read(bytes, path),
        "xyz" | "xyzn" | "xyzrgb" | "pts" => &xyz::read,
        _ => return Err(fail("a mesh or point cloud must be a .glb, .gltf, .xyz, .obj, .ply or .stl file".into())),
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

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::file(path, format!("cannot write the mesh: {cause}"))
}

/// Hands a texture's colours to an `encoder`.
fn encode_texture(texture: &Picture, encoder: impl ImageEncoder) -> io::Result<()> {
    let (colors, [width, height]) = (texture.pixels().iter().flat_map(|&[r, g, b, _]| [r, g, b]), texture.size());
    encoder.write_image(&colors.collect::<Vec<_>>(), width, height, ExtendedColorType::Rgb8).map_err(io::Error::other)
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
            if face.len() > MAX_CORNERS {
                return Err(Error::invalid(format!(
                    "face {number} has {size} corners, but may have at most {MAX_CORNERS}"
                )));
            }
            triangulate(face, &positions, &mut triangles);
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

/// Adds the triangles of `face`, which may be concave. One of fewer than three corners has none.
fn triangulate(face: &[u32], positions: &[[f64; 3]], triangles: &mut Vec<[u32; 3]>) {
    let (mut ring, mut cut) = (Vec::new(), Vec::<usize>::new());
    if face.len() > 3 {
        let position = |vertex: u32| DVec3::from(positions[vertex as usize]);
        let corners: Vec<_> = face.iter().map(|&vertex| (position(vertex) - position(face[0])).to_array()).collect();
        project3d_to_2d(&corners, corners.len(), &mut ring);
    }
    // A convex face becomes a fan, which keeps the corners along its sides that its neighbours have too.
    let turn = |at: usize| {
        let [a, b, c] = [0, 1, 2].map(|step| DVec2::from(ring[(at + step) % ring.len()]));
        (b - a).perp_dot(c - b)
    };
    if (0..ring.len()).any(|at| turn(at) < 0.0) && (0..ring.len()).all(|at| turn(at).is_finite()) {
        Earcut::new().earcut(ring.iter().copied(), &[], &mut cut);
    }
    match cut.is_empty() {
        true => triangles.extend(face.windows(2).skip(1).map(|side| [face[0], side[0], side[1]])),
        false => triangles.extend(cut.as_chunks().0.iter().map(|corners| corners.map(|corner| face[corner]))),
    }
}

/// A file's text. Names and comments are never used, so it does not matter if they are in some other encoding.
fn text(bytes: &[u8]) -> Parsed<Cow<'_, str>> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let foreign = lines(text.trim_end_matches('\0')).find(|(line, _)| line.trim().contains(['\0', '\r']));
    match foreign {
        Some((_, number)) => {
            Err(format!("line {number} is not plain text: save the file as UTF-8, with LF or CRLF line ends"))
        }
        None => Ok(text),
    }
}

/// The lines of `text` with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (&str, u64)> {
    text.lines().zip(1..)
}

/// Colours from 0 to 1, or else from 0 to 255, as bytes.
fn bytes(colors: &[[f64; 3]]) -> Vec<[u8; 3]> {
    let scale = if colors.as_flattened().iter().any(|&value| value > 1.5) { 1.0 } else { 255.0 };
    colors.iter().map(|rgb| rgb.map(|x| (x * scale).round() as u8)).collect()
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
fn distant_center(mesh: &Mesh) -> Option<DVec3> {
    let [low, high] = mesh.extent()?.map(DVec3::from);
    let center = low.midpoint(high);
    (center.length() > 8.0 * low.distance(high)).then_some(center)
}
