//! Trains a radiance field on posed photos, scores it on the held-out ones, and renders a turntable.
//!
//! `cargo run --release --example nerf -- [SCENE [SECONDS]]`. Without a scene, it ray-traces one.

use std::ops::ControlFlow;

use hashfield::nerf::{Budget, NerfTrainer};
use hashfield::{Backend, Scene, demo::Demo};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let scene = arguments.next().map_or_else(|| Demo::new().scene(), Scene::open)?;
    let seconds = arguments.next().map_or(Ok(15.0), |text| text.parse())?;

    let device = Backend::Auto.open()?;
    let mut trainer = NerfTrainer::options().budget(Budget::Seconds(seconds)).start(&device, &scene)?;
    trainer.run(|progress| {
        eprint!("\r{:3.0}%  step {}  {:.1} dB ", 100.0 * progress.fraction, progress.steps, progress.psnr);
        ControlFlow::Continue(())
    })?;

    let nerf = trainer.into_model();
    println!("\nheld-out views: {:.2} dB", nerf.evaluate(scene.test())?.psnr);
    nerf.save("nerf.safetensors")?;
    for (index, camera) in nerf.orbit(8).iter().enumerate() {
        nerf.render(camera)?.color.on_background([1.0; 3]).save(format!("nerf-{index}.png"))?;
    }
    Ok(())
}
