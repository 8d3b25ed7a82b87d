//! A loss of your own, written once in Rust and compiled into the training kernel of whichever backend runs.

use hashfield::spec::{Adam, Encoding, Network};
use hashfield::{Array, Backend, Field, FieldSpec, Objective, Trainer};

fn main() -> hashfield::Result<()> {
    // The pinball loss, whose minimum is the 0.9 quantile of the targets and not their mean.
    let pinball = Objective::per_output(|prediction, target| {
        let shortfall = target - prediction;
        (shortfall * 0.9).max(shortfall * -0.1)
    });

    let device = Backend::Auto.open()?;
    let spec = FieldSpec::new(1, Encoding::IDENTITY).network(Network::new(32, 1), 1);
    let mut trainer = Trainer::new(Field::new(&device, &spec)?, pinball, Adam::new(3e-3))?;

    // At each x, the targets are spread evenly from 0 to x.
    let x: Vec<_> = (0..10_000).map(|i| (i / 100) as f32 / 100.0).collect();
    let y: Vec<_> = x.iter().enumerate().map(|(i, x)| x * (i % 100) as f32 / 100.0).collect();
    let (inputs, targets) = (Array::new(&device, 1, &x)?, Array::new(&device, 1, &y)?);
    for _ in 0..300 {
        trainer.step(&inputs, &targets)?;
    }
    let quantiles = trainer.field().infer(&Array::new(&device, 1, &[0.2, 0.5, 0.8])?)?.to_vec()?;
    println!("{quantiles:.2?} should be near [0.18, 0.45, 0.72]");
    Ok(())
}
