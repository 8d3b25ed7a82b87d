use std::io::Write;

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

const WEIGHTS: [f32; 3] = [0.5, -2.0, 0.25];

fn sample() -> Value {
    json!({
        "encoding": { "otype": "HashGrid" },
        "snapshot": {
            "version": 1, "mode": "nerf", "training_step": 30,
            "n_params": 3, "params_type": "__half", "params_binary": "WEIGHTS",
            "density_grid_size": 128, "density_grid_binary": "GRID",
            "render_aabb": { "min": [0.1, 0.2, 0.3], "max": [null, null, null] },
            "nerf": { "aabb_scale": 2, "dataset": {
                "scale": 0.25, "offset": [0.1, 0.2, 0.3],
                "xforms": [{ "start": [[0, 1, 0, 0.7], [0, 0, 1, 1.05], [1, 0, 0, 0.35]] }],
                "metadata": [{
                    "resolution": [40, 20], "focal_length": [30, 31], "principal_point": [0.5, 0.25],
                    "lens": { "is_fisheye": true, "k1": 0.1 },
                }],
            } },
        },
    })
}

/// MessagePack with binaries in place of the strings `WEIGHTS` and `GRID`.
fn pack(json: &Value, grid: &[u8]) -> Vec<u8> {
    let mut bytes = rmp_serde::to_vec(json).unwrap();
    let weights = WEIGHTS.map(|weight| f16::from_f32(weight).to_le_bytes());
    for (name, binary) in [(&b"\xa7WEIGHTS"[..], weights.as_flattened()), (b"\xa4GRID", grid)] {
        if let Some(at) = bytes.windows(name.len()).position(|window| window == name) {
            let value = [&[0xc6], &(binary.len() as u32).to_be_bytes()[..], binary].concat();
            bytes = [&bytes[..at], &value, &bytes[at + name.len()..]].concat();
        }
    }
    bytes
}

/// Raw, in gzip and in zlib.
fn containers(raw: Vec<u8>) -> [Vec<u8>; 3] {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let mut zlib = ZlibEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(&raw).and(zlib.write_all(&raw)).unwrap();
    [raw, gzip.finish().unwrap(), zlib.finish().unwrap()]
}

fn parse(bytes: &[u8]) -> Parsed<Snapshot> {
    Document::parse(bytes).and_then(Snapshot::from_document)
}

#[test]
fn every_container_gives_the_model_in_the_inputs_frame() {
    for bytes in containers(pack(&sample(), &[])) {
        let snapshot = parse(&bytes).unwrap();
        assert_eq!(snapshot.config, json!({ "encoding": { "otype": "HashGrid" } }));
        assert_eq!((&snapshot.parameters[..], snapshot.steps), (&WEIGHTS[..], 30));
        assert_eq!((snapshot.crop.min, snapshot.crop.max), ([0.1, 0.2, 0.3], [1.5; 3]));
        let in_grid = DVec3::from(snapshot.bounds.to_grid([1.0, 2.0, 3.0]));
        assert!(in_grid.abs_diff_eq(DVec3::new(0.7, 1.05, 0.35), 1e-12), "{in_grid}");

        let Camera { principal, lens, pose, .. } = snapshot.cameras[0];
        assert_eq!((principal, lens), ([20.0, 5.0], Lens::Fisheye { k: [0.1, 0.0, 0.0, 0.0] }));
        assert_eq!(pose.axes, Pose::IDENTITY.axes);
        assert!(pose.eye().abs_diff_eq(DVec3::new(1.0, 2.0, 3.0), 1e-12), "{pose:?}");
    }
}

#[test]
fn densities_may_be_infinite() {
    let mut json = sample();
    json["snapshot"]["nerf"]["aabb_scale"] = 1.into();
    let mut grid = vec![0; 2 << 21];
    grid[..4].copy_from_slice([f16::INFINITY, f16::NEG_ONE].map(f16::to_le_bytes).as_flattened());
    assert_eq!(parse(&pack(&json, &grid)).unwrap().density_grid[..3], [f32::INFINITY, -1.0, 0.0]);
}

#[test]
fn what_cannot_be_rendered_is_named() {
    let refusal = |bytes: &[u8], words: &str| {
        let cause = parse(bytes).err().unwrap_or_default();
        assert!(cause.contains(words), "{cause:?} lacks {words:?}");
    };
    let cases = [
        ("/snapshot", json!(null), "no instant-ngp snapshot"),
        ("/snapshot/mode", json!("sdf"), "snapshot.mode is \"sdf\""),
        ("/snapshot/version", json!(2), "snapshot.version is 2"),
        ("/snapshot/n_params", json!(u64::MAX), "params_binary has 6 bytes"),
        ("/snapshot/params_type", json!("int8"), "params_type is \"int8\""),
        ("/snapshot/density_grid_size", json!(64), "density_grid_size is 64"),
        ("/snapshot/nerf/aabb_scale", json!(3), "aabb_scale is 3"),
        ("/snapshot/nerf/dataset/scale", json!(0), "dataset.scale is 0"),
    ];
    for (pointer, value, words) in cases {
        let mut json = sample();
        *json.pointer_mut(pointer).unwrap() = value;
        refusal(&pack(&json, &[]), words);
    }
    refusal(&pack(&sample(), &[0; 64]), "density_grid_binary has 64 bytes");
    refusal(&[0x91; 100_000], "depth");
    refusal(b"\xdd\xff\xff\xff\xff\x00", "cut short");
    refusal(b"\xc6\xff\xff\xff\xff\x00", "cut short");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_never_panics(container in 0..3usize, at: prop::sample::Index, byte: u8) {
        let mut bytes = containers(pack(&sample(), &[]))[container].clone();
        let at = at.index(bytes.len());
        prop_assert!(parse(&bytes[..at]).is_err());
        bytes[at] = byte;
        if let Ok(snapshot) = parse(&bytes) {
            prop_assert!(snapshot.parameters.iter().all(|weight| weight.is_finite()));
            prop_assert_eq!(snapshot.orbit().cameras(2).len(), 2);
        }
    }
}
