//! instant-ngp's `base_cam.json`: keyframes in its grid space, whose axes are the input's y, z and x.

use glam::{DMat3, DQuat, DVec3, DVec4};

use super::{Cameras, MAX_FRAMES, seeing, stops, vertical_fov};
use crate::data::scene::USUAL_SCALE;
use crate::formats::values::{Parsed, Section, numbers};
use crate::{Bounds, Pose};

/// The file does not say how long the video is. This is half a second at 30 frames a second.
const FRAMES_PER_KEYFRAME: usize = 15;

#[derive(Clone, Copy)]
struct Keyframe {
    /// Camera to world with OpenCV's axes, as a unit quaternion (x, y, z, w).
    rotation: DVec4,
    position: DVec3,
    fov: f64,
}

/// Frames along the cubic B-spline whose control points are the keyframes.
pub(super) fn cameras(file: &Section, bounds: Option<&Bounds>) -> Parsed<Cameras> {
    let stops = stops(file, "path", MAX_FRAMES / FRAMES_PER_KEYFRAME - 2)?;
    let keyframes: Vec<_> = stops.iter().map(keyframe).collect::<Parsed<_>>()?;
    let count = keyframes.len();
    // An open spline reaches its ends only if they count three times.
    let (controls, frames): (Vec<_>, _) = match file.flag("loop")? {
        _ if count == 1 => (vec![keyframes[0]; 4], 1),
        Some(true) => {
            ((0..count + 3).map(|i| keyframes[(i + count - 1) % count]).collect(), count * FRAMES_PER_KEYFRAME)
        }
        _ => {
            let controls = (0..count + 5).map(|i| keyframes[i.saturating_sub(2).min(count - 1)]);
            (controls.collect(), (count + 1) * FRAMES_PER_KEYFRAME + 1)
        }
    };

    // Where the scene's file states no box, instant-ngp takes the usual one, whichever this model was given.
    let (center, scale) = match bounds.filter(|bounds| bounds.is_stated()) {
        Some(bounds) => (bounds.center().into(), bounds.scale()),
        None => (DVec3::ZERO, USUAL_SCALE),
    };
    let to_input = DMat3::from_cols(DVec3::Y, DVec3::Z, DVec3::X);
    let camera = |frame: usize| {
        let t = (frame % FRAMES_PER_KEYFRAME) as f64 / FRAMES_PER_KEYFRAME as f64;
        let Keyframe { rotation, position, fov } = blend(&controls[frame / FRAMES_PER_KEYFRAME..][..4], t);
        let rotation = to_input * DMat3::from_quat(DQuat::from_vec4(rotation));
        Ok((seeing(fov), Pose::new(rotation, to_input * (position - 0.5) / scale + center)))
    };
    Ok((0..frames).map(camera).collect())
}

fn keyframe(stop: &Section) -> Parsed<Keyframe> {
    let quaternion = |value| DVec4::from(numbers(value)?).try_normalize();
    Ok(Keyframe {
        rotation: stop.read_required("R", "a quaternion [x, y, z, w]", quaternion)?,
        position: stop.read_required("T", "three numbers", numbers)?.into(),
        fov: vertical_fov(stop)?,
    })
}

/// The point at `t`, from 0 to 1, of the spline's segment with these four control points.
fn blend(controls: &[Keyframe], t: f64) -> Keyframe {
    let (outer, inner) = (|t: f64| t.powi(3) / 6.0, |t: f64| (3.0 * t.powi(3) - 6.0 * t * t + 4.0) / 6.0);
    let mut sum = Keyframe { rotation: DVec4::ZERO, position: DVec3::ZERO, fov: 0.0 };
    let mut previous = controls[0].rotation;
    for (control, weight) in controls.iter().zip([outer(1.0 - t), inner(t), inner(1.0 - t), outer(t)]) {
        // q and −q are one rotation, and the one nearer the previous keyframe's turns the short way.
        previous = control.rotation * control.rotation.dot(previous).signum();
        sum.rotation += weight * previous;
        sum.position += weight * control.position;
        sum.fov += weight * control.fov;
    }
    Keyframe { rotation: sum.rotation.normalize(), ..sum }
}
