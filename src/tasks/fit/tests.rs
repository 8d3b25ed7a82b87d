use std::ops::ControlFlow;

use super::raster::Raster;
use super::samples::{Draws, Samples};
use super::*;
use crate::{Backend, ColorSpace, FloatPicture, Volume};

/// Two channels in very different units, which tell the axes apart.
fn volume() -> Volume {
    let voxel = |index| {
        let at: Vec<_> = centre(index, &[7, 5, 3]).collect();
        [-4000.0 + 900.0 * at[0] - 300.0 * at[2], 1e-4 * (at[1] + at[0] * at[2])]
    };
    let volume = Volume::new([7, 5, 3], 2, (0..105).flat_map(voxel).collect()).unwrap();
    volume.with_bounds([[-1.0; 3], [2.0; 3]]).unwrap()
}

#[test]
fn batches_pair_each_centre_with_its_values_however_the_signal_is_cut() {
    let (device, volume) = (Backend::Cpu.open().unwrap(), volume());
    let values = volume.samples(&volume.bounds());
    let domain = Domain::<Volume>::new(volume.size(), volume.bounds(), &values);
    let batches = |step, part_words| {
        let draws = Draws { rows: 2000, seed: 5, step };
        let graph = crate::Graph::new(&device);
        let samples = Samples::draw(&graph, &domain, (volume.size(), &values), draws, part_words).unwrap();
        let draw = graph.compile().unwrap();
        [(); 2].map(|()| {
            draw.run().unwrap();
            [&samples.positions, &samples.targets].map(|array| array.to_vec().unwrap())
        })
    };
    let whole = batches(0, 1000);
    assert_eq!(batches(0, 33), whole);
    assert_eq!(batches(1, 1000)[0], whole[1]);
    assert_ne!(whole[0], whole[1]);

    let ([positions, targets], expected) = (&whole[0], domain.targets(&values)(0..210));
    let mut seen = [false; 105];
    for (position, target) in positions.chunks(3).zip(targets.chunks(2)) {
        let is_there = |&index: &usize| centre(index, &volume.size()).zip(position).all(|(a, b)| (a - b).abs() <= 1e-6);
        let index = (0..105).find(is_there).unwrap();
        assert_eq!(target, &expected[2 * index..][..2]);
        seen[index] = true;
    }
    assert_eq!(seen, [true; 105]);
}

#[test]
fn a_volume_comes_back_in_its_own_units_after_saving() {
    let (device, volume, folder) = (Backend::Cpu.open().unwrap(), volume(), tempfile::tempdir().unwrap());
    let path = folder.path().join("model");
    Fit::train(&device, &volume, Budget::Steps(150)).unwrap().save(&path).unwrap();
    let fit = Fit::<Volume>::load(&device, &path).unwrap();
    let rendered = fit.render(fit.size()).unwrap();
    assert_eq!(rendered.bounds(), volume.bounds());
    for ((a, b), tolerance) in rendered.values().iter().zip(volume.values()).zip([30.0, 5e-6].iter().cycle()) {
        assert!((a - b).abs() <= *tolerance, "{a} for {b}");
    }
    assert!(Fit::<FloatPicture>::load(&device, &path).unwrap_err().to_string().contains("volume, not image"));
}

#[test]
fn a_volumes_psnr_is_relative_to_each_channels_span() {
    let pair = |values: [f32; 4]| Volume::new([2, 1, 1], 2, values.into()).unwrap();
    let (psnr, _) = pair([11.0, 0.1, 109.0, 9.9]).scores(&pair([10.0, 0.0, 110.0, 10.0])).unwrap();
    assert!((psnr - 40.0).abs() <= 1e-3, "{psnr}");
}

#[test]
fn bright_linear_pictures_keep_their_light() {
    let mut values: Vec<_> = (0..48).map(|i| 0.01 * 1.15f32.powi(i)).collect();
    values[0] = f32::NAN;
    let picture = FloatPicture::new([8, 6], 1, ColorSpace::Linear, values).unwrap();
    let fit = Fit::train(&Backend::Cpu.open().unwrap(), &picture, Budget::Steps(200)).unwrap();
    let rendered = fit.render([8, 6]).unwrap();
    assert_eq!(rendered.space(), ColorSpace::Linear);
    for (a, b) in rendered.values().iter().zip(picture.values()).skip(1) {
        assert!((a - b).abs() <= 0.1 * b + 0.005, "{a} for {b}");
    }
}

#[test]
fn an_interrupted_run_resumes_to_the_same_model() {
    let (device, volume, folder) = (Backend::Cpu.open().unwrap(), volume(), tempfile::tempdir().unwrap());
    let options = FitOptions::new().budget(Budget::Steps(40)).seed(3).batch(16);
    let finish = |mut trainer: FitTrainer<Volume>| {
        assert_eq!(trainer.run(|_| ControlFlow::Continue(())).unwrap().steps, 40);
        trainer.field().parameters().unwrap()
    };
    let (mut first, path) = (options.start(&device, &volume).unwrap(), folder.path().join("model"));
    (0..27).for_each(|_| first.step().unwrap());
    first.save(&path).unwrap();
    assert_eq!(finish(FitOptions::new().resume(&device, &volume, &path).unwrap()), finish(first));

    let other = FitConfig::parse(r#"{ "network": { "n_neurons": 16 } }"#).unwrap();
    let refusal = FitOptions::new().config(other).resume(&device, &volume, &path).err().unwrap();
    assert!(refusal.to_string().contains("another model"));
}

#[test]
fn the_default_model_fits_one_buffer() {
    let mut device = crate::DeviceInfo::new("wgpu", String::new(), String::new());
    device.is_gpu = true;
    let voxel = Volume::new([1; 3], 1, vec![0.0]).unwrap();
    let domain = Domain::<Volume>::new([1024; 3], voxel.bounds(), &voxel.samples(&voxel.bounds()));
    for (limit, expected) in [(i32::MAX as u32, 1 << 25..1 << 27), (1 << 25, 1 << 24..1 << 25)] {
        device.max_buffer_words = limit;
        let parameters = config::defaults(&device, &domain).unwrap().spec().unwrap().parameters().unwrap();
        assert!(expected.contains(&parameters), "{parameters}");
    }
}

/// From 0 to 1 on a 7×5×3 grid.
fn slope(index: usize) -> f64 {
    centre(index, &[7, 5, 3]).zip([0.5, 0.3, 0.2]).map(|(x, weight)| weight * f64::from(x)).sum()
}

#[test]
fn an_offset_and_fill_values_cost_no_precision() {
    let (device, folder) = (Backend::Cpu.open().unwrap(), tempfile::tempdir().unwrap());
    let fill = |index| match index {
        3 => Some(f64::NAN),
        50 => Some(9.969e36),
        _ => (index % 7 < 4 && index > 30).then_some(-9999.0),
    };
    let volume = Volume::from_f64([7, 5, 3], 1, (0..105).map(|i| fill(i).unwrap_or(1e9 + slope(i))).collect()).unwrap();
    let path = folder.path().join("model");
    Fit::train(&device, &volume, Budget::Steps(100)).unwrap().save(&path).unwrap();
    FitOptions::new().budget(Budget::Steps(50)).resume(&device, &volume, &path).unwrap().save(&path).unwrap();
    let fit = Fit::<Volume>::load(&device, &path).unwrap();
    for (index, &value) in fit.render([7, 5, 3]).unwrap().values_f64().unwrap().iter().enumerate() {
        match fill(index) {
            Some(fill) => assert_eq!(value.to_bits(), fill.to_bits()),
            None => assert!((value - 1e9 - slope(index)).abs() <= 0.03, "{value} at {index}"),
        }
    }
    assert_eq!(fit.summary().unwrap().fill_values, (0..105).filter_map(fill).count());
    assert!((35.0..80.0).contains(&fit.evaluate(&volume).unwrap().psnr));
    let larger = fit.render([14, 5, 3]).unwrap();
    assert_eq!(Vec::from_iter((0..14).filter(|&x| larger.values()[x].is_nan())), [6, 7]);
}

#[test]
fn only_values_beyond_a_wide_gap_are_fill_values() {
    let bulk = |others: &[f64]| fills::bulk((0..=100).map(f64::from).chain(others.iter().copied()));
    assert_eq!(bulk(&[-90.0, 150.0]), [-90.0, 150.0]);
    assert_eq!(bulk(&[-9999.0, -9998.0, 300.0, 1e20, f64::INFINITY]), [0.0, 100.0]);
    assert_eq!(fills::bulk([0.0, 1.0, 2.0, 255.0].into_iter()), [f64::MIN, f64::MAX]);
}

#[test]
fn a_pictures_units_change_neither_its_fit_nor_its_score() {
    let device = Backend::Cpu.open().unwrap();
    for (low, span) in [(0.0, 1.0), (2.0, 30.0), (2000.0, 50.0), (1e-7, 1e-6), (-400.0, 800.0), (0.0, 1e6)] {
        let picture = |order: fn(usize) -> usize| {
            let values = (0..105).map(|index| (low + span * slope(order(index))) as f32).collect();
            FloatPicture::new([7, 15], 1, ColorSpace::Linear, values).unwrap()
        };
        let (own, other) = (picture(|index| index), picture(|index| 104 - index));
        let fit = Fit::train(&device, &own, Budget::Steps(150)).unwrap();
        let rendered = fit.render([7, 15]).unwrap();
        let error =
            rendered.values().iter().zip(own.values()).map(|(a, b)| f64::from((a - b).abs())).sum::<f64>() / 105.0;
        assert!(error <= 0.02 * span, "{error} from {low}");
        let [good, bad] = [&own, &other].map(|truth| fit.evaluate(truth).unwrap());
        assert!(
            (30.0..80.0).contains(&good.psnr) && bad.psnr < 15.0 && bad.ssim < good.ssim,
            "{good:?} {bad:?} from {low}"
        );
    }
}
