//! A bounding volume hierarchy, for what is nearest to a point and for how often a surface winds around it.

use std::f32::consts::PI;
use std::ops::Range;

use glam::Vec3;

use super::Triangle;

/// The most items in a leaf.
const LEAF: usize = 4;
/// From this many of its radii away, a node counts as one dipole.
const FAR: f32 = 2.0;

/// Items, ordered so that each node holds a run of them and splits it in the middle.
pub(super) struct Tree<T> {
    pub items: Vec<T>,
    /// The nodes' boxes. The root is 1, and the children of `i` are `2i` and `2i + 1`.
    boxes: Vec<[Vec3; 2]>,
}

fn children(node: usize, items: &Range<usize>) -> Option<[(usize, Range<usize>); 2]> {
    let middle = items.start + items.len() / 2;
    (items.len() > LEAF).then_some([(2 * node, items.start..middle), (2 * node + 1, middle..items.end)])
}

impl<T> Tree<T> {
    /// `extent` gives an item's lowest and highest corners.
    pub fn new(items: Vec<T>, extent: impl Fn(&T) -> [Vec3; 2]) -> Self {
        let mut items: Vec<_> = items.into_iter().map(|item| (extent(&item), item)).collect();
        let mut boxes = vec![[Vec3::ZERO; 2]; 2 * items.len().div_ceil(LEAF).next_power_of_two()];
        let mut pending = vec![(1, 0..items.len())];
        while let Some((node, range)) = pending.pop() {
            let run = &mut items[range.clone()];
            let [low, high] = run
                .iter()
                .fold([Vec3::MAX, Vec3::MIN], |[low, high], (extent, _)| [low.min(extent[0]), high.max(extent[1])]);
            boxes[node] = [low, high];
            if let Some(halves) = children(node, &range) {
                let axis = (high - low).max_position();
                let middle = |([low, high], _): &([Vec3; 2], T)| low[axis] + high[axis];
                run.select_nth_unstable_by(run.len() / 2, |a, b| middle(a).total_cmp(&middle(b)));
                pending.extend(halves);
            }
        }
        Self { items: items.into_iter().map(|(_, item)| item).collect(), boxes }
    }

    /// Visits the items that may be within the squared distance `reach` of `point`, nearer ones first. `visit` gets an
    /// item's index, and can lower the reach.
    pub fn search(&self, point: Vec3, mut reach: f32, mut visit: impl FnMut(usize, &mut f32)) {
        self.descend((1, 0..self.items.len()), point, &mut reach, &mut visit);
    }

    fn descend(
        &self,
        (node, items): (usize, Range<usize>),
        point: Vec3,
        reach: &mut f32,
        visit: &mut impl FnMut(usize, &mut f32),
    ) {
        let Some([left, right]) = children(node, &items) else {
            return items.for_each(|item| visit(item, reach));
        };
        let gap = |node: usize| {
            let [low, high] = self.boxes[node];
            point.max(low).min(high).distance_squared(point)
        };
        let (left, right) = ((gap(left.0), left), (gap(right.0), right));
        for (gap, child) in if left.0 <= right.0 { [left, right] } else { [right, left] } {
            if gap < *reach {
                self.descend(child, point, reach, visit);
            }
        }
    }
}

impl Tree<Triangle> {
    /// The triangle that comes closest to `point` and where it does, if that is within `reach`.
    pub fn closest(&self, point: Vec3, reach: f32) -> Option<(&Triangle, Vec3)> {
        let mut best = None;
        self.search(point, reach * reach, |index, reach| {
            let closest = self.items[index].closest(point);
            let squared = closest.distance_squared(point);
            if squared < *reach {
                (best, *reach) = (Some((&self.items[index], closest)), squared);
            }
        });
        best
    }
}

/// What a node's triangles look like from afar.
#[derive(Clone, Copy, Default)]
struct Dipole {
    center: Vec3,
    vector_area: Vec3,
    area: f32,
    radius: f32,
}

/// Generalised winding numbers, by the method of Barill et al. 2018 to first order.
pub(super) struct Winding {
    tree: Tree<Triangle>,
    dipoles: Vec<Dipole>,
}

impl Winding {
    /// Each of the `triangles` is sound.
    pub fn new(triangles: Vec<Triangle>) -> Self {
        let tree = Tree::new(triangles, Triangle::extent);
        let mut winding = Self { dipoles: vec![Dipole::default(); tree.boxes.len()], tree };
        winding.summarize((1, 0..winding.tree.items.len()));
        winding
    }

    pub fn triangles(&self) -> &[Triangle] {
        &self.tree.items
    }

    /// 1 inside a closed surface and 0 outside, to within about 0.1. It passes smoothly between them in a hole.
    pub fn at(&self, point: Vec3) -> f32 {
        self.solid_angle((1, 0..self.tree.items.len()), point) / (4.0 * PI)
    }

    fn summarize(&mut self, (node, items): (usize, Range<usize>)) -> Dipole {
        let parts: Vec<_> = match children(node, &items) {
            Some(halves) => halves.map(|half| self.summarize(half)).into(),
            None => self.tree.items[items].iter().map(Dipole::of).collect(),
        };
        let area: f32 = parts.iter().map(|part| part.area).sum();
        let center: Vec3 = parts.iter().map(|part| part.center * (part.area / area)).sum();
        let [low, high] = self.tree.boxes[node];
        let reach = |part: &Dipole| part.center.distance(center) + part.radius;
        let radius = parts.iter().map(reach).fold(0.0, f32::max);
        self.dipoles[node] = Dipole {
            center,
            vector_area: parts.iter().map(|part| part.vector_area).sum(),
            area,
            radius: radius.min((center - low).max(high - center).length()),
        };
        self.dipoles[node]
    }

    fn solid_angle(&self, (node, items): (usize, Range<usize>), point: Vec3) -> f32 {
        let dipole = &self.dipoles[node];
        let offset = dipole.center - point;
        let distance = offset.length();
        if distance > FAR * dipole.radius {
            return offset.dot(dipole.vector_area) / (distance * distance * distance);
        }
        match children(node, &items) {
            Some([left, right]) => self.solid_angle(left, point) + self.solid_angle(right, point),
            None => self.tree.items[items].iter().map(|item| item.solid_angle(point)).sum(),
        }
    }
}

impl Dipole {
    fn of(triangle: &Triangle) -> Self {
        let center = triangle.center();
        let radius = triangle.0.iter().map(|corner| corner.distance(center)).fold(0.0, f32::max);
        Self { center, vector_area: triangle.vector_area(), area: triangle.area(), radius }
    }
}
