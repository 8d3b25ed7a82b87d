//! The comparison with instant-ngp's signed distance fields.

use std::ops::ControlFlow::Continue;
use std::path::Path;

use hashfield::sdf::{Budget, SdfTrainer};
use hashfield::{Mesh, Result};

use super::Sheet;
use crate::peers::{ARMADILLO_IOU, CLOUD_IOU, CLOUD_POINTS};
use crate::row::{Row, Unit};

impl Sheet<'_> {
    /// From the mesh, and then from points on it. Both fields are scored against the mesh.
    pub(super) fn armadillo(&mut self, path: &Path) -> Result<()> {
        let mesh = Mesh::open(path)?;
        let cloud = mesh.sample(CLOUD_POINTS);
        for seconds in self.budgets(&[self.target(|t| t.armadillo_seconds).unwrap_or(10.0)]) {
            let row = Row::new(format!("armadillo after {seconds} s"), self.iou(&mesh, &mesh, seconds)?, Unit::Iou);
            self.push(row.peer(ARMADILLO_IOU).target(self.target(|_| ARMADILLO_IOU)));
            let what = format!("armadillo from {CLOUD_POINTS} points after {seconds} s");
            self.push(Row::new(what, self.iou(&cloud, &mesh, seconds)?, Unit::Iou).target(CLOUD_IOU));
        }
        Ok(())
    }

    fn iou(&self, input: &Mesh, reference: &Mesh, seconds: f64) -> Result<f64> {
        let mut trainer = SdfTrainer::options().budget(Budget::Seconds(seconds)).start(&self.device, input)?;
        trainer.run(|_| Continue(()))?;
        Ok(trainer.into_model().evaluate(reference)?.iou)
    }
}
