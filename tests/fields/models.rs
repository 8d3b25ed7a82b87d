//! Values and derivatives to second order against the f64 reference, for what the recorded vectors do not reach.

use hashfield::spec::*;
use hashfield::{Array, Field};
use hashfield_core::Device;

use crate::jet::Jet;
use crate::support::{Outcome, Rng, Suite, close, ensure, equal, identical, refused};
use crate::{near, random_array, random_field, reference, small_grid, small_spec, sparse};

/// Of the largest element. A position's rounding, times a level's scale, is most of it.
pub const F32_TOLERANCE: f64 = 2e-4;

/// Of the largest element: some twenty roundings of 2^-11 each, in a second-order pass.
const F16_TOLERANCE: f64 = 1e-2;

const ROWS: usize = 19;

pub fn add(suite: &mut Suite) {
    for (name, spec) in networks().into_iter().chain(encodings()) {
        let spec = spec.precision(Precision::F32);
        suite.on_every_device(&format!("model/{name}"), move |device| check(device, &spec, F32_TOLERANCE));
    }
    // Without kinks, whose side a rounding could change.
    let smooth = Network::new(32, 2).activation(Activation::Softplus).bias(true).skip(2);
    suite.on_every_device("model/f16", move |device| {
        check(device, &FieldSpec::new(3, small_grid()).network(smooth.clone(), 3), F16_TOLERANCE)
    });
    suite.on_every_device("model/very-fine-levels", very_fine_levels);
    suite.on_every_device("model/active-levels", active_levels);
    suite.on_every_device("model/named-tensors", named_tensors);
    suite.on_every_device("model/initial-ranges", initial_ranges);
    suite.on_every_device("model/initial-sphere", initial_sphere);
}

fn networks() -> Vec<(String, FieldSpec)> {
    use Activation::*;
    let activations = [None, Relu, LeakyRelu, Exponential, Sigmoid, Tanh, Softplus, Squareplus, Sine, Silu];
    let each = activations.map(|a| (format!("{a:?}"), Network::new(16, 1).activation(a).output_activation(a), 3));
    let shapes = [
        ("no-hidden-layer", Network::new(16, 0).bias(true), 17),
        ("width-1", Network::new(1, 1).activation(Tanh), 1),
        ("width-50-bias-skip", Network::new(50, 2).bias(true).skip(1), 2),
        ("skip-to-output", Network::new(16, 1).skip(1), 2),
        ("width-1024", Network::new(1024, 1).activation(Silu), 1),
    ];
    let all = each.into_iter().chain(shapes.map(|(name, network, outputs)| (name.into(), network, outputs)));
    let spec = |network, outputs| FieldSpec::new(2, small_grid().levels(2)).network(network, outputs);
    all.map(|(name, network, outputs)| (format!("network-{name}"), spec(network, outputs))).collect()
}

fn encodings() -> Vec<(String, FieldSpec)> {
    let dense = GridSpec::dense().levels(2).base_resolution(3).per_level_scale(2.0);
    let overlap =
        [Encoding::from(small_grid()).on(2).begin(1), Encoding::Frequency(2).on(2).begin(0), Encoding::Empty.on(1)];
    let factors = vec![Encoding::Frequency(3).on(1), Encoding::from(small_grid()).on_rest()];
    let cases: [(&str, usize, Encoding); _] = [
        ("grid-1d", 1, small_grid().log2_hashmap_size(3).into()),
        ("grid-prime", 3, small_grid().hash_function(GridHash::Prime).into()),
        ("grid-reversed-prime", 4, small_grid().levels(2).hash_function(GridHash::ReversedPrime).into()),
        ("grid-clamp", 2, small_grid().boundary(Boundary::Clamp).into()),
        ("grid-wrap", 3, small_grid().boundary(Boundary::Wrap).interpolation(Interpolation::Smoothstep).into()),
        ("grid-odd-tile", 3, GridSpec::tiled().levels(3).features(1).base_resolution(3).per_level_scale(2.0).into()),
        ("triplane", 3, Encoding::Triplane(dense.clone(), Reduction::Concatenation)),
        ("triplane-product", 3, Encoding::Triplane(dense, Reduction::Product)),
        ("lattice-2d", 2, Encoding::Permutohedral(small_grid().interpolation(Interpolation::Smoothstep))),
        ("lattice-8d", 8, Encoding::Permutohedral(small_grid().levels(1).boundary(Boundary::Clamp))),
        (
            "lattice-large",
            3,
            Encoding::Permutohedral(small_grid().levels(1).features(8).base_resolution(16).log2_hashmap_size(15)),
        ),
        ("octree", 3, sparse::tree(3).into()),
        ("octree-summed", 3, sparse::tree(2).margin(0).reduction(Reduction::Sum).into()),
        (
            "sparse-parts",
            4,
            Encoding::concatenate([
                Encoding::Octree(sparse::tree(2)).on(3),
                Encoding::Permutohedral(small_grid()).on(1),
            ]),
        ),
        ("one-blob", 3, Encoding::concatenate([1, 2, 64].map(|bins| Encoding::OneBlob(bins).on(1)))),
        ("harmonics", 3, Encoding::SphericalHarmonics(8)),
        ("overlap", 3, Encoding::concatenate(overlap)),
        ("product", 3, Encoding::Composite(factors, Reduction::Product)),
    ];
    cases.map(|(name, inputs, encoding)| (format!("encoding-{name}"), FieldSpec::new(inputs, encoding))).into()
}

/// Checks `y`, `g = Jᵀu`, and every gradient of `Σ dy · y + Σ v · g`, at points in and around the unit cube.
pub fn check(device: &Device, spec: &FieldSpec, tolerance: f64) -> Outcome {
    let rng = &mut Rng::new(spec.seed.into());
    let field = random_field(device, spec, rng)?;
    let (inputs, outputs, flat) = (field.inputs(), field.outputs(), field.parameters()?);
    let x = rng.uniforms(ROWS * inputs, -0.2, 1.2);
    let [u, dy, v] = [outputs, outputs, inputs].map(|columns| rng.uniforms(ROWS * columns, -1.0, 1.0));

    let forward = field.forward_with_gradient(&Array::new(device, inputs, &x)?, &Array::new(device, outputs, &u)?)?;
    let (d_outputs, d_gradient) = (Array::new(device, outputs, &dy)?, Array::new(device, inputs, &v)?);
    let backward = field.backward(&forward).outputs(&d_outputs).input_gradient(&d_gradient);
    let results = backward.with_inputs().with_output_weights().run()?;

    // Direction `a` is `v`. Direction `b` is one input, or `change` in the parameters.
    let rows = |axis: Option<usize>, change: &[f32]| -> Vec<Vec<Jet>> {
        let parameters: Vec<_> = flat.iter().zip(change).map(|(&p, &change)| Jet::new(p, 0.0, change)).collect();
        let input = |at: usize| Jet::new(x[at], v[at], f32::from(Some(at % inputs) == axis));
        let x: Vec<_> = (0..x.len()).map(input).collect();
        x.chunks(inputs).map(|x| reference::evaluate(spec, &parameters, x)).collect()
    };
    let weighted = |y: &[Jet], row: usize, weights: &[f32], part: fn(&Jet) -> f64| -> f64 {
        y.iter().zip(&weights[row * outputs..]).map(|(y, &weight)| part(y) * f64::from(weight)).sum()
    };
    let d_loss =
        |y: &[Vec<Jet>], row: usize| weighted(&y[row], row, &dy, |y| y.b) + weighted(&y[row], row, &u, |y| y.ab);
    let along: Vec<_> = (0..inputs).map(|axis| rows(Some(axis), &vec![0.0; flat.len()])).collect();
    let per_output = |part: fn(&Jet) -> f64| along[0].iter().flatten().map(part).collect::<Vec<_>>();
    let per_input = |of: &dyn Fn(&[Vec<Jet>], usize) -> f64| {
        (0..x.len()).map(|at| of(&along[at % inputs], at / inputs)).collect::<Vec<_>>()
    };
    let compare = |what, actual: Option<&Array>, expected: Vec<f64>| {
        near(what, &actual.ok_or(what)?.to_vec()?, &expected, tolerance)
    };
    compare("outputs", Some(forward.outputs()), per_output(|y| y.value))?;
    compare("input gradient", forward.input_gradient(), per_input(&|y, row| weighted(&y[row], row, &u, |y| y.b)))?;
    compare("gradient of the inputs", results.inputs.as_ref(), per_input(&d_loss))?;
    compare("gradient of the output weights", results.output_weights.as_ref(), per_output(|y| y.a))?;

    // Along a random direction in each tensor, which any wrong element changes.
    let gradients = field.gradients()?;
    for (name, range) in flat_ranges(&field) {
        let mut change = vec![0.0; flat.len()];
        change[range.clone()].fill_with(|| rng.normal());
        let y = rows(None, &change);
        let actual: f32 = gradients.iter().zip(&change).map(|(g, change)| g * change).sum();
        let length = gradients[range].iter().map(|&g| f64::from(g).powi(2)).sum::<f64>().sqrt();
        close(&name, &[actual], &[(0..ROWS).map(|row| d_loss(&y, row)).sum::<f64>()], tolerance * length, 0.0)?;
    }
    Ok(())
}

/// Where each tensor is in the flat vector, with the rows that pad a last layer.
fn flat_ranges(field: &Field) -> Vec<(String, std::ops::Range<usize>)> {
    let last = field.spec().network.as_ref().map(|(network, _)| format!("network.{}.", network.hidden_layers));
    let ranges = field.tensors().scan(0, |end, (name, shape)| {
        let rows = if last.as_ref().is_some_and(|last| name.starts_with(last)) {
            shape[0].next_multiple_of(16)
        } else {
            shape[0]
        };
        let start = *end;
        *end += rows * shape[1..].iter().product::<usize>();
        Some((name.to_owned(), start..*end))
    });
    ranges.collect()
}

/// Levels whose vertices outnumber a u32. The positions have few bits, so that f32 finds their cells exactly.
fn very_fine_levels(device: &Device) -> Outcome {
    let rng = &mut Rng::new(1);
    let x: Vec<_> = (0..3 * ROWS).map(|_| rng.below(64) as f32 / 64.0).collect();
    for grid in [GridSpec::hash().log2_hashmap_size(8), GridSpec::tiled()] {
        let spec = FieldSpec::new(3, grid.levels(5).base_resolution(2).per_level_scale(16.0)).precision(Precision::F32);
        let field = random_field(device, &spec, rng)?;
        let constants = |values: &[f32]| values.iter().map(|&value| Jet::new(value, 0.0, 0.0)).collect::<Vec<_>>();
        let parameters = constants(&field.parameters()?);
        let expected = x.chunks(3).flat_map(|x| reference::evaluate(&spec, &parameters, &constants(x)));
        let expected: Vec<_> = expected.map(|y| y.value).collect();
        near("features", &field.infer(&Array::new(device, 3, &x)?)?.to_vec()?, &expected, F32_TOLERANCE)?;
    }
    Ok(())
}

fn active_levels(device: &Device) -> Outcome {
    let rng = &mut Rng::new(2);
    let mut field = random_field(device, &FieldSpec::new(3, small_grid()).precision(Precision::F32), rng)?;
    let x = random_array(device, ROWS, 3, rng)?;
    let all = field.infer(&x)?.to_vec()?;
    for (count, weights) in [(Some(1.25), [1.0, 0.25, 0.0]), (Some(2.0), [1.0, 1.0, 0.0]), (None, [1.0; 3])] {
        field.set_active_levels(count)?;
        let expected: Vec<f32> = all.iter().enumerate().map(|(at, y)| y * weights[at % 6 / 2]).collect();
        near("features", &field.infer(&x)?.to_vec()?, &expected, 1e-6)?;
    }
    refused(field.set_active_levels(Some(f32::NAN)), "finite")
}

fn named_tensors(device: &Device) -> Outcome {
    let mut field = Field::new(device, &small_spec(3))?;
    let expected: [(&str, &[usize]); 3] =
        [("network.0.weight", &[16, 16]), ("network.1.weight", &[3, 16]), ("encoding.table", &[288, 2])];
    equal("tensors", &field.tensors().collect::<Vec<_>>(), &expected)?;
    let mut flat: Vec<_> = (0..field.spec().parameters()?).map(|at| at as f32).collect();
    field.set_parameters(&flat)?;
    identical("the last matrix", &field.tensor("network.1.weight")?, &flat[256..304])?;
    identical("the table", &field.tensor("encoding.table")?, &flat[512..])?;

    refused(field.set_parameters(&flat[1..]), "1087 parameters")?;
    refused(field.set_parameters(&[vec![0.0; 1087], vec![f32::NAN]].concat()), "encoding.table is NaN")?;
    refused(field.set_tensor("network.1.weight", &[0.0]), "[3, 16]")?;
    refused(field.tensor("table"), "encoding.table")?;
    flat[304..512].fill(0.0);
    identical("the flat vector", &field.parameters()?, &flat)
}

fn initial_ranges(device: &Device) -> Outcome {
    let xavier = [6.0 / (64.0 + 16.0), 6.0 / 128.0, 6.0 / (16.0 + 64.0)].map(f32::sqrt);
    let siren = [30.0 / 16.0, (6f32 / 64.0).sqrt(), (6f32 / 64.0).sqrt()];
    for (activation, bounds) in [(Activation::Relu, xavier), (Activation::Sine, siren)] {
        let spec = FieldSpec::new(3, small_grid()).network(Network::new(64, 2).activation(activation), 8);
        let field = Field::new(device, &spec)?;
        for ((name, _), bound) in field.tensors().zip(bounds.into_iter().chain([1e-4])) {
            let values = field.tensor(name)?;
            let ends = [f32::min, f32::max].map(|pick| values.iter().copied().fold(0.0, pick) / bound);
            ensure(ends.iter().all(|end| (0.97..=1.0).contains(&end.abs())), || {
                format!("{name} spans {ends:?} of its bound")
            })?;
        }
        let on_cpu = Field::new(crate::support::Target::Cpu.device()?, &spec)?;
        identical("the same seed", &field.parameters()?, &on_cpu.parameters()?)?;
        let other = Field::new(device, &spec.seed(1))?;
        for (name, _) in field.tensors() {
            ensure(other.tensor(name)? != field.tensor(name)?, || format!("{name} ignores the seed"))?;
        }
    }
    Ok(())
}

fn initial_sphere(device: &Device) -> Outcome {
    let centred = Encoding::Identity { scale: 2.0, offset: -1.0 };
    let encoding = Encoding::concatenate([centred.on(3), Encoding::from(small_grid()).on(3).begin(0)]);
    for activation in [Activation::Relu, Activation::Softplus] {
        let network = Network::new(64, 2).activation(activation).bias(true);
        let network = network.initialization(Initialization::Sphere { radius: 0.5 });
        let field = Field::new(device, &FieldSpec::new(3, encoding.clone()).network(network, 2))?;
        let rng = &mut Rng::new(18);
        for radius in [0.42, 0.58] {
            let point = |_| {
                let direction = [(); 3].map(|()| rng.normal());
                let length = direction.iter().map(|x| x * x).sum::<f32>().sqrt();
                direction.map(|x| 0.5 + x / length * radius / 2.0)
            };
            let points: Vec<_> = (0..50).map(point).collect();
            let y = field.infer(&Array::from_rows(device, &points)?)?.to_vec()?;
            let distances: Vec<_> = y.into_iter().step_by(2).collect();
            // Within a tenth of the radius.
            close(&format!("{activation:?}"), &distances, &[radius - 0.5; 50], 0.05, 0.0)?;
        }
    }
    Ok(())
}
