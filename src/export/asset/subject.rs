//! The box around what a capture is of.

use glam::DVec3;

use super::view::{self, View};
use crate::nerf::Nerf;
use crate::{Camera, RenderOptions, Result};

/// The views that find the subject, and their longer side.
const VIEWS: usize = 24;
const SIDE: u32 = 96;

/// A surface belongs to the subject if this share of the views have it in their picture, and this share show it.
const FRAMED: f64 = 0.6;
const SHOWN: f64 = 0.25;

/// How far a view's depth may be from a point that it shows, and the room around the subject, as shares of the unit cube.
const TOLERANCE: f64 = 0.03;
const MARGIN: f64 = 0.08;

/// The lowest and highest corners of the model's unit cube, grown to hold the surfaces that most photos frame. It is at most
/// twice as wide as the cube, since every photo of a forward-facing capture frames its horizon.
pub(super) fn extent(model: &Nerf) -> Result<[DVec3; 2]> {
    let cube = |side: f64| {
        let [a, b] = [-side, side].map(|side| DVec3::from(model.bounds().from_grid([0.5 + side / 2.0; 3])));
        [a.min(b), a.max(b)]
    };
    let ([low, high], [lowest, highest]) = (cube(1.0), cube(2.0));
    if model.bounds().aabb_scale() == 1 || model.is_neus() {
        return Ok([low, high]);
    }
    let cameras = view::cameras(model);
    let render = |camera: &Camera| {
        let longest = camera.size[0].max(camera.size[1]);
        View::render(
            model,
            camera.resized(camera.size.map(|side| (side * SIDE / longest).max(1))),
            &RenderOptions::new(),
        )
    };
    let views = cameras.iter().step_by(cameras.len().div_ceil(VIEWS)).map(render).collect::<Result<Vec<_>>>()?;
    let side = (high - low).max_element();
    let is_subject = |&point: &DVec3| {
        let sights = || views.iter().filter_map(|view| view.sight(point));
        let showing = sights().filter(|sight| sight.clearance.abs() < TOLERANCE * side);
        point.cmpge(lowest).all()
            && point.cmple(highest).all()
            && sights().count() as f64 >= FRAMED * views.len() as f64
            && showing.count() as f64 >= SHOWN * views.len() as f64
    };
    let grow =
        |[low, high]: [DVec3; 2], point: DVec3| [low.min(point - MARGIN * side), high.max(point + MARGIN * side)];
    let [low, high] = views.iter().flat_map(View::points).filter(is_subject).fold([low, high], grow);
    Ok([low.max(lowest), high.min(highest)])
}
