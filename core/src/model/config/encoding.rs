//! The `encoding` section.

use serde_json::{Value, json};

use super::section::named;
use super::{Place, Section, Setting};
use crate::Result;
use crate::model::registered;
use crate::spec::{Boundary, Child, Encoding, GridHash, GridKind, GridSpec, Interpolation, Reduction, require};

named!(GridKind { "Hash" => Hash, "Dense" => Dense, "Tiled" | "Tile" => Tiled });
named!(GridHash { "CoherentPrime" => CoherentPrime, "Prime" => Prime, "ReversedPrime" => ReversedPrime });
named!(Interpolation { "Linear" => Linear, "Nearest" => Nearest, "Smoothstep" => Smoothstep });
named!(Boundary { "Spill" | "Tcnn" => Spill, "Clamp" => Clamp, "Wrap" => Wrap });
named!(Reduction { "Concatenation" => Concatenation, "Sum" => Sum, "Product" => Product });

type Reader = fn(&mut Section) -> Result<Encoding>;

const TYPES: &[(&str, Reader)] = &[
    ("OneBlob", |s| s.or("n_bins", 16).map(Encoding::OneBlob)),
    ("Grid", |s| grid(s, GridKind::Hash).map(Encoding::Grid)),
    ("HashGrid", |s| grid(s, GridKind::Hash).map(Encoding::Grid)),
    ("DenseGrid", |s| grid(s, GridKind::Dense).map(Encoding::Grid)),
    ("TiledGrid", |s| grid(s, GridKind::Tiled).map(Encoding::Grid)),
    ("Triplane", |s| Ok(Encoding::Triplane(grid(s, GridKind::Dense)?, s.or("reduction", Reduction::default())?))),
    ("Identity", |s| Ok(Encoding::Identity { scale: s.or("scale", 1.0)?, offset: s.or("offset", 0.0)? })),
    ("Frequency", |s| s.or("n_frequencies", 12).map(Encoding::Frequency)),
    ("TriangleWave", |s| s.or("n_frequencies", 12).map(Encoding::TriangleWave)),
    ("SphericalHarmonics", |s| s.or("degree", 4).map(Encoding::SphericalHarmonics)),
    ("Empty", |_| Ok(Encoding::Empty)),
    ("NRC", nrc),
    ("OneBlobFrequency", nrc),
    ("Composite", composite),
];

impl Setting for Encoding {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        let encoding = place.object(value, typed)?;
        encoding.validate(place.path())?;
        Ok(encoding)
    }

    fn write(&self) -> Value {
        match self {
            Self::Grid(grid) => write_grid("Grid", grid),
            Self::Triplane(grid, reduction) => {
                let mut value = write_grid("Triplane", grid);
                value["reduction"] = reduction.write();
                value
            }
            Self::Identity { scale, offset } => {
                json!({ "otype": "Identity", "scale": scale.write(), "offset": offset.write() })
            }
            Self::Frequency(count) => json!({ "otype": "Frequency", "n_frequencies": count }),
            Self::TriangleWave(count) => json!({ "otype": "TriangleWave", "n_frequencies": count }),
            Self::OneBlob(bins) => json!({ "otype": "OneBlob", "n_bins": bins }),
            Self::SphericalHarmonics(degree) => {
                json!({ "otype": "SphericalHarmonics", "degree": degree })
            }
            Self::Empty => json!({ "otype": "Empty" }),
            Self::Custom { otype, config } => {
                config.clone().into_iter().chain([("otype".into(), otype.as_str().into())]).collect()
            }
            Self::Composite(children, reduction) => {
                let nested: Vec<_> = children.iter().map(write_child).collect();
                json!({ "otype": "Composite", "reduction": reduction.write(), "nested": nested })
            }
        }
    }
}

/// The encoding that `otype` names: a built-in one, or else a user's.
fn typed(section: &mut Section) -> Result<Encoding> {
    let built_in = TYPES.iter().map(|&(otype, read)| (otype, Ok(read)));
    let choices: Vec<_> = built_in.chain(registered().into_iter().map(|otype| (otype, Err(otype)))).collect();
    match section.otype(&choices)? {
        Ok(read) => read(section),
        Err(otype) => Ok(Encoding::Custom { otype: otype.into(), config: section.rest() }),
    }
}

fn nrc(section: &mut Section) -> Result<Encoding> {
    let (frequencies, bins) = (section.or("n_frequencies", 12)?, section.or("n_bins", 4)?);
    // Checked here, where the keys are not yet inside `nested`.
    Encoding::TriangleWave(frequencies).validate(section.place().path())?;
    Encoding::OneBlob(bins).validate(section.place().path())?;
    Ok(Encoding::nrc(frequencies, bins))
}

fn composite(section: &mut Section) -> Result<Encoding> {
    let (nested, place) = section.raw("nested").ok_or_else(|| section.place().key("nested").error("is missing"))?;
    let children = place.array(nested, |value, place| {
        place.object(value, |child| {
            let (inputs, begin) = (child.get("n_dims_to_encode")?, child.get("dims_to_encode_begin")?);
            Ok(Child { encoding: typed(child)?, inputs, begin })
        })
    })?;
    Ok(Encoding::Composite(children, section.or("reduction", Reduction::default())?))
}

fn write_child(child: &Child) -> Value {
    let mut value = child.encoding.write();
    for (key, count) in [("n_dims_to_encode", child.inputs), ("dims_to_encode_begin", child.begin)] {
        if let Some(count) = count {
            value[key] = count.into();
        }
    }
    value
}

fn grid(section: &mut Section, kind: GridKind) -> Result<GridSpec> {
    let default = GridSpec::hash();
    let features = section.or("n_features_per_level", default.features)?;
    let grid = GridSpec {
        kind: section.or("type", kind)?,
        levels: levels(section, features)?.unwrap_or(default.levels),
        features,
        log2_hashmap_size: section.or("log2_hashmap_size", default.log2_hashmap_size)?,
        base_resolution: section.or("base_resolution", default.base_resolution)?,
        per_level_scale: section.get("per_level_scale")?,
        interpolation: section.or("interpolation", default.interpolation)?,
        boundary: section.or("boundary", default.boundary)?,
        hash_function: section.or("hash", default.hash_function)?,
        bits: section.get("bits")?,
    };
    if section.or("fixed_point_pos", false)? {
        return Err(section.place().key("fixed_point_pos").error("is not supported: positions are f32"));
    }
    if section.or("stochastic_interpolation", false)? {
        section.place().key("stochastic_interpolation").warn("ignored: every vertex gets its exact gradient");
    }
    Ok(grid)
}

/// The number of levels, given as such or as a total of features.
fn levels(section: &mut Section, features: usize) -> Result<Option<usize>> {
    let mut levels = section.get("n_levels")?;
    for key in ["n_features", "n_grid_features"] {
        if let Some(total) = section.get::<usize>(key)? {
            let path = section.place().path();
            require(path, key, total, levels.is_none(), "absent when the number of levels is given")?;
            require(path, key, total, total.is_multiple_of(features), "a multiple of n_features_per_level")?;
            levels = total.checked_div(features);
        }
    }
    Ok(levels)
}

fn write_grid(otype: &str, grid: &GridSpec) -> Value {
    let mut value = json!({
        "otype": otype,
        "type": grid.kind.write(),
        "n_levels": grid.levels,
        "n_features_per_level": grid.features,
        "log2_hashmap_size": grid.log2_hashmap_size,
        "base_resolution": grid.base_resolution,
        "interpolation": grid.interpolation.write(),
        "boundary": grid.boundary.write(),
        "hash": grid.hash_function.write(),
    });
    if let Some(scale) = grid.per_level_scale {
        value["per_level_scale"] = scale.write();
    }
    if let Some(bits) = grid.bits {
        value["bits"] = bits.into();
    }
    value
}
