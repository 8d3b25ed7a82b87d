//! Learns a signed distance from surface points alone. The eikonal term asks for a gradient of length 1 everywhere,
//! so training on it takes second derivatives through the grid and the network. It is still one fused kernel.

use hashfield::spec::{Activation, Adam, Encoding, GridSpec, Initialization, Network};
use hashfield::{Array, Backend, Field, FieldSpec, Objective, Trainer};

/// The surface is a sphere of this radius, in the middle of the unit cube.
const RADIUS: f32 = 0.35;

/// Point `index` of a sequence that fills the unit cube evenly.
fn point(index: usize) -> [f32; 3] {
    [0.819_172_5, 0.671_043_6, 0.549_700_5].map(|step: f64| (step * index as f64).fract() as f32)
}

fn onto_surface(point: [f32; 3]) -> [f32; 3] {
    let length = point.iter().map(|x| (x - 0.5).powi(2)).sum::<f32>().sqrt();
    point.map(|x| 0.5 + (x - 0.5) * RADIUS / length)
}

fn main() -> hashfield::Result<()> {
    // The network sees the centred position as well as the grid, and starts as a smaller sphere.
    let position = Encoding::Identity { scale: 1.0, offset: -0.5 };
    let grid = Encoding::from(GridSpec::hash().levels(3).base_resolution(4));
    let encoding = Encoding::concatenate([position.on(3), grid.on(3).begin(0)]);
    let network = Network::new(32, 2)
        .activation(Activation::Softplus)
        .bias(true)
        .initialization(Initialization::Sphere { radius: 0.2 });
    let device = Backend::Auto.open()?;
    let field = Field::new(&device, &FieldSpec::new(3, encoding).network(network, 1))?;

    let objective = Objective::new(|sample| {
        let (distance, is_on_surface) = (sample.outputs()[0], sample.targets()[0]);
        let gradient = sample.gradient(distance);
        let length = gradient.iter().fold(sample.constant(1e-12), |sum, &g| sum + g * g).sqrt();
        is_on_surface * distance * distance + 0.1 * (length - 1.0) * (length - 1.0)
    });
    let mut trainer = Trainer::new(field, objective, Adam::new(2e-3))?;

    let (free, surface) = ((0..4096).map(point), (0..4096).map(point).map(onto_surface));
    let inputs = Array::from_rows(&device, &free.chain(surface).collect::<Vec<_>>())?;
    let targets = Array::new(&device, 1, &[[0.0; 4096], [1.0; 4096]].concat())?;
    for _ in 0..300 {
        trainer.step(&inputs, &targets)?;
    }

    let probe = Array::from_rows(&device, &[[0.5, 0.5, 0.5 + RADIUS + 0.1]])?;
    let (distance, normal) = trainer.field().infer_with_gradient(&probe, 0)?;
    println!("0.1 above the top: distance {:.3?}, normal {:.2?}", distance.to_vec()?, normal.to_vec()?);
    Ok(())
}
