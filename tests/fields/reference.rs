//! A field in f64, straight from the formulas of tiny-cuda-nn's format. It shares only the spec with the library, and
//! finds its parameters in the flat vector by itself.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use hashfield::FieldSpec;
use hashfield::spec::*;

use crate::jet::Jet;
use crate::sparse;

/// The outputs for one row.
pub fn evaluate(spec: &FieldSpec, parameters: &[Jet], x: &[Jet]) -> Vec<Jet> {
    let Some((network, outputs)) = &spec.network else {
        return encode(&spec.encoding, &mut &*parameters, x, |width| width);
    };
    // The grids come last, after matrices whose size depends on the encoding's width.
    let pad = |width: usize| width.next_multiple_of(16);
    let mut rest = parameters;
    let inputs = encode(&spec.encoding, &mut rest, x, pad).len();
    let (mut matrices, mut tables) = parameters.split_at(rest.len());
    let features = encode(&spec.encoding, &mut tables, x, pad);

    let mut values = features.clone();
    for layer in 0..=network.hidden_layers {
        let last = layer == network.hidden_layers;
        let rows = if last { pad(*outputs) } else { network.width };
        let mut sums = product(take(&mut matrices, rows * values.len()), &values);
        if network.skip == Some(layer) {
            sums = add(&sums, &product(take(&mut matrices, rows * inputs), &features));
        }
        if network.bias {
            sums = add(&sums, take(&mut matrices, rows));
        }
        let activation = if last { network.output_activation } else { network.activation };
        values = sums.into_iter().map(|sum| activate(activation, sum)).collect();
    }
    assert!(matrices.is_empty() && tables.is_empty(), "the flat vector is longer than the model");
    values[..*outputs].to_vec()
}

fn take<'a>(parameters: &mut &'a [Jet], count: usize) -> &'a [Jet] {
    parameters.split_off(..count).expect("the flat vector is shorter than the model")
}

fn product(matrix: &[Jet], x: &[Jet]) -> Vec<Jet> {
    matrix.chunks(x.len()).map(|row| row.iter().zip(x).map(|(&w, &x)| w * x).sum()).collect()
}

fn add(a: &[Jet], b: &[Jet]) -> Vec<Jet> {
    a.iter().zip(b).map(|(&a, &b)| a + b).collect()
}

fn activate(activation: Activation, x: Jet) -> Jet {
    let sigmoid = |x: Jet| ((x * -1.0).exp() + 1.0).powf(-1.0);
    match activation {
        Activation::None => x,
        Activation::Relu => x * if x.value > 0.0 { 1.0 } else { 0.0 },
        Activation::LeakyRelu => x * if x.value > 0.0 { 1.0 } else { 0.01 },
        Activation::Exponential => x.exp(),
        Activation::Sigmoid => sigmoid(x),
        Activation::Tanh => sigmoid(x * 2.0) * 2.0 - 1.0,
        Activation::Softplus => ((x * 10.0).exp() + 1.0).ln() * 0.1,
        Activation::Squareplus => (x * 10.0 + (x * x * 100.0 + 4.0).powf(0.5)) * 0.05,
        Activation::Sine => x.sin(),
        Activation::Silu => x * sigmoid(x),
        other => unimplemented!("{other:?}"),
    }
}

/// The features, padded to what `pad` makes of their number.
fn encode(encoding: &Encoding, parameters: &mut &[Jet], x: &[Jet], pad: impl Fn(usize) -> usize) -> Vec<Jet> {
    let unpadded = padded(encoding, &mut { *parameters }, x, 0).len();
    padded(encoding, parameters, x, pad(unpadded))
}

/// The features, padded to at least `width`.
fn padded(encoding: &Encoding, parameters: &mut &[Jet], x: &[Jet], width: usize) -> Vec<Jet> {
    let each = |count: usize, term: &dyn Fn(Jet, f64) -> Jet| -> Vec<Jet> {
        x.iter().flat_map(|&x| (0..count).map(move |k| term(x, k as f64))).collect()
    };
    let mut features = match *encoding {
        Encoding::Grid(ref spec) => grid(spec, parameters, x),
        Encoding::Triplane(ref spec, reduction) => reduce(
            [[0, 1], [0, 2], [1, 2]].map(|axes| grid(spec, parameters, &axes.map(|axis| x[axis]))).to_vec(),
            reduction,
        ),
        Encoding::Identity { scale, offset } => each(1, &|x, _| x * f64::from(scale) + f64::from(offset)),
        Encoding::Frequency(n) => each(2 * n, &|x, k| (x * (k / 2.0).floor().exp2() * PI + k % 2.0 * FRAC_PI_2).sin()),
        Encoding::TriangleWave(n) => {
            each(n, &|x, k| ((x * (k - 1.0).exp2() + k / 4.0).fraction() - 0.5).abs() * 4.0 - 1.0)
        }
        Encoding::OneBlob(n) => each(n, &|x, k| blob_integral(x, k + 1.0, n as f64) - blob_integral(x, k, n as f64)),
        Encoding::SphericalHarmonics(degree) => {
            let ones = vec![1.0.into(); width.saturating_sub(degree * degree)];
            ones.into_iter().chain((0..degree as i32).flat_map(|l| (-l..=l).map(move |m| harmonic(x, l, m)))).collect()
        }
        Encoding::Permutohedral(ref spec) => sparse::lattice(spec, parameters, x),
        Encoding::Octree(ref spec) => sparse::octree(spec, parameters, x),
        Encoding::Empty => Vec::new(),
        Encoding::Composite(ref children, reduction) => composite(children, reduction, parameters, x, width),
        ref other => unimplemented!("{other:?}"),
    };
    let filler = if matches!(
        encoding,
        Encoding::Grid(_) | Encoding::Triplane(..) | Encoding::Permutohedral(_) | Encoding::Octree(_)
    ) {
        0.0
    } else {
        1.0
    };
    features.resize(width.max(features.len()), filler.into());
    features
}

/// Every child has inputs.
fn composite(children: &[Child], reduction: Reduction, parameters: &mut &[Jet], x: &[Jet], width: usize) -> Vec<Jet> {
    let rest = x.len().saturating_sub(children.iter().filter_map(|child| child.inputs).sum());
    let common = children.iter().map(|child| alignment(&child.encoding)).max().unwrap_or(1);
    let (mut parts, mut cursor, mut end) = (Vec::new(), 0, 0);
    for (index, child) in children.iter().enumerate() {
        let begin = child.begin.unwrap_or(cursor);
        cursor = begin + child.inputs.unwrap_or(rest);
        let pad = |own: usize| match (reduction, children.get(index + 1)) {
            (Reduction::Concatenation, Some(next)) => (end + own).next_multiple_of(alignment(&next.encoding)) - end,
            (Reduction::Concatenation, None) => width.saturating_sub(end),
            _ => own.next_multiple_of(common).max(width),
        };
        parts.push(encode(&child.encoding, parameters, &x[begin..cursor], pad));
        end += parts[index].len();
    }
    reduce(parts, reduction)
}

pub fn alignment(encoding: &Encoding) -> usize {
    match encoding {
        Encoding::Grid(spec) | Encoding::Triplane(spec, _) => spec.features,
        Encoding::Composite(children, _) => children.iter().map(|child| alignment(&child.encoding)).max().unwrap_or(1),
        _ => 1,
    }
}

fn reduce(parts: Vec<Vec<Jet>>, reduction: Reduction) -> Vec<Jet> {
    let combine = |all: Vec<Jet>, part: Vec<Jet>| match reduction {
        Reduction::Concatenation => [all, part].concat(),
        Reduction::Sum => add(&all, &part),
        _ => all.iter().zip(part).map(|(&a, b)| a * b).collect(),
    };
    parts.into_iter().reduce(combine).unwrap_or_default()
}

fn blob_integral(x: Jet, edge: f64, bins: f64) -> Jet {
    let quartic = |u: Jet| ((u - u.powi(3) * (2.0 / 3.0) + u.powi(5) * 0.2) * (15.0 / 16.0) + 0.5).clamp(0.0, 1.0);
    [-1.0, 0.0, 1.0].into_iter().map(|image| quartic((x - image) * -bins + edge)).sum()
}

fn harmonic(input: &[Jet], l: i32, m: i32) -> Jet {
    let [x, y, z] = [0, 1, 2].map(|axis| input[axis] * 2.0 - 1.0);
    let (a, factorial) = (m.abs(), |n: i32| (1..=n).map(f64::from).product::<f64>());
    // Rodrigues's formula, differentiated `a` more times.
    let term = |k: i32| {
        let coefficient = factorial(2 * l - 2 * k) / (factorial(k) * factorial(l - k) * factorial(l - 2 * k - a));
        z.powi((l - 2 * k - a) as usize) * (coefficient * (-1f64).powi(k) / 2f64.powi(l))
    };
    let (real, imaginary) =
        (0..a).fold((Jet::from(1.0), Jet::from(0.0)), |(re, im), _| (re * x - im * y, re * y + im * x));
    let around = if m == 0 { real } else { (if m > 0 { real } else { imaginary }) * (SQRT_2 * (-1f64).powi(a)) };
    let norm = (f64::from(2 * l + 1) * factorial(l - a) / (4.0 * PI * factorial(l + a))).sqrt();
    (0..=(l - a) / 2).map(term).sum::<Jet>() * around * norm
}

fn grid(spec: &GridSpec, parameters: &mut &[Jet], x: &[Jet]) -> Vec<Jet> {
    let primes: [u32; 4] = match spec.hash_function {
        GridHash::Prime => [1958374283, 2654435761, 805459861, 3674653429],
        GridHash::ReversedPrime => [2165219737, 1434869437, 2097192037, 3674653429],
        _ => [1, 2654435761, 805459861, 3674653429],
    };
    let (dimensions, growth) = (x.len() as u32, spec.per_level_scale.expect("tests give it"));
    let mut features = Vec::new();
    for level in 0..spec.levels {
        let scale = (level as f32 * growth.log2()).exp2() * spec.base_resolution as f32 - 1.0;
        let resolution = scale.ceil() as u32 + 1;
        let vertices = u128::from(resolution).pow(dimensions);
        let entries = vertices.min(i32::MAX as u128).next_multiple_of(8).min(match spec.kind {
            GridKind::Hash => 1 << spec.log2_hashmap_size,
            GridKind::Tiled => u128::from(spec.base_resolution).pow(dimensions),
            _ => u128::MAX,
        });
        let table = take(parameters, entries as usize * spec.features);
        let position = |&x: &Jet| match spec.boundary {
            Boundary::Clamp => x.clamp(0.0, 1.0) * f64::from(scale) + 0.5,
            Boundary::Wrap => x * f64::from(resolution) + 0.5,
            _ => x * f64::from(scale) + 0.5,
        };
        let mut sums = vec![Jet::default(); spec.features];
        for corner in 0..1 << dimensions {
            let (mut weight, mut hash, mut linear) = (Jet::from(1.0), 0u32, 0u32);
            for (axis, p) in x.iter().map(position).enumerate() {
                let (f, upper) = (p.fraction(), corner >> axis & 1);
                let w = match spec.interpolation {
                    Interpolation::Nearest => 0.0.into(),
                    Interpolation::Smoothstep => f * f * 3.0 - f.powi(3) * 2.0,
                    _ => f,
                };
                weight = weight * if upper == 1 { w } else { w * -1.0 + 1.0 };
                let g = p.value.floor() as i32 + upper;
                let g = if spec.boundary == Boundary::Wrap { g.rem_euclid(resolution as i32) } else { g } as u32;
                hash ^= g.wrapping_mul(primes[axis]);
                linear = linear.wrapping_add(g.wrapping_mul(resolution.wrapping_pow(axis as u32)));
            }
            let index = match spec.kind {
                GridKind::Hash if vertices > entries => hash,
                _ if vertices > u32::MAX.into() => 0,
                _ => linear,
            };
            let entry = &table[(index % entries as u32) as usize * spec.features..];
            sums.iter_mut().zip(entry).for_each(|(sum, &feature)| *sum = *sum + weight * feature);
        }
        features.extend(sums);
    }
    features
}
