//! The `network` and `loss` sections.

use serde_json::{Value, json};

use super::section::named;
use super::{Place, Setting};
use crate::Result;
use crate::spec::{Activation, Initialization, Loss, Network};

named!(Activation {
    "None" => None,
    "ReLU" => Relu,
    "LeakyReLU" => LeakyRelu,
    "Exponential" => Exponential,
    "Sigmoid" => Sigmoid,
    "Tanh" => Tanh,
    "Softplus" => Softplus,
    "Squareplus" => Squareplus,
    "Sine" => Sine,
    "SiLU" => Silu,
});

const INITIALIZATIONS: &[(&str, Initialization)] = &[
    ("Auto", Initialization::Auto),
    ("Xavier", Initialization::Xavier),
    ("Siren", Initialization::Siren),
    ("Sphere", Initialization::Sphere { radius: 0.5 }),
];

const LOSSES: &[(&str, Loss)] = &[
    ("RelativeL2", Loss::RelativeL2),
    ("L2", Loss::L2),
    ("RelativeL2Luminance", Loss::RelativeL2Luminance),
    ("L1", Loss::L1),
    ("RelativeL1", Loss::RelativeL1),
    ("LogL1", Loss::LogL1),
    ("MAPE", Loss::Mape),
    ("SMAPE", Loss::Smape),
    ("CrossEntropy", Loss::CrossEntropy),
    ("Variance", Loss::Variance),
    ("Huber", Loss::HUBER),
];

/// The name of `value`'s variant in `table`.
fn name<T>(table: &[(&'static str, T)], value: &T) -> Option<&'static str> {
    let variant = std::mem::discriminant;
    table.iter().find(|(_, entry)| variant(entry) == variant(value)).map(|&(name, _)| name)
}

impl Setting for Network {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        let network = place.object(value, |section| {
            // These differ only in which of tiny-cuda-nn's kernels runs them.
            section.otype(&[("MLP", ()), ("FullyFusedMLP", ()), ("CutlassMLP", ()), ("MegakernelMLP", ())])?;
            let default = Self::default();
            let named = section.raw("initialization").map(|(name, place)| place.choice(name, INITIALIZATIONS));
            let mut initialization = named.unwrap_or(Ok(default.initialization))?;
            if let Initialization::Sphere { radius } = &mut initialization {
                *radius = section.or("sphere_radius", *radius)?;
            }
            Ok(Self {
                width: section.or("n_neurons", default.width)?,
                hidden_layers: section.or("n_hidden_layers", default.hidden_layers)?,
                activation: section.or("activation", default.activation)?,
                output_activation: section.or("output_activation", default.output_activation)?,
                bias: section.or("bias", default.bias)?,
                skip: section.get("skip_layer")?,
                initialization,
            })
        })?;
        network.validate(place.path())?;
        Ok(network)
    }

    fn write(&self) -> Value {
        let mut value = json!({
            "otype": "MLP",
            "n_neurons": self.width,
            "n_hidden_layers": self.hidden_layers,
            "activation": self.activation.write(),
            "output_activation": self.output_activation.write(),
            "bias": self.bias,
            "initialization": name(INITIALIZATIONS, &self.initialization),
        });
        if let Some(layer) = self.skip {
            value["skip_layer"] = layer.into();
        }
        if let Initialization::Sphere { radius } = self.initialization {
            value["sphere_radius"] = radius.write();
        }
        value
    }
}

impl Setting for Loss {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        let loss = place.object(value, |section| match section.otype(LOSSES)? {
            Self::Huber(delta) => section.or("delta", delta).map(Self::Huber),
            loss => Ok(loss),
        })?;
        loss.validate(place.path(), None)?;
        Ok(loss)
    }

    fn write(&self) -> Value {
        let mut value = json!({ "otype": name(LOSSES, self) });
        if let Self::Huber(delta) = self {
            value["delta"] = delta.write();
        }
        value
    }
}
