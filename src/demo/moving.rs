//! A ball that flies and spins over a chequered plate, on which a cube slides and turns.

use std::f64::consts::PI;

use glam::{DQuat, DVec3};

use super::shapes::Shape;

const LIGHT: DVec3 = DVec3::new(0.36, 0.48, 0.8);

/// The linear colour that a ray meets at a time from 0 to 1. There are no shadows.
pub(super) fn radiance(origin: DVec3, direction: DVec3, time: f64) -> Option<DVec3> {
    let ball = (DVec3::new(0.9 * time - 0.45, -0.45, 0.3 * (PI * time).sin()), DQuat::from_rotation_y(1.2 * time));
    let cube = (DVec3::new(0.2 - 0.4 * time, 0.4, -0.1), DQuat::from_rotation_z(PI / 2.0 * time));
    let plate = (DVec3::new(0.0, 0.0, -0.5), DQuat::IDENTITY);
    // Each with its place, its two colours, and how many checks it has to the unit.
    let things = [
        (Shape::Sphere { center: ball.0, radius: 0.3 }, ball, [[0.8, 0.1, 0.05], [0.9, 0.8, 0.3]], 4.0),
        (
            Shape::Cube { center: cube.0, side: cube.1 * DVec3::X, half: 0.28 },
            cube,
            [[0.05, 0.2, 0.7], [0.6, 0.8, 0.9]],
            5.0,
        ),
        (Shape::rod(plate.0, plate.0 + 0.1 * DVec3::Z, 1.1), plate, [[0.15, 0.3, 0.15], [0.6, 0.6, 0.5]], 3.0),
    ];
    let hits = things.iter().filter_map(|thing| Some((thing.0.hit(origin, direction)?, thing)));
    let (span, &(_, (center, turn), colors, checks)) = hits.min_by(|a, b| a.0.enter.total_cmp(&b.0.enter))?;
    let own = turn.inverse() * (origin + span.enter * direction - center);
    let color = colors[(own * checks + 0.5).floor().element_sum().rem_euclid(2.0) as usize];
    Some(DVec3::from(color) * (0.5 + 0.5 * span.normal.dot(LIGHT).max(0.0)))
}
