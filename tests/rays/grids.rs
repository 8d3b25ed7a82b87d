//! Occupancy grids that follow a field, and sphere tracing through them.

use hashfield::rays::{Cells, OccupancyGrid, Round, Survey, Tracing};
use hashfield::{Array, Device};

use crate::batch::{random_rows, rays, widen};
use crate::support::{Outcome, Rng, Suite, close, ensure, equal, refused};

const RADIUS: f32 = 0.3;

pub fn add(suite: &mut Suite) {
    suite.on_every_device("grids/a_survey_follows_any_field", survey);
    suite.on_every_device("grids/sphere_tracing_skips_empty_cells", sphere_tracing);
}

/// A field that the host computes.
fn on_host(device: &Device, points: &Array, field: impl Fn(&[f32]) -> f32) -> hashfield::Result<Array> {
    Array::new(device, 1, &points.to_vec()?.chunks(3).map(field).collect::<Vec<_>>())
}

fn survey(device: &Device) -> Outcome {
    let cells = Cells::new(16, 2)?;
    let grid = OccupancyGrid::full(device, cells)?;
    let survey = Survey::within(&grid, &cells.bits(|[_, y, _], _| y < 0.75))?;
    let update = |number, field: fn(&[f32]) -> f32| -> Outcome<_> {
        let mut round = Round::new(number, 0.01);
        (round.decay, round.revisit) = (0.0, 1);
        survey.update(round, |points| on_host(device, points, field))?;
        Ok(grid.bits()?.wait()?)
    };
    let left = cells.bits(|[x, y, _], _| x < 0.25 && y < 0.75);
    equal("the first field's cells", &update(0, |point| f32::from(point[0] < 0.25))?, &left)?;
    equal("the cells after NaN", &update(1, |_| f32::NAN)?, &left)?;
    let top = cells.bits(|[_, y, z], _| z > 0.5 && y < 0.75);
    equal("the second field's cells", &update(2, |point| f32::from(point[2] > 0.5))?, &top)
}

fn sphere_tracing(device: &Device) -> Outcome {
    let distance = |point: &[f32]| point.iter().map(|x| (x - 0.5) * (x - 0.5)).sum::<f32>().sqrt() - RADIUS;
    let cells = Cells::new(16, 1)?;
    let grid = OccupancyGrid::new(device, cells, &cells.bits(|middle, side| distance(&middle).abs() < side))?;
    let rows: Vec<_> = random_rows(&mut Rng::new(5), 80).into_iter().filter(|row| distance(&row[..3]) > 0.0).collect();
    let rays = rays(device, &rows)?;
    let samples = rays.in_cells(&grid, 1, 4000)?;
    // Away from the sphere the field claims a surface everywhere, so a ray must not ask there.
    let field = |point: &[f32]| if distance(point) > 0.13 { 0.0 } else { distance(point) };
    let hits = samples.sphere_trace(Tracing::new(40).tolerance(1e-5), |points| on_host(device, points, field))?;

    let mut arrivals = 0;
    for (ray, found) in rays.array().to_vec()?.chunks(8).map(widen).zip(hits.depths.to_vec()?.chunks(2)) {
        let closest: f64 = (0..3).map(|axis| (0.5 - ray[axis]) * ray[3 + axis]).sum();
        let gap = (0..3).map(|axis| (ray[axis] + closest * ray[3 + axis] - 0.5).powi(2)).sum::<f64>().sqrt();
        // A ray that grazes the sphere needs more steps.
        if (gap - f64::from(RADIUS)).abs() > 0.03 {
            let depth = closest - (f64::from(RADIUS).powi(2) - gap * gap).sqrt();
            arrivals += u32::from(depth > 0.0);
            close("a ray's depth", found, &if depth > 0.0 { [1.0, depth] } else { [0.0; 2] }, 5e-5, 0.0)?;
        }
    }
    ensure(arrivals > 15, || format!("only {arrivals} rays meet the sphere"))?;
    rays.check()?;

    let lost = samples.sphere_trace(Tracing::new(2), |points| on_host(device, points, |_| f32::NAN))?;
    equal("the depths in NaN", &lost.depths.to_vec()?, &vec![0.0; 2 * rows.len()])?;
    refused(rays.check(), "sphere_trace")
}
