//! Ray marching that skips nothing: every interval's middle is looked up.

/// The error of a distance or a length, relative to the distance. A power of `1 + cone` in f32 is up to 2⁻¹⁹ off.
pub const DISTANCE_TOLERANCE: f64 = 1.0 / (1 << 18) as f64;

/// How far every decision is from going the other way, relative to 1 plus the distance.
const MARGIN: f64 = 4.0 * DISTANCE_TOLERANCE;

/// Origin, direction, near and far.
pub type Ray = [f32; 8];

#[derive(Clone, Copy)]
pub struct Steps {
    pub step: f32,
    pub cone: f32,
    pub most: u32,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub distance: f64,
    pub length: f64,
    pub position: [f64; 3],
}

/// Nested cubes of cells, x varying fastest.
pub struct Cells {
    pub resolution: usize,
    pub cascades: usize,
    occupied: Vec<bool>,
}

impl Cells {
    /// `occupied` is asked about the centre of each cell.
    pub fn new(resolution: usize, cascades: usize, mut occupied: impl FnMut([f64; 3]) -> bool) -> Self {
        let mut cells = Self { resolution, cascades, occupied: Vec::new() };
        for cascade in 0..cascades {
            let side = f64::from(1 << cascade);
            let centre = |cell: usize| ((cell as f64 + 0.5) / resolution as f64 - 0.5) * side + 0.5;
            let centres: Vec<_> = (0..resolution).map(centre).collect();
            for &z in &centres {
                for &y in &centres {
                    cells.occupied.extend(centres.iter().map(|&x| occupied([x, y, z])));
                }
            }
        }
        cells
    }

    /// As devices store them: two words for each brick of 4³ cells.
    pub fn words(&self) -> Vec<u32> {
        let (n, mut words) = (self.resolution, Vec::new());
        for z in (0..n * self.cascades).step_by(4) {
            for y in (0..n).step_by(4) {
                for x in (0..n).step_by(4) {
                    let at = |bit: usize| x + bit % 4 + n * (y + bit / 4 % 4 + n * (z + bit / 16));
                    let brick: u64 = (0..64).map(|bit| u64::from(self.occupied[at(bit)]) << bit).sum();
                    words.extend([brick as u32, (brick >> 32) as u32]);
                }
            }
        }
        words
    }

    fn holds(&self, [x, y, z]: [f64; 3]) -> bool {
        let reach = (x - 0.5).abs().max((y - 0.5).abs()).max((z - 0.5).abs());
        let Some(cascade) = (0..self.cascades).find(|&k| 2.0 * reach < f64::from(1 << k)) else {
            return false;
        };
        let (n, side) = (self.resolution, f64::from(1 << cascade));
        let cell = |p: f64| ((((p - 0.5) / side + 0.5) * n as f64) as usize).min(n - 1);
        self.occupied[cell(x) + n * (cell(y) + n * (cell(z) + n * cascade))]
    }
}

/// The ray's samples, unless an error within [`MARGIN`] could change which they are.
pub fn march(ray: &Ray, steps: Steps, cells: &Cells) -> Option<Vec<Sample>> {
    let [ox, oy, oz, dx, dy, dz, near, far] = ray.map(f64::from);
    let (step, cone, most) = (f64::from(steps.step), f64::from(steps.cone), f64::from(steps.most));
    let until_cone = if cone == 0.0 { f64::INFINITY } else { (step / cone - near) / step };
    if (until_cone - until_cone.round()).abs() < 0.01 && near != 0.0 {
        return None;
    }
    let equal = until_cone.max(0.0).ceil().min(most);
    let edge = |i: f64| (near + i.min(equal) * step) * (1.0 + cone).powf((i - equal).max(0.0));
    let mut samples = Vec::new();
    for i in (0..steps.most).map(f64::from) {
        let (start, end) = (edge(i), edge(i + 1.0));
        let margin = MARGIN * (1.0 + end);
        if (end - far).abs() < margin {
            return None;
        } else if end > far {
            break;
        }
        let distance = (start + end) / 2.0;
        let position @ [x, y, z] = [ox + distance * dx, oy + distance * dy, oz + distance * dz];
        let occupied = cells.holds(position);
        // A coordinate that the ray does not change is exact, even on a face.
        let nudges = |p: f64, d: f64| if d == 0.0 { [p, p] } else { [p - margin, p + margin] };
        let (xs, ys, zs) = (nudges(x, dx), nudges(y, dy), nudges(z, dz));
        if (0..8).any(|c| cells.holds([xs[c & 1], ys[c >> 1 & 1], zs[c >> 2]]) != occupied) {
            return None;
        } else if occupied {
            samples.push(Sample { distance, length: end - start, position });
        }
    }
    Some(samples)
}
