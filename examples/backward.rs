//! Trains a lone grid from gradients that the caller computes, as a layer in a larger model would be.

use hashfield::spec::{Adam, GridSpec, Loss};
use hashfield::{Array, Backend, Field, FieldSpec, Trainer};

fn main() -> hashfield::Result<()> {
    let device = Backend::Auto.open()?;
    let grid = GridSpec::dense().levels(3).features(1).base_resolution(4).per_level_scale(2.0);
    let field = Field::new(&device, &FieldSpec::new(1, grid))?;
    // Only `step` uses the loss.
    let mut trainer = Trainer::new(field, Loss::L2, Adam::new(1e-2))?;

    let x: Vec<_> = (0..100).map(|i| i as f32 / 100.0).collect();
    let inputs = Array::new(&device, 1, &x)?;
    for step in 0..=200 {
        let field = trainer.field();
        let forward = field.forward(&inputs)?;

        // The rest of the model: the three features are to add up to x².
        let features = forward.outputs().to_vec()?;
        let errors: Vec<_> = features.chunks(3).zip(&x).map(|(row, x)| row.iter().sum::<f32>() - x * x).collect();
        let d_features: Vec<_> = errors.iter().map(|error| [2.0 * error; 3]).collect();
        let d_features = Array::from_rows(&device, &d_features)?;

        // This adds to the parameters' gradients. `with_inputs` would return those of `x` as well.
        field.backward(&forward).outputs(&d_features).run()?;
        trainer.apply()?;
        if step % 50 == 0 {
            println!("step {step}: squared error {:.1e}", errors.iter().map(|e| e * e).sum::<f32>());
        }
    }
    Ok(())
}
