//! Points spread evenly over a surface.

use super::Mesh;

impl Mesh {
    /// A cloud of `count` points that are spread evenly over the triangles, each with its triangle's normal. It is empty
    /// if they have no area.
    pub fn sample(&self, count: u32) -> Self {
        let (area, mut covered, mut cloud) = (self.area(), 0.0, Self::default());
        for &triangle in &self.triangles {
            let [a, b, c] = self.corners(triangle);
            let normal = (b - a).cross(c - a);
            covered += normal.length() / 2.0;
            for index in cloud.positions.len() as u32..(covered / area * f64::from(count)).round() as u32 {
                let [u, v] = spread(index).map(f64::from);
                cloud.positions.push(a.lerp(b.lerp(c, v), u.sqrt()).into());
                cloud.normals.push(normal.normalize_or_zero().as_vec3().into());
            }
        }
        cloud
    }
}

/// Point `index` of a sequence that fills the unit cube of `N` dimensions evenly (Roberts 2018).
pub(crate) fn spread<const N: usize>(index: u32) -> [f32; N] {
    // The steps are the powers of the root of x^(N+1) + x^N = 1.
    static RATIOS: [f64; 5] = [
        0.618_033_988_749_895,
        0.754_877_666_246_693,
        0.819_172_513_396_164,
        0.856_674_883_854_503,
        0.881_271_461_633_570,
    ];
    let mut step = f64::from(index);
    std::array::from_fn(|_| {
        step *= RATIOS[N - 1];
        (step + 0.5).fract() as f32
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn triangles_get_points_by_their_area_and_evenly() {
        let corners = vec![[0.0; 3], [3.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        let cloud = Mesh::new(corners, vec![[0, 1, 2], [0, 0, 1], [0, 2, 3]]).unwrap().sample(4000);
        assert_eq!(cloud.normals(), [vec![[0.0, 0.0, 1.0]; 3000], vec![[1.0, 0.0, 0.0]; 1000]].concat());
        let center = cloud.positions()[..3000].iter().map(|&p| glam::DVec3::from(p)).sum::<glam::DVec3>() / 3000.0;
        assert!(center.abs_diff_eq([1.0, 1.0 / 3.0, 0.0].into(), 2e-3), "{center}");
        assert_eq!(Mesh::new(vec![[1.0; 3]], vec![[0; 3]]).unwrap().sample(10), Mesh::default());
    }
}
