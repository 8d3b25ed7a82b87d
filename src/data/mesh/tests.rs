//! What is taken for the body of an untidy mesh or cloud, and for its inside.

use std::f64::consts::{PI, TAU};

use glam::{DVec3, Vec3};

use super::*;
use crate::Bounds;

/// A ball of 264 triangles about a point of the x axis.
fn ball(x: f64, radius: f64) -> Mesh {
    let cells = || (0..=12).flat_map(|ring| (0..12).map(move |step| (ring, step)));
    let position = |(ring, step): (u32, u32)| {
        let ((across, z), (sin, cos)) =
            ((PI * f64::from(ring) / 12.0).sin_cos(), (TAU * f64::from(step) / 12.0).sin_cos());
        (DVec3::new(across * cos, across * sin, z) * radius + DVec3::X * x).into()
    };
    let triangles = cells().filter(|&(ring, _)| ring < 12).flat_map(|(ring, step)| {
        let at = |down, along| (ring + down) * 12 + (step + along) % 12;
        [[at(0, 0), at(1, 0), at(1, 1)], [at(0, 0), at(1, 1), at(0, 1)]]
    });
    Mesh::new(cells().map(position).collect(), triangles.collect()).unwrap()
}

fn joined(parts: impl IntoIterator<Item = Mesh>) -> Mesh {
    parts.into_iter().fold(Mesh::default(), |mut all, part| {
        all.triangles.extend(part.triangles.iter().map(|triangle| triangle.map(|i| i + all.positions.len() as u32)));
        all.positions.extend(part.positions);
        all.normals.extend(part.normals);
        all
    })
}

fn points(positions: impl IntoIterator<Item = [f64; 3]>) -> Mesh {
    Mesh::new(positions.into_iter().collect(), Vec::new()).unwrap()
}

/// The solid, and whether it holds each of these points of the x axis.
fn inside<const N: usize>(mesh: &Mesh, xs: [f32; N]) -> (Solid, [bool; N]) {
    let solid = Solid::new(mesh, &Bounds::new([0.0; 3], 4.0, 1).unwrap(), None).unwrap();
    let found = xs.map(|x| solid.contains(Vec3::new(x / 4.0 + 0.5, 0.501, 0.502)));
    (solid, found)
}

#[test]
fn strays_do_not_decide_the_box() {
    let (body, cloud) = (ball(0.0, 1.0), points(ball(0.0, 1.0).sample(1500).positions));
    let triangle =
        |size| Mesh::new(vec![[50.0, 0.0, 0.0], [50.0, size, 0.0], [50.0, 0.0, size]], vec![[0, 1, 2]]).unwrap();
    let mut spiked = body.clone();
    spiked.positions[30] = [400.0, 3.0, 3.0];
    let dust = (0..75).map(|index| spread::<3>(index + 1).map(|x| 20.0 * f64::from(x) - 10.0));
    let swarm = ball(50.0, 0.01).sample(14).positions;
    for (clean, untidy) in [
        (&body, joined([body.clone(), triangle(0.02)])),
        (&body, joined([body.clone(), triangle(5.0)])),
        (&body, joined([body.clone(), ball(-9.0, 0.05)])),
        (&body, spiked),
        (&cloud, joined([cloud.clone(), points([[3e38, 0.0, 0.0], [2.0, 0.0, 0.0]])])),
        (&cloud, joined([cloud.clone(), points([[5e6, 0.0, 0.0]; 700])])),
        (&cloud, joined([cloud.clone(), points(dust)])),
        (&cloud, joined([cloud.clone(), points(swarm)])),
    ] {
        assert_eq!(untidy.without_strays(0.01).extent(), clean.extent(), "{untidy:?}");
    }
}

#[test]
fn parts_that_are_near_or_large_are_no_strays() {
    let mut aerial = ball(0.0, 1.0);
    aerial.positions[30] = [9.0, 0.0, 0.0];
    let pair = |x, radius| joined([ball(0.0, 1.0), ball(x, radius)]);
    for whole in [aerial, pair(2.5, 0.05), pair(50.0, 0.3), pair(50.0, 0.3).sample(1500)] {
        assert_eq!(*whole.without_strays(0.01), whole);
    }
    assert_eq!(*pair(9.0, 0.05).without_strays(0.0), pair(9.0, 0.05));
}

#[test]
fn mirrored_parts_merge_and_cavities_stay() {
    let shell = |x| joined([ball(x, 1.0), ball(x, 0.4).inverted()]);
    for mesh in
        [joined([ball(-0.4, 1.0), ball(0.4, 1.0).inverted()]), joined([ball(-0.4, 1.0).inverted(), ball(0.6, 0.7)])]
    {
        assert_eq!(inside(&mesh, [-1.0, 0.2, 1.0, 1.6]).1, [true, true, true, false]);
    }
    for mesh in [shell(0.0), shell(0.0).inverted(), shell(0.0).sample(2500), points(shell(0.0).sample(2500).positions)]
    {
        assert_eq!(inside(&mesh, [0.0, 0.7, 1.2]).1, [false, true, false], "{mesh:?}");
    }
    let mirrored_shell = joined([shell(-0.8), shell(0.8).inverted()]);
    assert_eq!(inside(&mirrored_shell, [-0.8, 0.0, 0.8, 1.5]).1, [false, true, false, true]);
}

#[test]
fn normals_that_point_to_either_side_are_made_to_agree() {
    let flips: [fn(usize, [f32; 3]) -> bool; 4] =
        [|index, _| index % 2 == 0, |index, _| index % 30 == 0, |_, normal| normal[2] < 0.1, |_, _| true];
    for is_flipped in flips {
        let mut cloud = ball(0.0, 1.0).sample(1500);
        let flipped = cloud.normals.iter_mut().enumerate().filter(|(index, normal)| is_flipped(*index, **normal));
        flipped.for_each(|(_, normal)| *normal = normal.map(|x| -x));
        let (solid, found) = inside(&cloud, [0.0, 0.8, 1.2]);
        assert_eq!((found, solid.facing.is_room()), ([true, true, false], false));
        assert!(solid.bvh().facets().iter().all(|patch| patch.normal().dot(patch.center() - 0.5) > 0.0));
    }
}

#[test]
fn a_room_is_open_and_faces_inward() {
    let cut = |height: f64| {
        let mut mesh = ball(0.0, 1.5);
        mesh.retain(&Vec::from_iter(mesh.positions.iter().map(|position| position[2] < height)));
        mesh
    };
    let room = cut(1.0).inverted();
    for (mesh, is_room) in
        [(room.sample(1500), true), (room.clone(), true), (cut(1.0), false), (cut(1.49).inverted(), false)]
    {
        let (solid, found) = inside(&mesh, [0.0, 1.8]);
        assert_eq!((solid.facing.is_room(), found), (is_room, [true, false]), "{mesh:?}");
    }
    // A cupboard that reaches through the wall is no part of the air.
    assert_eq!(inside(&joined([room, ball(1.3, 0.4)]), [0.0, 1.1]).1, [true, false]);
}
