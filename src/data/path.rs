//! Camera moves for films.

use glam::{DMat3, DQuat, DVec3, DVec4};

use crate::{Camera, Error, Lens, Pose, Result};

/// The most frames in a path: 55 minutes at 30 a second.
pub(crate) const MAX_FRAMES: usize = 100_000;

/// A flight heeds at most so many photos.
const MAX_STOPS: usize = 200;

/// It is smoothed over this share of its photos, or over one if that is more.
const SMOOTHING: f64 = 0.02;

/// Where a [`CameraPath`] is at some time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Keyframe {
    /// In seconds.
    pub time: f64,
    /// In the input's frame.
    pub pose: Pose,
    /// From the top of the picture to its bottom, in radians.
    pub fov_y: f64,
}

/// A camera that passes smoothly through keyframes, on a Catmull-Rom spline.
#[derive(Clone, Debug, PartialEq)]
pub struct CameraPath {
    keyframes: Vec<Keyframe>,
}

impl Keyframe {
    /// That of a pinhole camera.
    pub fn of(camera: &Camera, time: f64) -> Self {
        Self { time, pose: camera.pose, fov_y: 2.0 * (camera.spans().y / 2.0).atan() }
    }

    fn is_mirrored(&self) -> bool {
        self.pose.rotation().determinant() < 0.0
    }

    /// Its rotation as the quaternion nearest to `near`, and its position and field of view. Both can be blended.
    fn vectors(&self, near: DVec4) -> [DVec4; 2] {
        let rotation = DVec4::from(DQuat::from_mat3(&(self.pose.rotation() * self.handedness())));
        [rotation * rotation.dot(near).signum(), self.pose.eye().extend(self.fov_y)]
    }

    fn handedness(&self) -> DMat3 {
        DMat3::from_diagonal(DVec3::new(if self.is_mirrored() { -1.0 } else { 1.0 }, 1.0, 1.0))
    }

    /// The mean of `others`, with weights that add up to 1. They are turned much as this one is.
    fn blend(&self, time: f64, others: impl IntoIterator<Item = (Self, f64)>) -> Self {
        let [near, _] = self.vectors(DVec4::W);
        let add = |[turn, place]: [DVec4; 2], (other, weight): (Self, f64)| {
            let [its_turn, its_place] = other.vectors(near);
            [turn + weight * its_turn, place + weight * its_place]
        };
        let [turn, place] = others.into_iter().fold([DVec4::ZERO; 2], add);
        let rotation = DMat3::from_quat(DQuat::from_vec4(turn.normalize_or(near))) * self.handedness();
        Self { time, pose: Pose::new(rotation, place.truncate()), fov_y: place.w.clamp(1e-4, 3.1) }
    }
}

impl CameraPath {
    /// The path through `keyframes`.
    ///
    /// # Errors
    /// If there is none, their times do not rise, a pose is not rigid or is the mirror image of the first, or a field of
    /// view is not between 0 and π.
    pub fn new(keyframes: Vec<Keyframe>) -> Result<Self> {
        let first = keyframes.first().ok_or_else(|| Error::invalid("a camera path needs a keyframe"))?;
        for (index, keyframe @ Keyframe { time, pose, fov_y }) in keyframes.iter().enumerate() {
            let before = index.checked_sub(1).map_or(f64::NEG_INFINITY, |before| keyframes[before].time);
            let cause = if !(time.is_finite() && *time > before) {
                format!("its time is {time}, but must be finite and later than that of the one before")
            } else if !pose.is_rigid() || keyframe.is_mirrored() != first.is_mirrored() {
                "its pose must be finite, with orthonormal axes that turn the same way as the first's".into()
            } else if !(*fov_y > 0.0 && *fov_y < std::f64::consts::PI) {
                format!("its field of view is {}°, but must be between 0 and 180", fov_y.to_degrees())
            } else {
                continue;
            };
            return Err(Error::invalid(format!("keyframe {index}: {cause}")));
        }
        Ok(Self { keyframes })
    }

    /// A flight of so many `seconds` past the `cameras` of a capture, at an even pace. It keeps their order, unless they
    /// jump about so that another is less than half as long.
    ///
    /// # Errors
    /// If there is no camera, one is [invalid](Camera::validate), or `seconds` is not positive.
    pub fn flight(cameras: &[Camera], seconds: f64) -> Result<Self> {
        let chosen = cameras.iter().step_by(cameras.len().div_ceil(MAX_STOPS).max(1));
        let stops = Self::new(chosen.zip(0..).map(|(camera, index)| Keyframe::of(camera, index.into())).collect())?;
        let stops = tour(stops.keyframes);
        // The ends repeat, so the flight eases in and out.
        let (width, last) = ((SMOOTHING * stops.len() as f64).max(1.0), stops.len() as isize - 1);
        let offsets = || -(3.0 * width) as isize..=(3.0 * width) as isize;
        let bell = |offset: isize| (-0.5 * (offset as f64 / width).powi(2)).exp();
        let total: f64 = offsets().map(bell).sum();
        let smoothed = |index: isize| {
            let near = offsets().map(|offset| (stops[(index + offset).clamp(0, last) as usize], bell(offset) / total));
            stops[index as usize].blend(0.0, near)
        };
        let mut keyframes: Vec<_> = (0..=last).map(smoothed).collect();
        let (gap, mut travelled) = (gauge(&stops), 0.0);
        for index in 1..keyframes.len() {
            travelled += gap(&keyframes[index - 1], &keyframes[index]).max(1e-9);
            keyframes[index].time = travelled;
        }
        keyframes.iter_mut().skip(1).for_each(|keyframe| keyframe.time *= seconds / travelled);
        Self::new(keyframes)
    }

    /// In the order of their times.
    pub fn keyframes(&self) -> &[Keyframe] {
        &self.keyframes
    }

    /// The seconds from the first keyframe to the last.
    pub fn seconds(&self) -> f64 {
        self.keyframes[self.keyframes.len() - 1].time - self.keyframes[0].time
    }

    /// The pinhole camera of this `size` so many `seconds` after the first keyframe. It rests beyond either end.
    pub fn camera(&self, seconds: f64, size: [u32; 2]) -> Camera {
        let (all, time) = (&self.keyframes, self.keyframes[0].time + seconds.clamp(0.0, self.seconds()));
        let next = all.partition_point(|keyframe| keyframe.time <= time);
        let [a, b, c, d] = [-2, -1, 0, 1].map(|offset| all[next.saturating_add_signed(offset).min(all.len() - 1)]);
        let span = c.time - b.time;
        let Keyframe { pose, fov_y, .. } = match (time - b.time) / span {
            t if t.is_finite() => {
                // Hermite's basis. The velocity at a keyframe is the mean one between its neighbours.
                let arrived = t * t * (3.0 - 2.0 * t);
                let leaving = t * (1.0 - t) * (1.0 - t) * span / (c.time - a.time);
                let arriving = t * t * (t - 1.0) * span / (d.time - b.time);
                b.blend(time, [(a, -leaving), (b, 1.0 - arrived - arriving), (c, arrived + leaving), (d, arriving)])
            }
            _ => b,
        };
        Camera::new(size, [f64::from(size[1]) / 2.0 / (fov_y / 2.0).tan(); 2], Lens::Pinhole).with_pose(pose)
    }

    /// The cameras of a film with so many frames a second, from the first keyframe to the last.
    ///
    /// # Errors
    /// If `fps` is not positive, or there would be more than 100,000.
    pub fn cameras(&self, fps: f64, size: [u32; 2]) -> Result<Vec<Camera>> {
        let last = (self.seconds() * fps).round();
        if !(fps > 0.0 && last < MAX_FRAMES as f64) {
            let seconds = self.seconds();
            return Err(Error::invalid(format!(
                "{seconds} s at {fps} frames a second is not from 1 to {MAX_FRAMES} frames"
            )));
        }
        Ok((0..=last as u32).map(|frame| self.camera(f64::from(frame) / fps, size)).collect())
    }
}

/// How far apart two of the `stops` are: the way between them over the extent of all, and the turn in radians.
fn gauge(stops: &[Keyframe]) -> impl Fn(&Keyframe, &Keyframe) -> f64 + use<> {
    let extent =
        stops.iter().map(|stop| stop.pose.eye().distance(stops[0].pose.eye())).fold(f64::MIN_POSITIVE, f64::max);
    move |a, b| 2.0 * a.pose.eye().distance(b.pose.eye()) / extent + a.pose.forward().distance(b.pose.forward())
}

/// The `stops` in their own order, or in one that is less than half as long. That is found by reversing stretches (2-opt).
fn tour(stops: Vec<Keyframe>) -> Vec<Keyframe> {
    let (gap, mut tour) = (gauge(&stops), stops.clone());
    let mut has_improved = true;
    while std::mem::take(&mut has_improved) {
        for (from, to) in (1..stops.len()).flat_map(|from| (from + 1..stops.len()).map(move |to| (from, to))) {
            let joins = |first: usize, last: usize| {
                gap(&tour[from - 1], &tour[first]) + tour.get(to + 1).map_or(0.0, |after| gap(&tour[last], after))
            };
            if joins(to, from) < joins(from, to) - 1e-9 {
                tour[from..=to].reverse();
                has_improved = true;
            }
        }
    }
    let length = |stops: &[Keyframe]| stops.array_windows().map(|[a, b]| gap(a, b)).sum::<f64>();
    if 2.0 * length(&tour) < length(&stops) { tour } else { stops }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// On a circle about the origin, facing it.
    fn standing(angle: f64) -> Camera {
        let pose = Pose::look_at([4.0 * angle.cos(), 4.0 * angle.sin(), 0.0], [0.0; 3], [0.0, 0.0, 1.0]);
        Camera::pinhole([40, 30], 0.8).with_pose(pose)
    }

    fn is_near(a: &Camera, b: &Camera, tolerance: f64) -> bool {
        a.pose.eye().distance(b.pose.eye()) <= 4.0 * tolerance
            && a.pose.rotation().abs_diff_eq(b.pose.rotation(), tolerance)
            && (a.focal[1] / b.focal[1] - 1.0).abs() <= 1e-9
    }

    #[test]
    fn it_meets_its_keyframes_and_follows_their_curve_even_in_a_mirrored_frame() {
        for sign in [1.0, -1.0] {
            let standing = |angle| {
                let Camera { pose, .. } = standing(angle);
                standing(angle)
                    .with_pose(Pose::new(pose.rotation() * DMat3::from_diagonal([sign, 1.0, 1.0].into()), pose.eye()))
            };
            let times = (0..16).map(|index| 0.45 * f64::from(index));
            let path =
                CameraPath::new(times.clone().map(|time| Keyframe::of(&standing(time), 9.0 + time)).collect()).unwrap();
            let is_on_circle = |time, tolerance| is_near(&path.camera(time, [40, 30]), &standing(time), tolerance);
            assert!(times.into_iter().all(|time| is_on_circle(time, 1e-9)));
            assert!((5..63).all(|tenths| is_on_circle(0.1 * f64::from(tenths), 5e-3)));
            assert!(is_near(&path.camera(99.0, [40, 30]), &standing(6.75), 1e-9));
            assert_eq!(path.cameras(20.0, [40, 30]).unwrap().len(), 136);
        }
    }

    #[test]
    fn at_uneven_times_it_passes_each_keyframe_with_the_mean_velocity_between_its_neighbours() {
        let keyframes = [(0.0, 0.0), (0.4, 0.1), (0.9, 5.0), (1.2, 5.7), (2.0, 6.0)]
            .map(|(angle, time)| Keyframe::of(&standing(angle), time));
        let path = CameraPath::new(keyframes.into()).unwrap();
        for [before, here, after] in keyframes.array_windows() {
            let velocity = (after.pose.eye() - before.pose.eye()) / (after.time - before.time);
            for step in [-1e-8, 1e-8] {
                let moved = path.camera(here.time + step, [40, 30]).pose.eye() - here.pose.eye();
                assert!((moved / step).abs_diff_eq(velocity, 1e-4), "{} at {} s", moved / step, here.time);
            }
        }
    }

    #[test]
    fn a_flight_past_shuffled_photos_goes_round_once_at_an_even_pace() {
        let photos: Vec<_> = (0..40).map(|index| standing(0.1 * f64::from(index * 17 % 40))).collect();
        let cameras = CameraPath::flight(&photos, 3.0).unwrap().cameras(20.0, [40, 30]).unwrap();
        let steps: Vec<_> = cameras.array_windows().map(|[a, b]| a.pose.eye().distance(b.pose.eye())).collect();
        assert!(steps.iter().all(|step| (0.23..0.27).contains(step)), "{steps:?}");
        assert!(cameras.iter().all(|camera| camera.project([0.0; 3]).is_some_and(|[x, _]| (x - 20.0).abs() < 0.1)));
        assert_eq!(CameraPath::flight(&photos[..1], 3.0).unwrap().cameras(20.0, [40, 30]).unwrap().len(), 1);
    }
}
