use npyz::{Order, WriterBuilder};

use super::*;

fn ramp(channels: usize) -> Volume {
    Volume::new([4, 3, 2], channels, (0..24 * channels).map(|i| i as f32 - 2.5).collect()).unwrap()
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [numpy::MAGIC, &[1, 0, header.len() as u8 + 1, 0], header.as_bytes(), b"\n", data].concat()
}

#[test]
fn volumes_survive_each_format() {
    let folder = tempfile::tempdir().unwrap();
    let boxed = ramp(3).with_bounds([[-1.0, 0.5, 2.0], [3.0, 4.0, 5.0]]).unwrap();
    for (name, volume) in [("a.VOL", boxed), ("a.npy", ramp(1)), ("b.npy", ramp(2)), ("a_4x3x2.raw", ramp(1))] {
        volume.save(folder.path().join(name)).unwrap();
        assert_eq!(Volume::open(folder.path().join(name)).unwrap(), volume, "{name}");
    }
}

#[test]
fn numpy_arrays_are_indexed_z_y_x_in_either_order() {
    let value = |z: i16, y: i16, x: i16, channel: i16| 1000 * z + 100 * y + 10 * x - channel;
    let by_rows = (0..48).map(|i| value(i / 24, i / 8 % 3, i / 2 % 4, i % 2));
    let by_columns = (0..48).map(|i| value(i % 2, i / 2 % 3, i / 6 % 4, i / 24));
    let expected = Volume::new([4, 3, 2], 2, by_rows.clone().map(f32::from).collect()).unwrap();
    for (order, dtype, values) in
        [(Order::C, "<i2", Vec::from_iter(by_rows)), (Order::Fortran, ">i2", by_columns.collect())]
    {
        let mut bytes = Vec::new();
        let options = npyz::WriteOptions::new().dtype(npyz::DType::Plain(dtype.parse().unwrap()));
        let mut writer = options.order(order).shape(&[2, 3, 4, 2]).writer(&mut bytes).begin_nd().unwrap();
        writer.extend(values).unwrap();
        writer.finish().unwrap();
        assert_eq!(numpy::parse(&bytes).unwrap(), expected);
    }
}

#[test]
fn a_raw_files_type_follows_from_its_name_or_length() {
    let folder = tempfile::tempdir().unwrap();
    for (name, expected) in [("ct_2x1x1.raw", [65_535.0, 258.0]), ("ct_2x1x1_int16.raw", [-1.0, 258.0])] {
        std::fs::write(folder.path().join(name), [255, 255, 2, 1]).unwrap();
        assert_eq!(Volume::open(folder.path().join(name)).unwrap().values(), expected);
    }
    let error = Volume::open_raw(folder.path().join("ct_2x1x1.raw"), [3, 1, 1], None).unwrap_err();
    assert!(error.to_string().ends_with("ct_2x1x1.raw: its 4 bytes are not 1, 2, 4 or 8 for each of 3×1×1 voxels"));
}

#[test]
fn damaged_files_are_refused() {
    let volume = ramp(1);
    let data: Vec<_> = volume.values().iter().flat_map(|value| value.to_le_bytes()).collect();
    type Parser = fn(&[u8]) -> Result<Volume>;
    for (header, parse) in
        [(mitsuba::header(&volume), mitsuba::parse as Parser), (numpy::header(&volume), numpy::parse)]
    {
        let whole = [&header[..], &data].concat();
        assert!((numpy::MAGIC.len()..whole.len()).all(|length| parse(&whole[..length]).is_err()));
        for (at, byte) in (numpy::MAGIC.len()..header.len()).flat_map(|at| [0, b'9', 0xff].map(|byte| (at, byte))) {
            let mut changed = whole.clone();
            changed[at] = byte;
            assert!(parse(&changed).ok().is_none_or(|read| read.values().len() == 24));
        }
    }
    let array = |dtype: &str, shape: &str, data: &[u8]| {
        let header = format!("{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({shape}), }}");
        numpy::parse(&npy(&header, data)).unwrap_err().to_string()
    };
    assert!(array("<f4", "99999999999, 99999999999, 9", &[]).contains("possible size"));
    assert!(array("<f4", "2000, 2000, 2000", &[]).contains("at most 2147483648 values"));
    assert!(array("<f4", "1, 1", &[0; 4]).contains("shape is [1, 1]"));
    assert!(array("<c8", "1, 1, 1", &[0; 8]).contains("not real numbers"));
    assert!(array("<f2", "1, 2, 1", &[0, 0, 0, 0x7e]).contains("x = 0, y = 1, z = 0 holds NaN"));
}
