//! Config files from other projects, and the sizes of tiny-cuda-nn's models.

use hashfield::FieldConfig;
use hashfield::spec::*;

use crate::support::{Outcome, Suite, data, ensure, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.add("config/parameter-counts", parameter_counts);
    suite.add("config/real-files", real_files);
}

/// As tiny-cuda-nn 2.0 reports them for the benchmark's workloads.
fn parameter_counts() -> Outcome {
    let grid = |size, scale| Encoding::from(GridSpec::hash().log2_hashmap_size(size).per_level_scale(scale));
    let composite = Encoding::concatenate([grid(15, 2.0).on(3), Encoding::OneBlob(4).on(5), Encoding::IDENTITY.on(6)]);
    let workloads = [
        ("grid3d", 3, grid(19, 1.381_912_8), (64, 2), 1, 12_203_408),
        ("grid3d-f4", 3, GridSpec::hash().levels(8).features(4).into(), (64, 1), 4, 11_684_864),
        ("image2d", 2, grid(15, 1.5), (64, 2), 3, 715_536),
        ("composite", 14, composite, (64, 2), 4, 1_000_448),
        ("nrc", 14, Encoding::nrc(12, 4), (64, 5), 3, 21_504),
        ("mlp128", 2, Encoding::OneBlob(64), (128, 5), 3, 83_968),
    ];
    workloads.into_iter().try_for_each(|(name, inputs, encoding, (width, layers), outputs, expected)| {
        let spec = FieldSpec::new(inputs, encoding).network(Network::new(width, layers), outputs);
        equal(name, &[spec.parameters()?], &[expected])
    })
}

fn real_files() -> Outcome {
    let folder = data("configs")?;
    for project in std::fs::read_dir(&folder)? {
        for file in std::fs::read_dir(project?.path())? {
            let path = file?.path();
            match FieldConfig::read(&path) {
                read if path.starts_with(folder.join("ppng")) => refused(read, "ppng.json")?,
                read => _ = read?.inputs(3).outputs(4).spec()?,
            }
        }
    }

    let grandchild = FieldConfig::read(folder.join("scaffold/base_18_2.json"))?;
    equal("encoding", &[grandchild.encoding], &[GridSpec::hash().levels(8).log2_hashmap_size(18).into()])?;
    let adam = Adam::new(1e-2).beta2(0.99).epsilon(1e-15).l2_reg(1e-6);
    equal(
        "optimizer",
        &[grandchild.optimizer],
        &[Optimizer::from(adam).decay(Decay::new(0.33).start(20_000)).ema(0.95)],
    )?;
    let commented = FieldConfig::read(folder.join("instantvnr/network.json"))?;
    equal("network", &[commented.network], &[Some(Network::new(32, 4))])?;
    let warnings = FieldConfig::read(folder.join("neus2/dtu.json"))?.warnings;
    ensure(warnings.iter().any(|warning| warning.starts_with("encoding.top_resolution: ")), || format!("{warnings:?}"))
}
