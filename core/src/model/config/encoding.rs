//! The `encoding` section.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::section::named;
use super::{Place, Section, Setting};
use crate::Result;
use crate::model::registered;
use crate::spec::{
    Boundary, Child, Encoding, GridHash, GridKind, GridSpec, Interpolation, OctreeCells, OctreeSpec, Reduction, require,
};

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
    ("Permutohedral", |s| grid(s, GridKind::Hash).map(Encoding::Permutohedral)),
    ("Octree", |s| Ok(Encoding::Octree(OctreeSpec { bits: s.get("bits")?, ..octree(s)? }))),
    ("Codebook", |s| Ok(Encoding::Codebook(octree(s)?, s.or("bits", 4)?))),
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
            Self::Permutohedral(grid) => write_grid("Permutohedral", grid),
            Self::Octree(tree) => write_octree("Octree", tree, tree.bits),
            Self::Codebook(tree, bits) => write_octree("Codebook", tree, Some(*bits)),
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
        stochastic_interpolation: section.or("stochastic_interpolation", false)?,
    };
    if section.or("fixed_point_pos", false)? {
        return Err(section.place().key("fixed_point_pos").error("is not supported: positions are f32"));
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
    if grid.stochastic_interpolation {
        value["stochastic_interpolation"] = true.into();
    }
    if let Some(bits) = grid.bits {
        value["bits"] = bits.into();
    }
    value
}

fn octree(section: &mut Section) -> Result<OctreeSpec> {
    let default = OctreeSpec::new(section.or("max_depth", 7)?);
    let mut tree = OctreeSpec {
        levels: section.or("n_levels", default.levels)?,
        features: section.or("n_features_per_level", default.features)?,
        reduction: section.or("reduction", default.reduction)?,
        margin: section.or("margin", default.margin)?,
        ..default
    };
    Encoding::from(tree.clone()).validate(section.place().path())?;
    if let Some((points, place)) = section.raw("points") {
        let point = |value: &Value, place: &Place| {
            <[f32; 3]>::try_from(place.array(value, f32::read)?).map_err(|_| place.mismatch(value, "three numbers"))
        };
        let cells = OctreeCells::containing(place.array(points, point)?, tree.max_depth);
        tree.cells = Some(cells.map_err(|cause| place.error(cause))?);
    } else if let Some(text) = section.get::<String>("cells")? {
        let cells = BASE64_STANDARD.decode(text).ok().and_then(|masks| OctreeCells::from_masks(&masks));
        tree.cells = Some(cells.ok_or_else(|| section.place().key("cells").error("is no octree in base64"))?);
    }
    Ok(tree)
}

fn write_octree(otype: &str, tree: &OctreeSpec, bits: Option<u32>) -> Value {
    let mut value = json!({
        "otype": otype,
        "max_depth": tree.max_depth,
        "n_levels": tree.levels,
        "n_features_per_level": tree.features,
        "reduction": tree.reduction.write(),
        "margin": tree.margin,
    });
    if let Some(cells) = &tree.cells {
        value["cells"] = BASE64_STANDARD.encode(cells.to_masks()).into();
    }
    if let Some(bits) = bits {
        value["bits"] = bits.into();
    }
    value
}
