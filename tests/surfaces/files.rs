//! Reading and writing OBJ, PLY, STL and GLB.

use std::fmt::Write;

use hashfield::{Mesh, Result};
use serde_json::Value;

use crate::at_most;
use crate::shapes::{FACES, cube, triangles};
use crate::support::{Outcome, Rng, Suite, data, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.add("files/real", real);
    suite.add("files/dialects", dialects);
    suite.add("files/concave_faces", concave_faces);
    suite.add("files/point_clouds", point_clouds);
    suite.add("files/refusals", refusals);
    suite.add("files/damage", damage);
    suite.add("files/round_trips", round_trips);
    suite.add("files/glb", glb);
}

pub fn open(extension: &str, bytes: impl AsRef<[u8]>) -> Result<Mesh> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let path = folder.path().join(format!("shape.{extension}"));
    std::fs::write(&path, bytes).expect("the temporary folder can be written");
    Mesh::open(path)
}

fn real() -> Outcome {
    for (name, triangles, is_closed) in [
        ("angle_block.STL", 704, true),
        ("armadillo.obj", 99_976, true),
        ("bunny.obj", 4968, false),
        ("bunny.ply", 69_451, false),
        ("fuze.ply", 1000, true),
        ("multibody.stl", 32, true),
        ("negative_indices.obj", 12, true),
        ("quadknot.obj", 2880, true),
        ("teapot.ply", 2256, false),
    ] {
        let mesh = Mesh::open(data(&format!("meshes/{name}"))?)?;
        equal(name, &[(mesh.triangles().len(), mesh.is_closed())], &[(triangles, is_closed)])?;
    }
    Ok(())
}

/// The same cube, of volume 1, in each format.
fn samples() -> Vec<(&'static str, Vec<u8>)> {
    let corners = cube([-0.5, 2.0, 10.0]);
    let rows = |prefix: &str| corners.iter().map(|[x, y, z]| format!("{prefix}{x} {y} {z}\n")).collect::<String>();
    let faces = |line: fn([u32; 4]) -> String| FACES.map(line).concat();
    let obj = format!("{}# cube\no Würfel\nvn 0 0 1\n", rows("v "));
    let header = |format: &str, ty: &str| {
        format!(
            "ply\nformat {format} 1.0\ncomment no end_header yet\nelement vertex 8\nproperty {ty} x\nproperty {ty} y\n\
             property {ty} z\nelement face 6\nproperty list uchar int vertex_indices\nproperty short extra\nend_header\n"
        )
    };
    let mut little = header("binary_little_endian", "float").into_bytes();
    let mut big = header("binary_big_endian", "double").replace('\n', "\r\n").into_bytes();
    for &x in corners.as_flattened() {
        little.extend((x as f32).to_le_bytes());
        big.extend(x.to_be_bytes());
    }
    for face in FACES {
        little.extend([&[4], face.map(u32::to_le_bytes).as_flattened(), &[0xff; 2]].concat());
        big.extend([&[4], face.map(u32::to_be_bytes).as_flattened(), &[0xff; 2]].concat());
    }
    let (mut stl, mut binary) = ("solid a vertex\n".to_owned(), format!("{:80}\x0c\0\0\0", "solid").into_bytes());
    for triangle in triangles(&FACES) {
        stl += "facet normal nan nan nan\n outer loop\n";
        binary.extend([0; 12]);
        for corner @ [x, y, z] in triangle.map(|index| corners[index as usize]) {
            writeln!(stl, "  vertex {x:e} {y:E} {z}").expect("a string can be written");
            binary.extend(corner.map(|x| (x as f32).to_le_bytes()).as_flattened());
        }
        stl += " endloop\nendfacet\n";
        binary.extend([0; 2]);
    }
    let counted = |face: [u32; 4]| face.map(|index| index + 1);
    let back = |face: [u32; 4]| face.map(|index| format!("{}//1", i64::from(index) - 8));
    vec![
        (
            "obj",
            (obj.clone() + &FACES.map(counted).map(|[a, b, c, d]| format!("f {a} {b} \\\n{c} {d} # side\n")).concat())
                .into(),
        ),
        ("OBJ", (obj + &FACES.map(|face| format!("f {}\n", back(face).join("\t"))).concat()).into()),
        (
            "ply",
            (header("ascii", "float") + &rows("") + &faces(|[a, b, c, d]| format!("4 {a} {b} {c} {d} -1\n"))).into(),
        ),
        ("stl", (stl + "endsolid\n").into()),
        ("ply", little),
        ("ply", big),
        ("stl", binary),
    ]
}

/// How many of the [`samples`] are text.
const TEXTS: usize = 4;

fn dialects() -> Outcome {
    for (index, (extension, bytes)) in samples().into_iter().enumerate() {
        let clean = open(extension, &bytes)?;
        let found = (clean.positions().len(), clean.is_closed(), clean.extent());
        equal(extension, &[found], &[(8, true, Some([[-0.5, 2.0, 10.0], [0.5, 3.0, 11.0]]))])?;
        at_most("the volume's error", (clean.volume() - 1.0).abs(), 1e-12)?;

        let mut variants = vec![[&bytes[..], b"\n\n"].concat()];
        if index < TEXTS {
            let text = String::from_utf8(bytes)?;
            refused(open(extension, text.replace('\n', "\r")), "LF or CRLF")?;
            variants.extend(
                [
                    text.replace('\n', "\r\n"),
                    text.replace('\n', "\r\r\n"),
                    text.replace(' ', " \t "),
                    text.replace(".5", ",5"),
                    text.to_uppercase(),
                    text.trim_end().to_owned(),
                    format!("\u{feff}{text}"),
                ]
                .map(String::into_bytes),
            );
            variants.push(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect());
            variants.push(text.chars().map(|letter| letter as u8).collect());
        }
        for (number, variant) in variants.iter().enumerate() {
            ensure(open(extension, variant)? == clean, || format!("variant {number} of sample {index} differs"))?;
        }
    }
    Ok(())
}

fn concave_faces() -> Outcome {
    // A comb with an area of 11, begun at each of its corners.
    let comb = [[0, 0], [5, 0], [5, 3], [4, 3], [4, 1], [3, 1], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]];
    let vertices = comb.map(|[x, z]| format!("v {x} 7 {z}\n")).concat();
    for start in 0..comb.len() {
        let face: String = (start..start + comb.len()).map(|i| format!(" {}", i % comb.len() + 1)).collect();
        let mesh = open("obj", format!("{vertices}f{face}"))?;
        at_most("the area's error", (mesh.area() - 11.0).abs(), 1e-12)?;
        equal("the normals", mesh.sample(50).normals(), &[[0.0, -1.0, 0.0]; 50])?;
    }
    Ok(())
}

fn point_clouds() -> Outcome {
    let properties =
        ["nx", "x", "y", "z", "ny", "nz", "red", "green", "blue"].map(|name| format!("property float {name}\n"));
    let rows = "0 1 2 3 0 -2 1 0 0.2\n0 nan nan nan 0 0 0 0 0\n0 4 5 6 0 0 0 1 0\n";
    let cloud =
        open("ply", format!("ply\nformat ascii 1.0\nelement vertex 3\n{}end_header\n{rows}", properties.concat()))?;
    equal("positions", cloud.positions(), &[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])?;
    equal("normals", cloud.normals(), &[[0.0, 0.0, -1.0], [0.0; 3]])?;
    equal("colours", cloud.colors(), &[[255, 0, 51], [0, 255, 0]])
}

fn refusals() -> Outcome {
    let ply = |rest: &str| format!("ply\nformat binary_little_endian 1.0\n{rest}end_header\n");
    let xyz = "property float x\nproperty float y\nproperty float z\n";
    for (extension, text, words) in [
        ("obj", String::new(), "empty"),
        ("obj", "<html>".into(), "not an OBJ"),
        ("obj", "v 0 0 0\nv 1 x 0\n".into(), "line 2: \"x\" is not a number"),
        ("obj", "v 0 0 0\nf 1 1 0\n".into(), "line 2: \"0\" is no vertex"),
        ("obj", "v 0 0 0\nf 1 1 -9223372036854775808\n".into(), "is no vertex"),
        ("obj", "v 0 0 0\nf 1 1 2\n".into(), "face 1 uses a vertex beyond the 1"),
        (
            "ply",
            ply(&format!("element vertex {}\n{xyz}", u64::MAX)),
            "vertex 1 of 18446744073709551615: the file is cut short",
        ),
        ("ply", ply(&format!("element none {}\nelement vertex 1\n{xyz}", u64::MAX)), "cut short"),
        ("ply", ply("element vertex 1\nproperty half x\n"), "line 4"),
        ("ply", ply("element vertex 1\nproperty float u\n"), "no x, y and z"),
        ("stl", format!("{:80}\x7f\x7f\x7f\0", ""), "0 of 8355711 facets"),
        ("stl", "solid\nfacet\nouter loop\nvertex 0 0 0\n".into(), "cut short"),
        ("stl", "version https://git-lfs.github.com/spec/v1".into(), "Git LFS"),
        ("off", "OFF".into(), ".obj, .ply or .stl"),
    ] {
        refused(open(extension, text), words)?;
    }
    refused(Mesh::new(vec![[0.0; 3]], vec![[0, 0, 1]]), "vertex 1")?;
    refused(Mesh::new(vec![[f64::NAN; 3]], Vec::new()), "finite")?;
    refused(Mesh::new(vec![[0.0; 3]], Vec::new())?.with_colors(vec![[0; 3]; 2]), "2 colours")?;
    refused(Mesh::default().save("mesh.fbx"), ".ply, .obj or .glb")
}

/// A damaged file gives an error that names it, or a mesh that can be used.
fn damage() -> Outcome {
    let mut rng = Rng::new(5);
    for (index, (extension, clean)) in samples().into_iter().enumerate() {
        if index >= TEXTS {
            (0..clean.len()).step_by(7).try_for_each(|length| refused(open(extension, &clean[..length]), "shape."))?;
        }
        for _ in 0..300 {
            let mut bytes = clean.clone();
            for _ in 0..=rng.below(3) {
                let at = rng.below(bytes.len() as u32) as usize;
                match rng.below(4) {
                    0 => bytes[at] = rng.bits() as u8,
                    1 => drop(bytes.splice(at..at, *b"99999999999")),
                    2 => drop(bytes.remove(at)),
                    _ => bytes.truncate(at.max(8)),
                }
            }
            match open(extension, &bytes) {
                Ok(mesh) => drop(Mesh::new(mesh.positions().into(), mesh.triangles().into())?),
                error => refused(error, "shape.")?,
            }
        }
    }
    Ok(())
}

fn decorated(low: [f64; 3]) -> Result<Mesh> {
    let normals = (0..8).map(|index| [0, 1, 2].map(|axis| f32::from(index % 3 == axis))).collect();
    let colors = (0..8).map(|index| [index, 128, 255 - index]).collect();
    Mesh::new(cube(low), triangles(&FACES))?.with_normals(normals)?.with_colors(colors)
}

fn round_trips() -> Outcome {
    let folder = tempfile::tempdir()?;
    let cloud = Mesh::new(cube([0.0; 3]), Vec::new())?.with_normals(vec![[0.0, 1.0, 0.0]; 8])?;
    for mesh in [decorated([0.25; 3])?, decorated([6_378_137.123_456, 0.1, 0.2])?, cloud, Mesh::default()] {
        for name in ["mesh.ply", "mesh.obj"] {
            mesh.save(folder.path().join(name))?;
            ensure(Mesh::open(folder.path().join(name))? == mesh, || format!("{mesh:?} changes in {name}"))?;
        }
    }
    refused(Mesh::default().save(folder.path().join("missing/mesh.ply")), "cannot write the mesh")?;
    equal("files left", &[std::fs::read_dir(folder.path())?.count()], &[2])
}

fn glb() -> Outcome {
    let folder = tempfile::tempdir()?;
    let chunks = |mesh: &Mesh| -> Outcome<(Value, Vec<u8>)> {
        mesh.save(folder.path().join("mesh.glb"))?;
        let bytes = std::fs::read(folder.path().join("mesh.glb"))?;
        let [magic, version, total, length]: [u32; 4] = bytemuck::pod_read_unaligned(&bytes[..16]);
        equal("the header", &[magic, version, total, length % 4], &[0x4654_6c67, 2, bytes.len() as u32, 0])?;
        let (text, rest) = bytes[20..].split_at(length as usize);
        Ok((serde_json::from_slice(text)?, rest.get(8..).unwrap_or_default().into()))
    };
    let (document, binary) = chunks(&Mesh::default())?;
    ensure(document["meshes"].is_null() && binary.is_empty(), || format!("{document} is not empty"))?;

    let mesh = decorated([6_378_137.123_456, 0.1, 0.2])?;
    let (document, binary) = chunks(&mesh)?;
    let array = |accessor: &Value| {
        let index = |value: &Value| value.as_u64().unwrap_or(u64::MAX) as usize;
        let view = &document["bufferViews"][index(&document["accessors"][index(accessor)]["bufferView"])];
        &binary[index(&view["byteOffset"])..][..index(&view["byteLength"])]
    };
    let primitive = &document["meshes"][0]["primitives"][0];
    let attribute = |name: &str| array(&primitive["attributes"][name]);
    let shift: [f64; 3] = serde_json::from_value(document["nodes"][0]["translation"].clone())?;
    let positions: Vec<[f32; 3]> = bytemuck::pod_collect_to_vec(attribute("POSITION"));
    for (found, expected) in positions.iter().zip(mesh.positions()) {
        let error = |axis: usize| (f64::from(found[axis]) + shift[axis] - expected[axis]).abs();
        at_most("a position's error", error(0) + error(1) + error(2), 1e-6)?;
    }
    equal("normals", &bytemuck::pod_collect_to_vec(attribute("NORMAL")), mesh.normals())?;
    equal("triangles", &bytemuck::pod_collect_to_vec(array(&primitive["indices"])), mesh.triangles())?;
    // An sRGB byte of 128 is 0.21586 of the light.
    equal("a colour", &bytemuck::pod_collect_to_vec::<_, u16>(attribute("COLOR_0"))[..4], &[0, 14_146, 65_535, 65_535])
}
