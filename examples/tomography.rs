//! Reconstructs a volume from its line integrals, as a CT scanner does.

use hashfield::rays::{Rays, Samples, Spacing, Triple};
use hashfield::spec::{Adam, GridSpec, Loss};
use hashfield::{Array, Backend, Device, Field, FieldSpec, Real, Result, Trainer};

const STEPS: u32 = 300;
const RAYS: u32 = 1024;
const SAMPLES: usize = 48;

/// What is scanned: a ball with a denser core and a cavity. Only its integrals reach the training.
fn phantom(point: Triple<'_>) -> Real<'_> {
    let ball = |center: [f32; 3], radius: f32| {
        let [x, y, z] = [0, 1, 2].map(|axis| point[axis] - center[axis]);
        (0.5 + 20.0 * (radius - (x * x + y * y + z * z).sqrt())).clamp(0.0, 1.0)
    };
    ball([0.5; 3], 0.4) + ball([0.35, 0.5, 0.5], 0.15) - ball([0.68, 0.55, 0.5], 0.1)
}

/// Level rays through the unit cube, from all around it.
fn scan(device: &Device, step: u32) -> Result<Samples> {
    let ray = |index: u32| {
        // Multiples of these fill a cube evenly.
        let [turn, across, z] = [0.819_172_5, 0.671_043_6, 0.549_700_5].map(|a| (a * f64::from(index)).fract() as f32);
        let ((sin, cos), side) = ((std::f32::consts::TAU * turn).sin_cos(), 1.4 * (across - 0.5));
        [0.5 - cos - side * sin, 0.5 - sin + side * cos, z, cos, sin, 0.0]
    };
    let rows: Vec<_> = (step * RAYS..(step + 1) * RAYS).map(ray).collect();
    let rays = Rays::new(device, &Array::from_rows(device, &rows)?)?;
    rays.within([0.0; 3], [1.0; 3])?.jittered(step)?.stratified(SAMPLES, Spacing::Even)
}

fn main() -> Result<()> {
    let device = Backend::Auto.open()?;
    let grid = GridSpec::dense().levels(3).features(1).base_resolution(8).per_level_scale(2.0);
    // Only `step` uses the loss.
    let mut trainer = Trainer::new(Field::new(&device, &FieldSpec::new(3, grid))?, Loss::L2, Adam::new(1e-2))?;

    for step in 0..=STEPS {
        let (samples, field) = (scan(&device, step)?, trainer.field());
        let measured =
            samples.sum(&samples.map("scan", &[], |sample, _| vec![phantom(sample.position) * sample.length])?)?;

        // The density is the sum of the grid's levels.
        let forward = field.forward(&samples.positions()?)?;
        let terms =
            samples.map("absorb", &[forward.outputs()], |sample, f| vec![(f[0] + f[1] + f[2]) * sample.length])?;
        let integrals = samples.sum(&terms)?;

        // The gradient of the squared error goes back the same way.
        let d_integrals =
            samples.rays().map("compare", &[&integrals, &measured], |_, row| vec![2.0 * (row[0] - row[1])])?;
        let d_levels =
            samples.map("blame", &[&samples.spread(&d_integrals)?], |sample, d| vec![d[0] * sample.length; 3])?;
        field.backward(&forward).outputs(&d_levels).run()?;

        if step % 50 == 0 {
            let errors = samples.map("error", &[forward.outputs()], |sample, f| {
                vec![(f[0] + f[1] + f[2] - phantom(sample.position)).abs()]
            })?;
            let mean = samples.sum(&errors)?.to_vec()?.iter().sum::<f32>() / samples.counts()?.wait()?.samples as f32;
            println!("step {step}: the density, which is from 0 to 2, is off by {mean:.3} on average");
        }
        trainer.apply()?;
    }
    Ok(())
}
