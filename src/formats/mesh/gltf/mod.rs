//! glTF 2.0. Its scene is read as one mesh, with each part where its nodes put it. Materials and animations are passed
//! over.

mod document;
mod write;

use std::path::Path;

use glam::{DMat3, DMat4, DVec3};
use gltf::json::mesh::{Mode, Primitive, Semantic};
use gltf::json::validation::Checked;

pub(super) use write::write;

use self::document::{Document, Node, at};
use super::{Listing, Parsed};
use crate::data::picture::linear_to_srgb;

/// Nodes can repeat a mesh any number of times, so a small file could claim any number of vertices and corners. These
/// are the most in all, and for each byte of its buffers.
const MAX_ELEMENTS: u64 = 1 << 28;
const MAX_ELEMENTS_PER_BYTE: u64 = 1 << 12;

pub(super) fn read(bytes: Vec<u8>, path: &Path) -> Parsed<Listing> {
    let document = Document::read(&bytes, path)?;
    let (shown, places) = places(&document)?;
    let mut parts = Vec::new();
    for index in shown {
        let node = &document.nodes[index];
        let Some(mesh) = node.mesh else { continue };
        let mesh = at(&document.meshes, mesh, "mesh")?;
        let weights = node.weights.as_ref().or(mesh.weights.as_ref()).map_or(&[][..], Vec::as_slice);
        parts.push((mesh, Placing { node, place: places[index], places: &places, weights }));
    }

    let most = MAX_ELEMENTS.min(document.bytes().saturating_mul(MAX_ELEMENTS_PER_BYTE));
    let primitives = || parts.iter().flat_map(|(mesh, placing)| mesh.primitives.iter().map(move |it| (it, placing)));
    primitives().try_fold(0u64, |sum, (primitive, _)| {
        let accessors = [attribute(primitive, Semantic::Positions), primitive.indices.map(|index| index.value())];
        let counts = accessors.into_iter().flatten().filter_map(|index| document.accessors.get(index));
        Some(counts.fold(sum + 1, |sum, accessor| sum.saturating_add(accessor.count.0)))
            .filter(|&sum| sum <= most)
            .ok_or_else(|| format!("its nodes place more than the {most} vertices and corners that it may have"))
    })?;
    let mut listing = Listing::default();
    primitives().try_for_each(|(primitive, placing)| add(&document, primitive, placing, &mut listing))?;
    Ok(listing)
}

/// The nodes of the scene, and each node's transform to the world.
fn places(document: &Document) -> Parsed<(Vec<usize>, Vec<DMat4>)> {
    let Document { nodes, scenes, scene, .. } = document;
    let mut is_root = vec![true; nodes.len()];
    for &child in nodes.iter().flat_map(|node| &node.children) {
        if !*at(&is_root, child, "node")? {
            return Err(format!("node {child} has two parents"));
        }
        is_root[child] = false;
    }
    let roots = match scenes.is_empty() {
        true => (0..nodes.len()).filter(|&node| is_root[node]).collect(),
        false => at(scenes, scene.unwrap_or(0), "scene")?.nodes.clone(),
    };
    let (mut shown, mut places) = (Vec::new(), vec![None; nodes.len()]);
    // Some exporters list every node in the scene, and not just the roots.
    let mut pending: Vec<_> = roots
        .into_iter()
        .rev()
        .filter(|&root| is_root.get(root) != Some(&false))
        .map(|root| (root, DMat4::IDENTITY))
        .collect();
    while let Some((index, parent)) = pending.pop() {
        let node = at(nodes, index, "node")?;
        if places[index].is_none() {
            let place = *places[index].insert(parent * node.transform());
            pending.extend(node.children.iter().rev().map(|&child| (child, place)));
            shown.push(index);
        }
    }
    Ok((shown, places.into_iter().map(Option::unwrap_or_default).collect()))
}

/// What moves a mesh's vertices.
struct Placing<'a> {
    node: &'a Node,
    place: DMat4,
    /// Those of all nodes, which a skin's joints are.
    places: &'a [DMat4],
    /// Of the morph targets.
    weights: &'a [f32],
}

fn attribute(primitive: &Primitive, semantic: Semantic) -> Option<usize> {
    primitive.attributes.get(&Checked::Valid(semantic)).map(|accessor| accessor.value())
}

fn add(document: &Document, primitive: &Primitive, placing: &Placing, listing: &mut Listing) -> Parsed<()> {
    let (
        Some(positions),
        Checked::Valid(mode @ (Mode::Points | Mode::Triangles | Mode::TriangleStrip | Mode::TriangleFan)),
    ) = (attribute(primitive, Semantic::Positions), primitive.mode)
    else {
        return Ok(());
    };
    let mut positions: Vec<_> = document.rows(positions)?.into_iter().map(DVec3::from_array).collect();
    for (target, &weight) in
        primitive.targets.iter().flatten().zip(placing.weights).filter(|(_, weight)| **weight != 0.0)
    {
        let shifts = target.positions.map(|shifts| document.rows(shifts.value())).transpose()?.unwrap_or_default();
        positions
            .iter_mut()
            .zip(shifts)
            .for_each(|(position, shift)| *position += f64::from(weight) * DVec3::from_array(shift));
    }
    let (first, count) = (listing.positions.len(), positions.len());
    let skinned = skinned(document, primitive, placing)?;
    let place = |vertex: usize| skinned.get(vertex).unwrap_or(&placing.place);
    listing.positions.extend((0..count).map(|vertex| place(vertex).transform_point3(positions[vertex]).to_array()));

    let each =
        |semantic| attribute(primitive, semantic).map_or(Ok(Vec::new()), |accessor| document.rows::<3>(accessor));
    let normal = |(vertex, normal): (usize, [f64; 3])| {
        (DMat3::from_mat4(*place(vertex)).inverse().transpose() * DVec3::from(normal))
            .normalize_or_zero()
            .as_vec3()
            .to_array()
    };
    listing.normals.extend(each(Semantic::Normals)?.into_iter().take(count).enumerate().map(normal));
    let byte = |light: f64| (255.0 * linear_to_srgb(light as f32)).round() as u8;
    listing.colors.extend(each(Semantic::Colors(0))?.into_iter().take(count).map(|color| color.map(byte)));

    let indices: Vec<_> = match primitive.indices {
        Some(indices) => document.rows(indices.value())?.into_iter().map(|[index]| index as usize).collect(),
        None => (0..count).collect(),
    };
    if let Some(index) = indices.iter().find(|&&index| index >= count) {
        return Err(format!("a primitive uses vertex {index}, but has only {count}"));
    }
    let triangles: Vec<_> = match mode {
        Mode::Triangles => indices.as_chunks().0.to_vec(),
        Mode::TriangleStrip => {
            indices.windows(3).enumerate().map(|(n, at)| [at[n % 2], at[1 - n % 2], at[2]]).collect()
        }
        Mode::TriangleFan => indices.windows(2).skip(1).map(|at| [indices[0], at[0], at[1]]).collect(),
        _ => Vec::new(),
    };
    // Under a transform that mirrors, glTF's triangles run clockwise.
    let is_mirrored = place(0).determinant() < 0.0;
    for [a, b, c] in triangles {
        listing.corners.extend(if is_mirrored { [a, c, b] } else { [a, b, c] }.map(|vertex| (first + vertex) as u32));
        listing.faces.push(3);
    }
    Ok(())
}

/// Each vertex's transform under its node's skin, which replaces the node's own. Empty without one.
fn skinned(document: &Document, primitive: &Primitive, placing: &Placing) -> Parsed<Vec<DMat4>> {
    let Some(skin) = placing.node.skin else { return Ok(Vec::new()) };
    let skin = at(&document.skins, skin, "skin")?;
    let inverses = skin.inverse_bind_matrices.map(|it| document.rows(it.value())).transpose()?.unwrap_or_default();
    let joint = |(index, node): (usize, &gltf::json::Index<_>)| {
        Ok(*at(placing.places, node.value(), "node")?
            * inverses.get(index).map_or(DMat4::IDENTITY, DMat4::from_cols_array))
    };
    let joints: Vec<_> = skin.joints.iter().enumerate().map(joint).collect::<Parsed<_>>()?;
    let sets = (0..)
        .map_while(|set| attribute(primitive, Semantic::Joints(set)).zip(attribute(primitive, Semantic::Weights(set))));
    let mut places = Vec::new();
    for (indices, weights) in sets {
        let (indices, weights) = (document.rows::<4>(indices)?, document.rows::<4>(weights)?);
        places.resize(indices.len(), DMat4::ZERO);
        for ((place, indices), weights) in places.iter_mut().zip(indices).zip(weights) {
            for (index, weight) in indices.into_iter().zip(weights).filter(|&(_, weight)| weight != 0.0) {
                *place += *at(&joints, index as usize, "joint")? * weight;
            }
        }
    }
    Ok(places)
}
