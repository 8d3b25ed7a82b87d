//! Wavefront OBJ: vertices with optional colours, normals and faces. Materials, textures and curves are passed over.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use image::codecs::png::PngEncoder;

use super::{Listing, Parsed, distant_center, lines, number, quoted, text, triple};
use crate::Mesh;

#[derive(Default)]
struct Reader {
    listing: Listing,
    colors: Vec<[f64; 3]>,
    /// Whether some corner's normal has another number than its vertex, so that normals are not the vertices' own.
    has_corner_normals: bool,
}

pub(super) fn read(bytes: Vec<u8>) -> Parsed<Listing> {
    let text = text(&bytes)?;
    let (mut reader, mut statement, mut is_obj) = (Reader::default(), String::new(), false);
    for (line, number) in lines(&text) {
        is_obj |= line.starts_with('#');
        let line = line.split('#').next().unwrap_or_default().trim_end();
        // A backslash carries a statement over to the next line, unless it ends a Windows path.
        match line.strip_suffix('\\').filter(|_| !line.contains("mtl")) {
            Some(begun) => statement.extend([begun, " "]),
            None => {
                statement.push_str(line);
                reader.statement(&statement).map_err(|cause| format!("line {number}: {cause}"))?;
                statement.clear();
            }
        }
    }
    reader.statement(&statement).map_err(|cause| format!("the last line: {cause}"))?;

    let Reader { mut listing, colors, has_corner_normals } = reader;
    if listing.positions.is_empty() && !is_obj {
        return Err("this is not an OBJ file: no line starts with \"v\"".into());
    }
    if has_corner_normals {
        listing.normals.clear();
    }
    listing.colors = super::bytes(&colors);
    Ok(listing)
}

impl Reader {
    fn statement(&mut self, statement: &str) -> Parsed<()> {
        let Listing { positions, normals, corners, faces, .. } = &mut self.listing;
        let mut words = statement.split_whitespace();
        match words.next() {
            Some("v" | "V") => {
                positions.push(triple(&mut words)?);
                let rest = words.map(|word| number(Some(word))).collect::<Parsed<Vec<_>>>()?;
                self.colors.extend(rest.first_chunk());
            }
            Some("vn" | "VN") => normals.push(triple(&mut words)?.map(|x| x as f32)),
            Some("f" | "F") => {
                let start = corners.len();
                for word in words {
                    let mut parts = word.split('/');
                    let vertex = index(parts.next().unwrap_or_default(), positions.len())?;
                    let normal = parts.nth(1).and_then(|part| index(part, normals.len()).ok());
                    self.has_corner_normals |= normal.is_some_and(|normal| normal != vertex);
                    corners.push(vertex);
                }
                match corners.len() - start {
                    size @ 0..3 => return Err(format!("a face has {size} corners, but needs 3")),
                    size => faces.push(size as u32),
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// An index from 0, for one that counts from 1 or back from the `count` items so far.
fn index(word: &str, count: usize) -> Parsed<u32> {
    let from_zero = |index: i64| if index < 0 { index + count as i64 } else { index - 1 };
    word.parse()
        .ok()
        .and_then(|index| from_zero(index).try_into().ok())
        .ok_or_else(|| format!("{} is no vertex: they count up from 1, or back from -1 to -{count}", quoted(word)))
}

/// Fills the `file` at `path`, and gives the files that must go beside it.
pub(super) fn write(mesh: &Mesh, path: &Path, file: &mut dyn Write) -> io::Result<Vec<(PathBuf, Vec<u8>)>> {
    let (vertices, triangles) = (mesh.positions().len(), mesh.triangles().len());
    writeln!(file, "# hashfield: {vertices} vertices, {triangles} triangles")?;
    let mut companions = Vec::new();
    if let Some((uvs, texture)) = mesh.texture() {
        // The formats have no quoting, so a space would end a name.
        let is_plain = |c: char| c.is_alphanumeric() || "-.".contains(c);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().replace(|c| !is_plain(c), "_");
        let (library, picture, mut png) = (format!("{stem}.mtl"), format!("{stem}.png"), Vec::new());
        super::encode_texture(texture, PngEncoder::new(&mut png))?;
        let material = format!("newmtl baked\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {picture}\n");
        companions = vec![(path.with_file_name(picture), png), (path.with_file_name(&library), material.into())];
        writeln!(file, "mtllib {library}\nusemtl baked")?;
        uvs.iter().try_for_each(|[u, v]| writeln!(file, "vt {u:.6} {:.6}", 1.0 - v))?;
    }
    let is_distant = distant_center(mesh).is_some();
    for (index, &[x, y, z]) in mesh.positions().iter().enumerate() {
        match is_distant {
            true => write!(file, "v {x} {y} {z}")?,
            false => write!(file, "v {} {} {}", x as f32, y as f32, z as f32)?,
        }
        for &channel in mesh.colors().get(index).into_iter().flatten() {
            write!(file, " {:.3}", f32::from(channel) / 255.0)?;
        }
        writeln!(file)?;
    }
    mesh.normals().iter().try_for_each(|[x, y, z]| writeln!(file, "vn {x:.5} {y:.5} {z:.5}"))?;
    mesh.triangles().iter().try_for_each(|triangle| {
        let [a, b, c] = triangle.map(|vertex| vertex + 1);
        match (mesh.texture(), mesh.normals()) {
            (None, []) => writeln!(file, "f {a} {b} {c}"),
            (None, _) => writeln!(file, "f {a}//{a} {b}//{b} {c}//{c}"),
            (Some(_), []) => writeln!(file, "f {a}/{a} {b}/{b} {c}/{c}"),
            (Some(_), _) => writeln!(file, "f {a}/{a}/{a} {b}/{b}/{b} {c}/{c}/{c}"),
        }
    })?;
    Ok(companions)
}
