//! One triangle's geometry.

use glam::Vec3;

/// Three corners, anticlockwise seen from the front.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Triangle(pub [Vec3; 3]);

impl Triangle {
    /// The equilateral triangle of this `area` about `center` that faces along the unit vector `normal`.
    pub fn around(center: Vec3, normal: Vec3, area: f32) -> Self {
        let radius = (4.0 * area / 27f32.sqrt()).sqrt();
        let u = normal.any_orthonormal_vector() * radius;
        let v = normal.cross(u) * 0.75f32.sqrt();
        Self([center + u, center - u / 2.0 + v, center - u / 2.0 - v])
    }

    /// The normal, as long as the triangle is large.
    pub fn vector_area(&self) -> Vec3 {
        let [a, b, c] = self.0;
        (b - a).cross(c - a) / 2.0
    }

    pub fn area(&self) -> f32 {
        self.vector_area().length()
    }

    pub fn total_area(triangles: &[Self]) -> f64 {
        triangles.iter().map(|triangle| f64::from(triangle.area())).sum()
    }

    /// The indices of `count` of the `triangles` in ascending order, each as often as its share of the area says.
    pub fn picks(triangles: &[Self], count: u32) -> Vec<u32> {
        let spacing = Self::total_area(triangles) / f64::from(count);
        let (mut picks, mut covered) = (Vec::with_capacity(count as usize), 0.0);
        for (triangle, index) in triangles.iter().zip(0..) {
            covered += f64::from(triangle.area());
            picks.resize((covered / spacing).round() as usize, index);
        }
        picks
    }

    /// Whether a triangle of grid space is large enough to have a normal.
    pub fn is_sound(&self) -> bool {
        (1e-15..f32::INFINITY).contains(&self.area())
    }

    pub fn normal(&self) -> Vec3 {
        self.vector_area().normalize_or_zero()
    }

    pub fn center(&self) -> Vec3 {
        (self.0[0] + self.0[1] + self.0[2]) / 3.0
    }

    pub fn extent(&self) -> [Vec3; 2] {
        let [a, b, c] = self.0;
        [a.min(b).min(c), a.max(b).max(c)]
    }

    pub fn turned(&self) -> Self {
        Self([self.0[0], self.0[2], self.0[1]])
    }

    /// A point of the triangle. Uniform `u` and `v` from 0 to 1 give a uniform one.
    pub fn point(&self, u: f32, v: f32) -> Vec3 {
        let [a, b, c] = self.0;
        a.lerp(b.lerp(c, v), u.sqrt())
    }

    /// The two triangles on either side of the middle of the longest edge.
    pub fn halves(&self) -> [Self; 2] {
        let [a, b, c] = self.0;
        let length = |[from, to, _]: &[Vec3; 3]| from.distance_squared(*to);
        let longer = |best, other| if length(&other) > length(&best) { other } else { best };
        let [a, b, c] = longer(longer([a, b, c], [b, c, a]), [c, a, b]);
        let middle = a.midpoint(b);
        [Self([a, middle, c]), Self([middle, b, c])]
    }

    /// The point of the triangle that is closest to `point`. The triangle has an area.
    pub fn closest(&self, point: Vec3) -> Vec3 {
        let [a, b, c] = self.0;
        let normal = (b - a).cross(c - a);
        let (mut best, mut least) = (None, f32::INFINITY);
        for (from, to) in [(a, b), (b, c), (c, a)] {
            let (edge, offset) = (to - from, point - from);
            if edge.cross(offset).dot(normal) < 0.0 {
                let on_edge = from + edge * (offset.dot(edge) / edge.dot(edge)).clamp(0.0, 1.0);
                let squared = on_edge.distance_squared(point);
                if squared < least {
                    (best, least) = (Some(on_edge), squared);
                }
            }
        }
        best.unwrap_or_else(|| point - (point - a).project_onto(normal))
    }

    /// The solid angle under which `point` sees the back (Van Oosterom and Strackee 1983).
    pub fn solid_angle(&self, point: Vec3) -> f32 {
        let (a, b, c) = (self.0[0] - point, self.0[1] - point, self.0[2] - point);
        let (la, lb, lc) = (a.length(), b.length(), c.length());
        let below = la * lb * lc + a.dot(b) * lc + b.dot(c) * la + c.dot(a) * lb;
        2.0 * a.dot(b.cross(c)).atan2(below)
    }
}
