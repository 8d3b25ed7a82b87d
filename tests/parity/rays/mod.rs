//! From rays to samples, and from samples back to rays.

mod composite;
mod fold;
mod march;
mod render;
mod scan;
mod scene;

use crate::harness::Cases;

pub fn add(cases: &mut Cases) {
    scan::add(cases);
    fold::add(cases);
    march::add(cases);
    composite::add(cases);
    render::add(cases);
}
