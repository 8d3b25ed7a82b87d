use serde_json::{Value, json};

use super::*;
use crate::spec::*;

fn config(value: Value) -> crate::Result<FieldConfig> {
    FieldConfig::parse(&value.to_string())
}

fn round_trip<T: Setting + PartialEq + std::fmt::Debug>(spec: T) {
    let document = Document::parse(&json!({ "spec": spec.write() }).to_string()).unwrap();
    assert_eq!(document.extract(|root| root.required::<T>("spec")).unwrap(), (spec, vec![]));
}

#[test]
fn json_and_builders_give_one_spec() {
    let read = FieldConfig::parse(
        r#"{ "encoding": { "otype": "composite", "nested": [
                { "otype": "HASHGRID", "n_features": 8, "base_resolution": 4.0, "n_dims_to_encode": "3" },
                { "otype": "Identity" } ] },
             "network": { "otype": "FullyFusedMLP", "n_neurons": 32, "activation": "leakyrelu" },
             "loss": { "otype": "huber", "delta": 0.5 },
             "optimizer": { "otype": "EMA", "groups": { "encoding": { "frozen": true } },
                 "nested": { "otype": "ExponentialDecay", "decay_end": 1e5, "nested": { "beta2": 0.99 } } } }"#,
    )
    .unwrap();
    let grid = Encoding::from(GridSpec::hash().levels(4).base_resolution(4));
    assert_eq!(read.encoding, Encoding::concatenate([grid.on(3), Encoding::IDENTITY.on_rest()]));
    assert_eq!(read.network, Some(Network::new(32, 5).activation(Activation::LeakyRelu)));
    assert_eq!(read.loss, Loss::Huber(0.5));
    let optimizer = Optimizer::from(Adam::new(1e-3).beta2(0.99)).decay(Decay::new(0.1).end(100_000));
    assert_eq!(read.optimizer, optimizer.ema(0.99).freeze("encoding"));
    assert_eq!(read.warnings, [""; 0]);
}

#[test]
fn specs_are_written_as_they_are_read() {
    let planes = Encoding::Triplane(GridSpec::dense().levels(2), Reduction::Product);
    let grid = Encoding::from(GridSpec::tiled().per_level_scale(1.381_912_8));
    let children = [planes.on(3), grid.on(2).begin(1), Encoding::nrc(6, 8).on(9), Encoding::Empty.on(1)];
    let network = Network::new(48, 3).bias(true).skip(2).initialization(Initialization::Sphere { radius: 0.3 });
    round_trip(FieldSpec::new(13, Encoding::concatenate(children)).network(network, 5).seed(7));
    round_trip(FieldSpec::new(3, Encoding::SphericalHarmonics(3)).precision(Precision::F32));
    round_trip(Loss::Huber(0.25));
    round_trip(Optimizer::from(Adam::new(0.02).adabound(true)).decay(Decay::new(0.3)).ema(0.9).group("network", 0.1));
    round_trip(Optimizer::from(Sgd::new(0.1)).wrap(Wrapper::Batched(3)).wrap(Wrapper::Average(4)));
    round_trip(Optimizer::from(Novograd::new(0.1)).wrap(Wrapper::Lookahead { alpha: 0.25, steps: 5 }));
}

#[test]
fn unknown_keys_name_the_nearest_known_one() {
    let read = config(json!({ "encoding": { "otype": "Grid", "N_Level": 4 }, "optimiser": {}, "_comment": "" }));
    let expected = [
        "encoding.N_Level: unknown key, ignored; did you mean n_levels?",
        "optimiser: unknown key, ignored; did you mean optimizer?",
    ];
    assert_eq!(read.unwrap().warnings, expected);
}

#[test]
fn null_is_the_default_with_a_warning() {
    let read = config(json!({ "optimizer": { "otype": null } })).unwrap();
    assert_eq!(read.optimizer, Optimizer::default());
    assert_eq!(read.warnings, ["optimizer.otype: is null, so the default is used"]);
}

#[test]
fn impossible_values_are_refused_with_their_path() {
    let grid = |key: &str, value: Value| json!({ "encoding": { "otype": "Grid", key: value } });
    let nested = |children: Value| json!({ "encoding": { "otype": "Composite", "nested": children } });
    let crowd = vec![json!({ "n_dims_to_encode": 0 }); 256];
    let crowd = json!({ "otype": "Composite", "n_dims_to_encode": 0, "nested": crowd });
    let cases = [
        (json!([]), "the config: is an array"),
        (json!({ "encoding": { "otype": "HashGird" } }), "encoding.otype: is \"HashGird\", but must be one of"),
        (grid("n_levels", json!(0)), "encoding.n_levels: is 0"),
        (grid("n_levels", json!(1.5)), "encoding.n_levels: is 1.5"),
        (grid("n_levels", json!(-1)), "encoding.n_levels: is -1"),
        (grid("n_features_per_level", json!(3)), "encoding.n_features_per_level: is 3"),
        (grid("per_level_scale", json!("NaN")), "encoding.per_level_scale: is \"NaN\""),
        (grid("per_level_scale", json!(1e30)), "encoding: "),
        (grid("log2_hashmap_size", json!(64)), "encoding.log2_hashmap_size: is 64"),
        (grid("hash", json!("Rng")), "encoding.hash: is \"Rng\""),
        (json!({ "encoding": { "otype": "DenseGrid", "base_resolution": 100_000 } }), "encoding: "),
        (nested(json!([{ "n_dims_to_encode": 1 }, { "n_bins": 5 }])), "encoding.nested[1].n_bins: is 5"),
        (nested(vec![crowd; 5].into()), "encoding.nested: is 1280 encodings"),
        (nested(json!([{}, {}])), "encoding.nested[1].n_dims_to_encode: is missing"),
        (nested(json!([{ "n_dims_to_encode": 4 }])), "encoding.nested[0].n_dims_to_encode: is 4"),
        (nested(json!([{ "otype": "SphericalHarmonics", "n_dims_to_encode": 2 }])), "encoding.nested[0]: "),
        (json!({ "network": { "n_neurons": 2048 } }), "network.n_neurons: is 2048"),
        (json!({ "network": { "initialization": "Sphere" } }), "network.initialization: is Sphere"),
        (json!({ "loss": { "otype": "RelativeL2Luminance" } }), "loss.otype: is RelativeL2Luminance"),
        (json!({ "optimizer": { "otype": "shampoo", "identity": 2 } }), "optimizer.identity: is 2"),
        (json!({ "optimizer": { "otype": "Ema", "nested": { "beta1": 1 } } }), "optimizer.nested.beta1: is 1"),
        (json!({ "optimizer": { "otype": "Ema", "nested": { "otype": "Ema" } } }), "optimizer.otype: is nested"),
    ];
    for (value, start) in cases {
        let message = config(value).and_then(|config| config.inputs(3).outputs(1).spec()).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn parents_are_patched_and_cycles_refused() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, value: Value| std::fs::write(folder.path().join(name), value.to_string()).unwrap();
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    write("base.json", json!({ "encoding": { "otype": "Grid", "n_levels": 4, "per_level_scale": 3 } }));
    write("sub/a.json", json!({ "parent": "..\\base.json", "encoding": { "n_levels": 6, "per_level_scale": null } }));
    write("b.json", json!({ "parent": "sub/a.json", "encoding": { "base_resolution": 8 } }));
    let read = || FieldConfig::read(folder.path().join("b.json"));
    assert_eq!(read().unwrap().encoding, GridSpec::hash().levels(6).base_resolution(8).into());

    for (parent, cause) in [("b.json", "cycle"), ("gone.json", "gone.json")] {
        write("base.json", json!({ "parent": parent }));
        let message = read().unwrap_err().to_string();
        assert!(message.contains("b.json: parent: ") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_derived_scale_is_exact_and_yields_to_a_given_one() {
    let reach = |grid: GridSpec| Encoding::from(grid).reaching(2048.0);
    assert_eq!(reach(GridSpec::hash().levels(8)), GridSpec::hash().levels(8).per_level_scale(2.0).into());
    assert_eq!(reach(GridSpec::hash().per_level_scale(1.5)), GridSpec::hash().per_level_scale(1.5).into());
}
