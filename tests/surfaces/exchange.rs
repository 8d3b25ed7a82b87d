//! Reading glTF, and points as text.

use glam::DVec3;
use hashfield::Mesh;
use serde_json::{Value, json};

use crate::at_most;
use crate::files::open;
use crate::shapes::{FACES, cube, triangles};
use crate::support::{Outcome, Suite, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.add("files/gltf_scenes", gltf_scenes);
    suite.add("files/gltf_refusals", gltf_refusals);
    suite.add("files/glb_upright_and_far_away", glb_upright_and_far_away);
    suite.add("files/points_as_text", points_as_text);
}

/// The unit cube in normalised bytes with a stride of 4, then its indices, then the numbers of a skin with one joint.
fn buffer() -> Vec<u8> {
    let corners = cube([0.0; 3]).into_iter().flat_map(|[x, y, z]| [x, y, z, 0.0].map(|x| (255.0 * x) as u8));
    let indices = triangles(&FACES).into_flattened().into_iter().map(|index| index as u8);
    corners.chain(indices).chain([255, 0, 0, 0].repeat(8)).collect()
}

/// The cube under these `nodes`, of which the first is the scene's.
fn document(nodes: Value) -> Value {
    let uri: String = buffer().iter().map(|byte| format!("%{byte:02x}")).collect();
    json!({
        "asset": { "version": "2.0" },
        "extensionsRequired": ["KHR_mesh_quantization", "KHR_texture_basisu"],
        "scenes": [{ "nodes": [0] }],
        "nodes": nodes,
        "skins": [{ "joints": [1] }],
        "meshes": [{ "primitives": [{ "attributes": { "POSITION": 0, "JOINTS_0": 2, "WEIGHTS_0": 3 }, "indices": 1, "targets": [{ "POSITION": 0 }] }] }],
        "accessors": [
            { "bufferView": 0, "count": 8, "componentType": 5121, "type": "VEC3", "normalized": true },
            { "bufferView": 1, "count": 36, "componentType": 5121, "type": "SCALAR" },
            { "count": 8, "componentType": 5121, "type": "VEC4" },
            { "bufferView": 1, "byteOffset": 36, "count": 8, "componentType": 5121, "type": "VEC4", "normalized": true },
        ],
        "bufferViews": [{ "buffer": 0, "byteLength": 32, "byteStride": 4 }, { "buffer": 0, "byteOffset": 32, "byteLength": 68 }],
        "buffers": [{ "byteLength": 100, "uri": format!("data:,{uri}") }],
    })
}

fn gltf_scenes() -> Outcome {
    let shifted = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 5, 0, 0, 1];
    for (nodes, extent, volume) in [
        (json!([{ "mesh": 0 }, { "mesh": 0, "scale": [9, 9, 9] }]), [[0.0; 3], [1.0; 3]], 1.0),
        (json!([{ "mesh": 0, "weights": [1] }]), [[0.0; 3], [2.0; 3]], 8.0),
        (
            json!([{ "mesh": 0, "scale": [-2, 1, 1], "children": [1] }, { "mesh": 0, "matrix": shifted }]),
            [[-12.0, 0.0, 0.0], [0.0, 1.0, 1.0]],
            4.0,
        ),
        (
            json!([{ "children": [1, 2] }, { "matrix": shifted }, { "mesh": 0, "skin": 0, "scale": [9, 9, 9] }]),
            [[5.0, 0.0, 0.0], [6.0, 1.0, 1.0]],
            1.0,
        ),
    ] {
        let mesh = open("gltf", format!("\u{feff}{}", document(nodes)))?;
        equal("the extent", &[mesh.extent()], &[Some(extent)])?;
        at_most("the volume's error", (mesh.volume() - volume).abs(), 1e-12)?;
    }
    let (folder, mut beside) = (tempfile::tempdir()?, document(json!([{ "mesh": 0 }])));
    beside["buffers"][0]["uri"] = "a%20cube.bin".into();
    std::fs::write(folder.path().join("a cube.bin"), buffer())?;
    std::fs::write(folder.path().join("a.gltf"), beside.to_string())?;
    equal("triangles", Mesh::open(folder.path().join("a.gltf"))?.triangles(), &triangles(&FACES))
}

fn gltf_refusals() -> Outcome {
    for (pointer, value, words) in [
        ("/asset/version", json!("1.0"), "only glTF 2"),
        ("/extensionsRequired/0", json!("KHR_draco_mesh_compression"), "KHR_draco_mesh_compression"),
        ("/buffers/0/uri", json!("../cube.bin"), "its own folder"),
        ("/buffers/0/uri", json!("cube.bin"), "cube.bin"),
        ("/nodes/0/children", json!([0, 0]), "two parents"),
        ("/nodes/0/mesh", json!(3), "mesh 3"),
        ("/accessors/0/count", json!(7), "uses vertex 7"),
        ("/accessors/0/count", json!(u64::MAX), "that it may have"),
        ("/bufferViews/1/byteOffset", json!(90), "cut short"),
    ] {
        let mut document = document(json!([{ "mesh": 0, "children": [] }]));
        *document.pointer_mut(pointer).ok_or("no such key")? = value;
        refused(open("gltf", document.to_string()), words)?;
    }
    Ok(())
}

fn glb_upright_and_far_away() -> Outcome {
    let (folder, colors) = (tempfile::tempdir()?, Vec::from_iter((0..8).map(|index| [index, 128, 255 - index])));
    let mesh = Mesh::new(cube([6_378_137.123_456, 0.1, 0.2]), triangles(&FACES))?.with_colors(colors)?;
    mesh.clone().with_normals(vec![[0.0, 0.0, 1.0]; 8])?.with_up([0.0, 0.0, 2.0]).save(folder.path().join("a.glb"))?;
    let upright = Mesh::open(folder.path().join("a.glb"))?;
    for (&found, &[x, y, z]) in upright.positions().iter().zip(mesh.positions()) {
        at_most("a position's error", DVec3::new(x, z, -y).distance(found.into()), 1e-6)?;
    }
    at_most("a normal's error", glam::Vec3::Y.distance(upright.normals()[0].into()).into(), 1e-6)?;
    equal("colours", upright.colors(), mesh.colors())?;
    equal("triangles", upright.triangles(), mesh.triangles())
}

fn points_as_text() -> Outcome {
    let bare = Mesh::new(vec![[1.5, 2.0, -3.0], [4.0, 5.0, 6.0]], Vec::new())?;
    let colored = bare.clone().with_colors(vec![[9, 8, 7], [0, 1, 255]])?;
    let full = colored.clone().with_normals(vec![[0.0, 0.0, 1.0], [0.0, -1.0, 0.0]])?;
    for (text, expected) in [
        ("1.5 2 -3\n4 5 6", &bare),
        ("\u{feff}A scan\r\n\r\n1.5,2,-3\r\n# note\r\n4, 5, 6\r\n", &bare),
        ("x,y,z,class\n\"1.5\",\"2\",\"-3\",ground\n4,5,6,tree\n", &bare),
        ("1,5;2;-3\n4;5;6\n", &bare),
        ("7\t1,5\t2\t-3\n8\t4\t5\t6\n", &bare),
        ("\"z\",\"y\",\"x\"\n-3,2,1.5\n6,5,4\n", &bare),
        ("2\n1.5 2 -3 -1200 9 8 7\n4 5 6 30 0 1 255\n", &colored),
        ("//X Y Z R G B Nx Ny Nz\n1.5 2 -3 9 8 7 0 0 1\n4 5 6 0 1 255 0 -1 0\n", &full),
        ("1.5 2 -3 0 0 1 9 8 7\n4 5 6 0 -1 0 0 1 255\n", &full),
    ] {
        equal(text, &[&open("xyz", text)?], &[expected])?;
    }
    refused(open("xyz", "1 2 3\n4 5\n"), "line 2: a point has 2 numbers")?;
    refused(open("xyz", "1 2 3\n4 5 six\n"), "line 2: \"six\" is not a number")?;
    refused(open("xyz", "x y z\nn/a 2 3\n4 5 6\n"), "line 2: \"n/a\" is not a number")?;
    refused(open("xyz", "1\nwater\nO 0 0 0\n"), "line 3: \"O\" is not a number")?;
    refused(open("xyz", "a letter\n"), "not a list of points")
}
