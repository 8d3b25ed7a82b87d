//! What the demo scene holds, and how it is lit. Colours are in linear light.

use std::f64::consts::TAU;

use glam::{DVec3, dvec3};

use super::shapes::{Shape, Span, round};

/// The height of the table top.
const TABLE: f64 = -0.42;

const CREAM: DVec3 = dvec3(0.85, 0.78, 0.62);
const TEAL: DVec3 = dvec3(0.10, 0.36, 0.38);
const WALNUT: DVec3 = dvec3(0.26, 0.12, 0.05);
const BRASS: DVec3 = dvec3(0.80, 0.50, 0.12);
const CORAL: DVec3 = dvec3(0.85, 0.13, 0.08);
const BLUE: DVec3 = dvec3(0.06, 0.20, 0.72);
const AMBER: DVec3 = dvec3(0.95, 0.52, 0.05);

/// The direction to each light, and its colour: a warm key and a cool fill, so that shadows overlap in two tints.
const LIGHTS: [(DVec3, DVec3); 2] =
    [(dvec3(-0.36, -0.48, 0.8), dvec3(0.78, 0.70, 0.58)), (dvec3(0.8, 0.0, 0.6), dvec3(0.17, 0.21, 0.28))];

/// The colour at a point of a surface with this normal.
type Paint = fn(DVec3, DVec3) -> DVec3;

struct Part {
    shape: Shape,
    paint: Paint,
    /// The strength of its highlights.
    gloss: f64,
}

/// Parts within one sphere, which spares most rays from testing them.
struct Group {
    center: DVec3,
    radius: f64,
    parts: Vec<Part>,
}

pub(super) struct StillLife([Group; 4]);

impl StillLife {
    pub fn new() -> Self {
        Self([table(), pavilion(), ball(), block()])
    }

    /// The light that arrives against a ray, or `None` if it meets nothing.
    pub fn radiance(&self, origin: DVec3, direction: DVec3) -> Option<DVec3> {
        let (part, Span { enter, normal, .. }) =
            self.hits(origin, direction).min_by(|a, b| a.1.enter.total_cmp(&b.1.enter))?;
        let point = origin + direction * enter;
        let albedo = (part.paint)(point, normal);
        let mut color = albedo * (0.24 + 0.08 * normal.z);
        for (toward, light) in LIGHTS {
            if normal.dot(toward) > 0.0 && self.hits(point, toward).next().is_none() {
                let highlight = normal.dot((toward - direction).normalize()).max(0.0).powi(40);
                color += light * (albedo * normal.dot(toward) + part.gloss * highlight);
            }
        }
        Some(color.min(DVec3::ONE))
    }

    fn hits(&self, origin: DVec3, direction: DVec3) -> impl Iterator<Item = (&Part, Span)> {
        let near = self.0.iter().filter(move |group| round(origin - group.center, direction, group.radius).is_some());
        near.flat_map(|group| &group.parts).filter_map(move |part| Some((part, part.shape.hit(origin, direction)?)))
    }
}

/// `a` where `wave` is negative and `b` where it is positive, with a soft edge that is `1 / sharpness` wide.
fn blend(a: DVec3, b: DVec3, wave: f64, sharpness: f64) -> DVec3 {
    a.lerp(b, (0.5 + wave * sharpness).clamp(0.0, 1.0))
}

fn table() -> Group {
    let paint: Paint = |point, _| {
        let checks = blend(TEAL, CREAM, (point.x * 9.0).sin() * (point.y * 9.0).sin(), 6.0);
        blend(checks, WALNUT, point.truncate().length() - 1.08, 40.0)
    };
    let shape = Shape::rod(DVec3::Z * (TABLE - 0.1), DVec3::Z * TABLE, 1.2);
    Group { center: DVec3::Z * TABLE, radius: 1.21, parts: vec![Part { shape, paint, gloss: 0.0 }] }
}

/// A ring of thin brass columns and rafters around a glossy sphere.
fn pavilion() -> Group {
    const COLUMNS: u32 = 7;
    let floor = dvec3(-0.22, 0.32, TABLE);
    let at = |i: u32, height: f64| {
        let (sin, cos) = (TAU * f64::from(i) / f64::from(COLUMNS)).sin_cos();
        floor + dvec3(0.46 * cos, 0.46 * sin, height)
    };
    let brass = |shape| Part { shape, paint: |_, _| BRASS, gloss: 0.4 };
    let apex = floor + DVec3::Z * 1.25;
    let mut parts = vec![
        Part { shape: Shape::rod(floor, floor + DVec3::Z * 0.08, 0.54), paint: |_, _| CREAM, gloss: 0.0 },
        Part { shape: Shape::Sphere { center: floor + DVec3::Z * 0.38, radius: 0.3 }, paint: |_, _| CORAL, gloss: 0.7 },
        brass(Shape::Sphere { center: apex, radius: 0.075 }),
    ];
    for i in 0..COLUMNS {
        let top = at(i, 0.88);
        parts.extend([at(i, 0.0), at(i + 1, 0.88), apex].map(|end| brass(Shape::rod(top, end, 0.024))));
        parts.push(brass(Shape::Sphere { center: top, radius: 0.045 }));
    }
    Group { center: floor + DVec3::Z * 0.55, radius: 0.79, parts }
}

fn ball() -> Group {
    let (center, radius) = (dvec3(0.62, -0.2, TABLE + 0.27), 0.27);
    let paint: Paint =
        |_, normal| blend(BLUE, DVec3::splat(0.88), (normal.dot(dvec3(0.5, 0.3, 0.81)) * 8.0).sin(), 1.5);
    Group { center, radius, parts: vec![Part { shape: Shape::Sphere { center, radius }, paint, gloss: 0.5 }] }
}

/// A toy block with a dot on each face.
fn block() -> Group {
    const HALF: f64 = 0.18;
    const CENTER: DVec3 = dvec3(-0.2, -0.64, TABLE + HALF);
    let paint: Paint = |point, normal| blend(WALNUT, AMBER, point.distance(CENTER + normal * HALF) - 0.09, 40.0);
    let shape = Shape::Cube { center: CENTER, side: dvec3(0.96, 0.28, 0.0), half: HALF };
    Group { center: CENTER, radius: 1.75 * HALF, parts: vec![Part { shape, paint, gloss: 0.15 }] }
}
