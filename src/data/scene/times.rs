//! When the photos of a scene that moves were taken.

use super::Frame;
use crate::Camera;

/// Fails unless all `frames` have a time, or none.
pub(crate) fn check_times<'a>(frames: impl Iterator<Item = &'a Frame>) -> Result<(), String> {
    let (timed, others): (Vec<_>, Vec<_>) = frames.partition(|frame| frame.camera.time.is_some());
    match (timed.first(), others.first()) {
        (Some(timed), Some(other)) => {
            Err(format!("{} has no time, but {} has; give every frame a time, or none", other.name(), timed.name()))
        }
        _ => Ok(()),
    }
}

/// The first and the last of the cameras' times, if those differ.
pub(crate) fn span<'a>(cameras: impl IntoIterator<Item = &'a Camera>) -> Option<[f64; 2]> {
    let times = cameras.into_iter().filter_map(|camera| camera.time);
    let [first, last] = times.fold([f64::MAX, f64::MIN], |[first, last], time| [first.min(time), last.max(time)]);
    (first < last).then_some([first, last])
}
