//! Fits a function of two variables with a tiny-cuda-nn config, saves the field, and loads it again.

use hashfield::{Array, Backend, Field, FieldConfig, Trainer};

const CONFIG: &str = r#"{
    "encoding": { "otype": "HashGrid", "n_levels": 8, "log2_hashmap_size": 14, "per_level_scale": 1.4 },
    "network": { "otype": "FullyFusedMLP", "n_neurons": 32, "n_hidden_layers": 2 },
    "loss": { "otype": "L2" },
    "optimizer": { "otype": "Adam", "learning_rate": 1e-2, "epsilon": 1e-15 },
}"#;

fn ripples([x, y]: [f32; 2]) -> [f32; 1] {
    [(30.0 * (x - 0.5).hypot(y - 0.5)).cos()]
}

fn main() -> hashfield::Result<()> {
    let device = Backend::Auto.open()?;
    let config = FieldConfig::parse(CONFIG)?.inputs(2).outputs(1);
    let mut trainer = Trainer::from_config(&device, &config)?;

    let points: Vec<_> = (0..128 * 128).map(|i| [i % 128, i / 128].map(|cell| (cell as f32 + 0.5) / 128.0)).collect();
    let values: Vec<_> = points.iter().copied().map(ripples).collect();
    let (inputs, targets) = (Array::from_rows(&device, &points)?, Array::from_rows(&device, &values)?);
    for _ in 0..200 {
        trainer.step(&inputs, &targets)?;
    }
    println!("loss after 200 steps: {:.1e}", trainer.status()?.loss);

    let path = std::env::temp_dir().join("ripples.safetensors");
    trainer.field().save(&path)?;
    let field = Field::load(&device, &path)?;
    for (name, shape) in field.tensors() {
        println!("{name} {shape:?}");
    }
    let point = [0.3, 0.6];
    let predicted = field.infer(&Array::from_rows(&device, &[point])?)?.to_vec()?;
    println!("at {point:?}: {predicted:.2?}, and in truth {:.2?}", ripples(point));
    Ok(())
}
