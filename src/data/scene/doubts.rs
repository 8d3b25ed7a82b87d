//! What is wrong with a capture, as far as that shows before training.

use super::Frame;
use super::agreement::Trial;
use super::rig::{mean, quantile};
use super::stereo::Matches;
use crate::{Camera, Lens};

/// Cameras stand in one spot if they are spread over less than this share of their distance from the scene.
const LEAST_PARALLAX: f64 = 2e-3;

/// The share of the corners that stay in place when the background does.
const UNMOVED_SHARE: f64 = 0.25;

/// The focal lengths that are tried, as multiples of the stated one.
const FOCAL_FACTORS: [f64; 6] = [0.33, 0.5, 0.7, 1.4, 2.0, 3.0];

/// With this many confirmations for each match, no other optics are tried. A focal length that is off by half leaves fewer.
const CONVINCING: f64 = 0.85;

/// Other optics are suggested if their matches have this many times the support.
const LEAST_GAIN: f64 = 1.35;

/// Below this share of matched corners, nothing shows that photos and cameras agree.
pub(super) const LEAST_AGREEMENT: f64 = 0.08;

/// A sentence on the likeliest fault of these frames, if they have one. `depth` is their typical distance from the scene,
/// and `stated` what their own cameras match.
pub(super) fn doubt(frames: &[Frame], stated: &Matches, depth: Option<f64>, has_background: bool) -> Option<String> {
    const ONE_SPOT: &str = "the cameras stand in one spot, so there is no parallax and no depth can be learnt: new \
                            views will be right only from there. Move between photos";
    let eyes = || frames.iter().map(|frame| frame.camera.pose.eye());
    let middle = mean(eyes());
    let spread = quantile(eyes().map(|eye| eye.distance(middle)), 0.9);
    if frames.len() > 1 && spread <= depth.map_or(1e-9 * middle.length(), |depth| LEAST_PARALLAX * depth) {
        return Some(ONE_SPOT.into());
    }

    let mut trial = Trial::new(frames);
    if stated.reach(LEAST_AGREEMENT) && 20 * stated.points.len() < stated.found {
        return Some(ONE_SPOT.into());
    }
    let heading = mean(frames.iter().map(|frame| frame.camera.pose.forward()));
    if has_background && heading.length() < 0.95 && trial.unmoved().reach(UNMOVED_SHARE) {
        return Some(
            "the background stays in place while the cameras move, as it does behind a turntable, so it will be learnt \
             as fog. Mask it out, or make it transparent"
                .into(),
        );
    }

    if stated.reach(LEAST_AGREEMENT) && stated.confirmations as f64 >= CONVINCING * stated.found as f64 {
        return None;
    }
    let is_distorted = |camera: &Camera| matches!(camera.lens, Lens::OpenCv { .. } | Lens::FullOpenCv { .. });
    let undistorted = |camera| if is_distorted(&camera) { Camera { lens: Lens::Pinhole, ..camera } } else { camera };
    if frames.iter().any(|frame| is_distorted(&frame.camera)) && trial.with(undistorted).outdo(stated, LEAST_GAIN) {
        return Some(
            "photos and cameras disagree, and agree far better without the lens's distortion. Were the photos \
             undistorted already, or did the calibration fail?"
                .into(),
        );
    }
    let zoomed = |factor: f64| move |camera: Camera| Camera { focal: camera.focal.map(|it| it * factor), ..camera };
    let tried = FOCAL_FACTORS.map(|factor| (factor, trial.with(zoomed(factor))));
    let (factor, best) = tried.into_iter().max_by_key(|(_, matches)| matches.support())?;
    best.outdo(stated, LEAST_GAIN).then(|| {
        format!(
            "photos and cameras disagree, and agree far better with about {factor} times the stated focal length. Is it \
             that of another size of the photos, or of their other side?"
        )
    })
}
