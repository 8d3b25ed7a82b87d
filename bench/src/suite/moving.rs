//! A ray-traced scene that moves, with one photo for each moment.

use std::ops::ControlFlow::Continue;

use hashfield::Result;
use hashfield::demo::Demo;
use hashfield::nerf::{Budget, NerfConfig, NerfTrainer};

use super::Sheet;
use crate::row::{Row, Unit};

impl Sheet<'_> {
    pub(super) fn moving(&mut self) -> Result<()> {
        let scene = Demo::new().moving().size(400).views(150, 20).scene()?;
        for seconds in self.budgets(&[30.0]) {
            for (what, config) in [("moving", "{}"), ("taken as still", "{ motion: false }")] {
                let options =
                    NerfTrainer::options().config(NerfConfig::parse(config)?).budget(Budget::Seconds(seconds));
                let mut trainer = options.start(&self.device, &scene)?;
                trainer.run(|_| Continue(()))?;
                self.push(Row::new(
                    format!("{what}, {seconds} s"),
                    trainer.model().evaluate(scene.test())?.psnr,
                    Unit::Decibels,
                ));
            }
        }
        Ok(())
    }
}
