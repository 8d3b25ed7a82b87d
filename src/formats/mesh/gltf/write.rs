//! Writing GLB. The vertices keep the mesh's axes, and their node turns its up, if that is known, to glTF's y.

use std::io::{self, Write};

use glam::{DQuat, DVec3, Vec3};
use image::codecs::jpeg::JpegEncoder;
use serde_json::{Value, json};

use super::super::{distant_center, encode_texture};
use crate::Mesh;
use crate::data::picture::srgb_to_linear;

/// glTF's names for component types, kinds of buffer and primitives.
const U16: u32 = 5123;
const U32: u32 = 5125;
const F32: u32 = 5126;
const VERTICES: u32 = 34962;
const INDICES: u32 = 34963;
const POINTS: u32 = 0;
const TRIANGLES: u32 = 4;
const CLAMP_TO_EDGE: u32 = 33071;

/// A baked texture is noisy, and five times as large in a PNG.
const JPEG_QUALITY: u8 = 95;

/// The arrays of the binary chunk, as the JSON describes them.
#[derive(Default)]
struct Arrays {
    accessors: Vec<Value>,
    views: Vec<Value>,
    bytes: usize,
}

impl Arrays {
    /// Appends `count` elements of `size` bytes, and returns their accessor's number.
    fn add(&mut self, count: usize, size: usize, target: u32, mut accessor: Value) -> Value {
        let (number, length) = (self.views.len(), count * size);
        self.views.push(json!({ "buffer": 0, "byteOffset": self.bytes, "byteLength": length, "target": target }));
        (accessor["bufferView"], accessor["count"]) = (number.into(), count.into());
        self.accessors.push(accessor);
        self.bytes += length;
        number.into()
    }
}

pub(in super::super) fn write(mesh: &Mesh, file: &mut dyn Write) -> io::Result<()> {
    let center = distant_center(mesh).unwrap_or_default();
    let positions = || mesh.positions().iter().map(|&p| (DVec3::from(p) - center).as_vec3());
    let mut jpeg = Vec::new();
    if let Some((_, texture)) = mesh.texture() {
        encode_texture(texture, JpegEncoder::new_with_quality(&mut jpeg, JPEG_QUALITY))?;
    }
    let (document, bytes) = describe(mesh, positions(), center, jpeg.len());
    jpeg.resize(jpeg.len().next_multiple_of(4), 0);
    let mut text = document.to_string();
    text += &" ".repeat(text.len().next_multiple_of(4) - text.len());
    let total = u32::try_from(20 + text.len() + if bytes > 0 { 8 + bytes } else { 0 })
        .map_err(|_| io::Error::other("a GLB file holds less than 4 GiB; write a PLY file"))?;

    let word = u32::to_le_bytes;
    file.write_all([*b"glTF", word(2), word(total), word(text.len() as u32), *b"JSON"].as_flattened())?;
    file.write_all(text.as_bytes())?;
    if bytes == 0 {
        return Ok(());
    }
    file.write_all([word(bytes as u32), *b"BIN\0"].as_flattened())?;
    let normals = mesh.normals().iter().map(|&normal| Vec3::from(normal).normalize_or(Vec3::Z));
    for vector in positions().chain(normals) {
        file.write_all(vector.to_array().map(f32::to_le_bytes).as_flattened())?;
    }
    // Colours are linear here, where 8 bits would band the dark ones.
    let linear = |byte: u8| (srgb_to_linear(f32::from(byte) / 255.0) * 65_535.0).round() as u16;
    for &[red, green, blue] in mesh.colors() {
        file.write_all([red, green, blue, 255].map(|byte| linear(byte).to_le_bytes()).as_flattened())?;
    }
    for uv in mesh.texture().iter().flat_map(|(uvs, _)| *uvs) {
        file.write_all(uv.map(f32::to_le_bytes).as_flattened())?;
    }
    mesh.triangles().iter().try_for_each(|triangle| file.write_all(triangle.map(word).as_flattened()))?;
    file.write_all(&jpeg)
}

/// The JSON chunk, and the length of the binary one. glTF allows no empty array, so an empty mesh is an empty scene.
fn describe(mesh: &Mesh, positions: impl Iterator<Item = Vec3>, center: DVec3, jpeg_bytes: usize) -> (Value, usize) {
    let asset = json!({ "version": "2.0", "generator": "hashfield" });
    let Some([low, high]) = positions.map(|p| [p; 2]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]) else {
        return (json!({ "asset": asset, "scene": 0, "scenes": [{}] }), 0);
    };
    let (count, mut arrays) = (mesh.positions().len(), Arrays::default());
    let mut primitive = json!({ "mode": POINTS, "material": 0 });
    let vectors = json!({ "componentType": F32, "type": "VEC3" });
    let mut bounded = vectors.clone();
    (bounded["min"], bounded["max"]) = (json!(low.to_array()), json!(high.to_array()));
    primitive["attributes"]["POSITION"] = arrays.add(count, 12, VERTICES, bounded);
    if !mesh.normals().is_empty() {
        primitive["attributes"]["NORMAL"] = arrays.add(count, 12, VERTICES, vectors);
    }
    if !mesh.colors().is_empty() {
        let colors = json!({ "componentType": U16, "type": "VEC4", "normalized": true });
        primitive["attributes"]["COLOR_0"] = arrays.add(count, 8, VERTICES, colors);
    }
    if mesh.texture().is_some() {
        let uvs = json!({ "componentType": F32, "type": "VEC2" });
        primitive["attributes"]["TEXCOORD_0"] = arrays.add(count, 8, VERTICES, uvs);
    }
    if !mesh.triangles().is_empty() {
        let indices = json!({ "componentType": U32, "type": "SCALAR" });
        primitive["indices"] = arrays.add(3 * mesh.triangles().len(), 4, INDICES, indices);
        primitive["mode"] = TRIANGLES.into();
    }
    let rotation = mesh.up().map_or(DQuat::IDENTITY, |up| DQuat::from_rotation_arc(up.into(), DVec3::Y));
    let mut document = json!({
        "asset": asset,
        "scene": 0,
        "scenes": [{ "nodes": [0] }],
        "nodes": [{ "mesh": 0, "rotation": rotation.to_array(), "translation": (rotation * center).to_array() }],
        "meshes": [{ "primitives": [primitive] }],
        // The default material is a metal.
        "materials": [{ "pbrMetallicRoughness": { "metallicFactor": 0.0 } }],
        "accessors": arrays.accessors,
    });
    if mesh.texture().is_some() {
        document["images"] = json!([{ "bufferView": arrays.views.len(), "mimeType": "image/jpeg" }]);
        arrays.views.push(json!({ "buffer": 0, "byteOffset": arrays.bytes, "byteLength": jpeg_bytes }));
        arrays.bytes += jpeg_bytes.next_multiple_of(4);
        document["samplers"] = json!([{ "wrapS": CLAMP_TO_EDGE, "wrapT": CLAMP_TO_EDGE }]);
        document["textures"] = json!([{ "source": 0, "sampler": 0 }]);
        // The light is in the texture already.
        document["extensionsUsed"] = json!(["KHR_materials_unlit"]);
        document["materials"][0]["extensions"] = json!({ "KHR_materials_unlit": {} });
        document["materials"][0]["pbrMetallicRoughness"]["baseColorTexture"] = json!({ "index": 0 });
    }
    (document["bufferViews"], document["buffers"]) = (arrays.views.into(), json!([{ "byteLength": arrays.bytes }]));
    (document, arrays.bytes)
}
