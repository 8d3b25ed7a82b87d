//! The permutohedral lattice and the octrees in f64, from their definitions; and what only they and stochastic interpolation
//! promise.

use std::collections::BTreeSet;

use hashfield::spec::*;
use hashfield::{Array, Checkpoint, Field, FieldConfig, Trainer};
use hashfield_core::Device;

use crate::jet::Jet;
use crate::support::{Outcome, Rng, Suite, Target, close, ensure, equal, identical, refused};
use crate::{models, near, random_array, random_field, small_grid};

/// What the trials' octrees are built around.
const POINTS: [[f32; 3]; 5] = [[0.1, 0.2, 0.3], [0.6, 0.55, 0.4], [0.62, 0.9, 0.8], [1.0, 0.0, 0.7], [0.3, 0.7, 0.6]];

pub fn add(suite: &mut Suite) {
    suite.on_every_device("codebook/gradient-of-its-soft-form", soft_gradient);
    suite.on_every_device("grid/stochastic-in-the-mean", stochastic);
    suite.on_targets(&[Target::Cpu, Target::Cuda], "lattice/larger-than-the-cache", |it| large_lattice(it.device()?));
    let mut on_cpu =
        |name: &str, body: fn(&Device) -> Outcome| suite.on_targets(&[Target::Cpu], name, move |it| body(it.device()?));
    on_cpu("codebook/stored-as-indices", indices);
    on_cpu("octree/level-of-detail", level_of_detail);
    on_cpu("octree/configs", configs);
    on_cpu("lattice/learns", lattice_learns);
}

pub fn tree(depth: u32) -> OctreeSpec {
    OctreeSpec::new(depth).levels(2).features(2).cells(OctreeCells::containing(POINTS, depth).unwrap())
}

/// By sorting the fractions of the skewed point.
pub fn lattice(spec: &GridSpec, parameters: &mut &[Jet], x: &[Jet]) -> Vec<Jet> {
    const PRIMES: [u32; 8] = [1, 2654435761, 805459861, 3674653429, 2097192037, 1434869437, 2165219737, 2246822519];
    let (n, mut features) = (x.len() as f64, Vec::new());
    let x: Vec<_> = x.iter().map(|&x| if spec.boundary == Boundary::Clamp { x.clamp(0.0, 1.0) } else { x }).collect();
    let shift = x.iter().copied().sum::<Jet>() * (((n + 1.0).sqrt() - 1.0) / n);
    for level in 0..spec.levels {
        let scale = f64::from(spec.base_resolution) * f64::from(spec.per_level_scale.unwrap()).powi(level as i32);
        let (side, most) = ((scale * (n + 1.0).sqrt()) as u64 + 2, 1u64 << spec.log2_hashmap_size);
        let (is_dense, entries) = (side.pow(n as u32) <= most, side.pow(n as u32).min(most));
        let table = parameters.split_off(..entries as usize * spec.features).unwrap();
        let skewed: Vec<_> = x.iter().map(|&x| (x + shift) * scale).collect();
        let mut vertex: Vec<_> = skewed.iter().map(|x| x.value.floor() as i32 as u32).collect();
        let mut order: Vec<_> = skewed.iter().map(|x| x.fraction()).enumerate().collect();
        order.sort_by(|a, b| b.1.value.total_cmp(&a.1.value));
        let smooth =
            |f: Jet| if spec.interpolation == Interpolation::Smoothstep { f * f * (f * -2.0 + 3.0) } else { f };
        let bounds: Vec<_> =
            [1.0.into()].into_iter().chain(order.iter().map(|it| smooth(it.1))).chain([0.0.into()]).collect();
        let mut sums = vec![Jet::default(); spec.features];
        for k in 0..=x.len() {
            let key = match is_dense {
                true => vertex.iter().rev().fold(0u32, |key, &at| key.wrapping_mul(side as u32).wrapping_add(at)),
                false => vertex.iter().zip(PRIMES).fold(0, |key, (at, prime)| key ^ at.wrapping_mul(prime)),
            };
            let row = &table[(u64::from(key) % entries) as usize * spec.features..];
            sums.iter_mut().zip(row).for_each(|(sum, &feature)| *sum = *sum + feature * (bounds[k] - bounds[k + 1]));
            order.get(k).into_iter().for_each(|&(axis, _)| vertex[axis] = vertex[axis].wrapping_add(1));
        }
        features.extend(sums);
    }
    features
}

pub fn octree(spec: &OctreeSpec, parameters: &mut &[Jet], x: &[Jet]) -> Vec<Jet> {
    let level = |depth| {
        let (count, corners) = corners(spec, depth, x);
        let table = parameters.split_off(..count * spec.features).unwrap();
        (0..spec.features)
            .map(|j| corners.iter().map(|&(at, weight)| table[at * spec.features + j] * weight).sum())
            .collect()
    };
    let levels: Vec<Vec<Jet>> = (spec.max_depth + 1 - spec.levels as u32..=spec.max_depth).map(level).collect();
    match spec.reduction {
        Reduction::Sum => (0..spec.features).map(|j| levels.iter().map(|level| level[j]).sum()).collect(),
        _ => levels.concat(),
    }
}

/// How many corners a depth of an octree around `POINTS` has, and those around `x` with their weights. Coordinates are z, y, x.
fn corners(spec: &OctreeSpec, depth: u32, x: &[Jet]) -> (usize, Vec<(usize, Jet)>) {
    let side = 1i32 << depth;
    let cell_of = |point: [f64; 3]| [2, 1, 0].map(|axis| ((point[axis] * f64::from(side)) as i32).min(side - 1));
    let is_near = |cell: &[i32; 3]| {
        POINTS.iter().any(|point| (0..3).all(|i| cell_of(point.map(f64::from))[i].abs_diff(cell[i]) <= spec.margin))
    };
    let cells: Vec<_> =
        (0..side.pow(3)).map(|i| [i / side / side, i / side % side, i % side]).filter(is_near).collect();
    let eight = |[z, y, x]: [i32; 3]| (0..8).map(move |i| [z + i / 4, y + i / 2 % 2, x + i % 2]);
    let all: BTreeSet<_> = cells.iter().copied().flat_map(eight).collect();
    let cell = cell_of([0, 1, 2].map(|axis| x[axis].value));
    if !cells.contains(&cell) || x.iter().any(|x| !(0.0..=1.0).contains(&x.value)) {
        return (all.len(), Vec::new());
    }
    let weight = |corner: [i32; 3]| {
        let along = |i: usize| (x[2 - i] * f64::from(side) - f64::from(corner[i])).abs() * -1.0 + 1.0;
        (all.range(..corner).count(), along(0) * along(1) * along(2))
    };
    (all.len(), eight(cell).map(weight).collect())
}

fn codebook() -> FieldSpec {
    FieldSpec::new(3, Encoding::Codebook(tree(3).levels(1), 2)).precision(Precision::F32)
}

/// Its values are those of the hard choices. So are the gradients, but for that of the logits.
fn soft_gradient(device: &Device) -> Outcome {
    let rng = &mut Rng::new(1);
    let field = random_field(device, &codebook(), rng)?;
    let (x, dy) = (rng.uniforms(3 * 40, 0.0, 1.0), rng.uniforms(2 * 40, -1.0, 1.0));
    let (logits, dictionary) = (field.tensor("encoding.logits.0")?, field.tensor("encoding.dictionary.0.0.weight")?);
    let outputs = |logits: &[f64], is_hard: bool| -> Vec<f64> {
        let feature = |corner: usize, j: usize| {
            let row = &logits[4 * corner..][..4];
            let share = |k: usize| match is_hard {
                true => f64::from(row.iter().all(|&other| other <= row[k])),
                false => (4.0 * row[k]).exp() / row.iter().map(|logit| (4.0 * logit).exp()).sum::<f64>(),
            };
            (0..4).map(|k| share(k) * f64::from(dictionary[4 * j + k])).sum::<f64>()
        };
        let row = |x: &[f32]| {
            let corners = corners(&tree(3), 3, &x.iter().map(|&x| f64::from(x).into()).collect::<Vec<_>>()).1;
            [0, 1].map(|j| corners.iter().map(|&(corner, weight)| weight.value * feature(corner, j)).sum::<f64>())
        };
        x.chunks(3).flat_map(row).collect()
    };
    let forward = field.forward(&Array::new(device, 3, &x)?)?;
    let logits: Vec<_> = logits.into_iter().map(f64::from).collect();
    near("the outputs", &forward.outputs().to_vec()?, &outputs(&logits, true), 1e-5)?;

    field.backward(&forward).outputs(&Array::new(device, 2, &dy)?).run()?;
    let (gradients, direction) = (field.gradients()?, rng.uniforms(logits.len(), -1.0, 1.0));
    let loss = |step: f64| {
        let moved: Vec<_> = logits.iter().zip(&direction).map(|(logit, &d)| logit + step * f64::from(d)).collect();
        outputs(&moved, false).iter().zip(&dy).map(|(y, &dy)| y * f64::from(dy)).sum::<f64>()
    };
    let slope = gradients[gradients.len() - logits.len()..].iter().zip(&direction).map(|(g, d)| g * d).sum();
    near("the slope along the logits", &[slope], &[(loss(1e-6) - loss(-1e-6)) / 2e-6], 1e-3)
}

fn indices(device: &Device) -> Outcome {
    let (rng, folder) = (&mut Rng::new(2), tempfile::tempdir()?);
    let spec = FieldSpec::new(3, Encoding::Codebook(OctreeSpec::new(5).levels(1), 4));
    let (mut field, path) = (random_field(device, &spec, rng)?, folder.path().join("model"));
    // Values that f16 holds.
    field.set_tensor("encoding.dictionary.0.0.weight", &(0..64u8).map(f32::from).collect::<Vec<_>>())?;
    field.save(&path)?;
    let mut checkpoint = Checkpoint::read(&path)?;
    checkpoint.quantize(None, 0.0)?;
    checkpoint.write(&path)?;
    let (bytes, corners) = (std::fs::metadata(&path)?.len(), 33u64.pow(3));
    ensure(bytes < corners / 2 + 2000, || format!("{corners} corners take {bytes} bytes"))?;
    let x = random_array(device, 200, 3, rng)?;
    identical("the outputs", &Field::load(device, &path)?.infer(&x)?.to_vec()?, &field.infer(&x)?.to_vec()?)
}

fn level_of_detail(device: &Device) -> Outcome {
    let mut field = random_field(device, &FieldSpec::new(3, tree(4).reduction(Reduction::Sum)), &mut Rng::new(3))?;
    let x = Array::from_rows(device, &POINTS)?;
    let mut at = |levels: f32| field.set_active_levels(Some(levels)).and_then(|()| field.infer(&x)?.to_vec());
    let (coarse, fine) = (at(1.0)?, at(2.0)?);
    ensure(coarse != fine, || "the finest level adds nothing".into())?;
    near(
        "between them",
        &at(1.25)?,
        &coarse.iter().zip(fine).map(|(a, b)| 0.75 * a + 0.25 * b).collect::<Vec<_>>(),
        1e-6,
    )
}

fn configs(device: &Device) -> Outcome {
    let spec = |encoding: &str| {
        FieldConfig::parse(&format!(
            r#"{{ "n_input_dims": 3, "network": {{ "otype": "None" }}, "encoding": {{ {encoding} }} }}"#
        ))?
        .spec()
    };
    let keys =
        format!(r#""otype": "Octree", "max_depth": 9, "n_levels": 2, "n_features_per_level": 2, "points": {POINTS:?}"#);
    equal("the spec", &[spec(&keys)?.encoding], &[tree(9).into()])?;
    let (field, folder) = (random_field(device, &spec(&keys)?, &mut Rng::new(4))?, tempfile::tempdir()?);
    field.save(folder.path().join("model"))?;
    let (loaded, x) = (Field::load(device, folder.path().join("model"))?, Array::from_rows(device, &POINTS)?);
    equal("the loaded spec", &[loaded.spec()], &[field.spec()])?;
    near("the loaded outputs", &loaded.infer(&x)?.to_vec()?, &field.infer(&x)?.to_vec()?, 0.0)?;

    for (encoding, words) in [
        (r#""otype": "Octree", "points": [[2, 0, 0]]"#, "encoding.points: the octree would be empty"),
        (r#""otype": "Octree", "points": [[0, 0]]"#, "encoding.points[0]"),
        (r#""otype": "Octree", "cells": "Aw=="  , "max_depth": 12"#, "corners at depth"),
        (r#""otype": "Octree", "cells": "AwE=""#, "encoding.cells"),
        (r#""otype": "Octree", "max_depth": 8"#, "encoding.points"),
        (r#""otype": "Octree", "max_depth": 3, "n_levels": 4"#, "encoding.n_levels"),
        (r#""otype": "Codebook", "bits": 7"#, "encoding.bits"),
        (r#""otype": "Permutohedral", "boundary": "Wrap""#, "encoding.boundary"),
    ] {
        refused(spec(encoding).and_then(|spec| spec.parameters()), words)?;
    }
    refused(FieldSpec::new(9, Encoding::Permutohedral(small_grid())).parameters(), "takes 1 to 8")
}

/// CUDA scatters such a table's gradients in a pass of their own.
fn large_lattice(device: &Device) -> Outcome {
    let grid = GridSpec::hash().levels(2).features(8).base_resolution(12).per_level_scale(1.2).log2_hashmap_size(19);
    let network = Network::new(16, 1).activation(Activation::Softplus);
    let spec = FieldSpec::new(4, Encoding::Permutohedral(grid)).network(network, 1).precision(Precision::F32);
    models::check(device, &spec, models::F32_TOLERANCE)
}

fn lattice_learns(device: &Device) -> Outcome {
    let grid = GridSpec::hash().levels(3).base_resolution(1).per_level_scale(1.5).log2_hashmap_size(14);
    let spec = FieldSpec::new(5, Encoding::Permutohedral(grid)).network(Network::new(16, 1), 1);
    let (mut trainer, rng) = (Trainer::new(Field::new(device, &spec)?, Loss::L2, Adam::new(1e-2))?, &mut Rng::new(5));
    for _ in 0..300 {
        let x = random_array(device, 512, 5, rng)?;
        trainer.step(&x, &Array::map("wave", &[&x], |x| vec![(3.0 * (x[0] - x[4])).sin() * x[2]])?)?;
    }
    // The targets' variance is 0.17, and every batch is new.
    close("the loss", &[trainer.status()?.loss], &[0.0], 5e-3, 0.0)
}

/// Many samples at nearly one point give each vertex its weight, and each sample gives all to one.
fn stochastic(device: &Device) -> Outcome {
    let gradients = |is_stochastic: bool, rows: usize| -> Outcome<_> {
        let grid = small_grid().interpolation(Interpolation::Smoothstep).stochastic_interpolation(is_stochastic);
        let field = random_field(device, &FieldSpec::new(1, grid).precision(Precision::F32), &mut Rng::new(6))?;
        let forward = field.forward(&Array::new(device, 1, &vec![0.37; rows])?)?;
        let dy = Array::new(device, 6, &vec![1.0 / rows as f32; 6 * rows])?;
        let d_x = field.backward(&forward).outputs(&dy).with_inputs().run()?.inputs.ok_or("no gradient")?;
        Ok(([forward.outputs().to_vec()?, d_x.to_vec()?].concat(), field.gradients()?))
    };
    let ((exact_values, exact), (values, drawn)) = (gradients(false, 4096)?, gradients(true, 4096)?);
    near("the outputs and the inputs' gradient", &values, &exact_values, 1e-6)?;
    // Four standard deviations of a coin's mean.
    close("the mean gradient", &drawn, &exact, 4.0 * 0.5 / 64.0, 0.0)?;
    let taken: Vec<_> = gradients(true, 1)?.1.into_iter().filter(|&gradient| gradient != 0.0).collect();
    close("one sample's gradients", &taken, &[1.0; 6], 1e-6, 0.0)
}
