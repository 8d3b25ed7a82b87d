//! From rays to samples, and from samples back to rays.

mod composite;
mod march;
mod render;
mod scan;
mod scene;
mod segmented_scan;

use crate::harness::Cases;

pub fn add(cases: &mut Cases) {
    scan::add(cases);
    segmented_scan::add(cases);
    march::add(cases);
    composite::add(cases);
    render::add(cases);
}
