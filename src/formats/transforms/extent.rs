//! The keys that say where the scene is.

use glam::DVec3;
use serde_json::Value;

use crate::data::scene::{Depths, Hints, MAX_AABB_SCALE};
use crate::formats::stated_cube;
use crate::formats::values::{Parsed, Section, count, number, numbers};

pub(super) fn hints(file: &Section) -> Parsed<Hints> {
    let power_of_two = |value| count(value, MAX_AABB_SCALE).filter(|n| n.is_power_of_two());
    // Neuralangelo's key of this name is the radius of its sphere, rounded: a length, where instant-ngp's is a ratio.
    let aabb_scale = match file.has("sphere_radius") || file.has("aabb_range") {
        true => None,
        false => file.read("aabb_scale", "a power of two from 1 to 128", power_of_two)?,
    };
    let triple = |value| number(value).map(DVec3::splat).or(numbers(value).map(DVec3::from));
    let (scale, offset) = (file.positive("scale")?, file.read("offset", "one number or three", triple)?);
    let corners = |keys: &Section| keys.read("aabb", "two different corners, [[x, y, z], [x, y, z]]", cube);
    // SDFStudio's box holds the subject, and the photos may show more.
    let hints = match (corners(file)?, corners(&file.child("scene_box")?)?) {
        (Some(whole), _) => Hints { aabb_scale: aabb_scale.or(Some(1)), ..whole },
        (None, Some(subject)) => Hints { aabb_scale, ..subject },
        (None, None) => Hints { aabb_scale, scale, offset, ..Hints::default() },
    };
    let depths = file.read("scene_depths", "the nearest, typical and farthest depth", |value| {
        Depths::from_ranges(&[numbers(value)?], 1.0)
    })?;
    Ok(Hints { usual_units: true, depths, ..hints })
}

/// The cube around the box between two corners.
fn cube(corners: &Value) -> Option<Hints> {
    let [low, high] = &corners.as_array()?[..] else { return None };
    let [low, high] = [numbers(low)?, numbers(high)?].map(DVec3::from);
    (low != high).then(|| stated_cube(low.midpoint(high), (high - low).abs().max_element()))
}
