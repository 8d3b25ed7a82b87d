//! A user's own task, with a user's own encoding, in the training loop.

use std::ops::ControlFlow;

use hashfield::graph::{Program, Random};
use hashfield::model::{Encode, FieldModel, Layout, Set, Table, Training, Weights};
use hashfield::spec::{Adam, Encoding, Precision};
use hashfield::train::{Budget, Moment, Plan, Spent, Task, TrainLoop};
use hashfield::{Array, Checkpoint, Device, Field, FieldSpec, Graph, Model, Real, Result};
use serde::{Deserialize, Serialize};

use crate::support::{Outcome, Suite, close, ensure, equal};

pub fn add(suite: &mut Suite) {
    suite.on_every_device("tasks/learns_and_resumes", learns_and_resumes);
    suite.on_every_device("tasks/own_encoding", own_encoding);
}

struct Polyline {
    knots: Table,
    segments: usize,
}

#[derive(Serialize, Deserialize)]
struct Config {
    segments: usize,
}

impl Encode for Polyline {
    const OTYPE: &str = "Polyline";
    type Config = Config;

    fn new(Config { segments }: Config, layout: &mut Layout, name: &str, _: usize) -> Result<Self> {
        Ok(Self { knots: layout.table(&format!("{name}.knots"), [segments + 1, 1], 0.0..=0.0)?, segments })
    }

    fn width(&self) -> usize {
        1
    }

    fn trace<'t>(&self, weights: &Weights<'_, 't>, inputs: &[Real<'t>]) -> Vec<Real<'t>> {
        let x = inputs[0] * self.segments as f32;
        let [left, right] = [0, 1].map(|side| self.knots.trace(weights, x.to_int() + side)[0]);
        vec![left + (x - x.floor()) * (right - left)]
    }
}

fn spec() -> Result<FieldSpec> {
    Ok(FieldSpec::new(1, Encoding::custom::<Polyline>(&Config { segments: 4 })?))
}

/// Fits a polyline to |x − ½|.
struct Notch {
    model: Model,
    training: Training,
    step: Program,
}

impl Notch {
    fn layout() -> Result<(Layout, FieldModel)> {
        let mut layout = Layout::new();
        layout.field("line", &spec()?).map(|line| (layout, line))
    }

    fn new(model: Model, training: Training, line: &FieldModel) -> Result<Self> {
        let graph = Graph::training(&training);
        graph.minimize(&graph.map("notch", 256, |thread| {
            let x = Random::new(thread.step(), &[thread.index()]).uniform();
            let error = line.at(&model, &[x])[0] - (x - 0.5).abs();
            vec![error * error]
        })?)?;
        Ok(Self { step: graph.compile()?, model, training })
    }
}

impl Task for Notch {
    type Metrics = ();

    fn training(&self) -> &Training {
        &self.training
    }

    fn step(&self) -> &Program {
        &self.step
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        let mut checkpoint = Checkpoint::new("notch");
        self.training.save(&self.model, &mut checkpoint).map(|()| checkpoint)
    }

    fn before_step(&mut self, moment: Moment) -> Result<()> {
        moment.fraction.map_or(Ok(()), |fraction| self.training.set_learning_rate_factor(1.0 - fraction))
    }
}

fn learns_and_resumes(device: &Device) -> Outcome {
    let start = || {
        let (layout, line) = Notch::layout()?;
        let mut model = Model::new(device, layout, Precision::F32, 0)?;
        let training = Training::new(&mut model, Adam::new(0.02))?;
        TrainLoop::new(Notch::new(model, training, &line)?, Plan::new(Spent::default(), Budget::Steps(200))?)
    };
    let mut whole = start()?;
    let mut steps = Vec::new();
    loop {
        let Some(progress) = whole.poll()? else { continue };
        steps.push(progress.steps);
        if progress.finished {
            break;
        }
    }
    ensure(steps.is_sorted() && steps.last() == Some(&200), || format!("polling reported the steps {steps:?}"))?;
    let knots = whole.task().model.read_flat(Set::Training)?.wait()?;
    close("the knots", &knots, &[0.5, 0.25, 0.0, 0.25, 0.5], 5e-3, 0.0)?;

    let (mut first, folder) = (start()?, tempfile::tempdir()?);
    (0..20).try_for_each(|_| first.step())?;
    first.save(folder.path().join("notch"))?;
    let (checkpoint, (layout, line)) = (Checkpoint::read(folder.path().join("notch"))?, Notch::layout()?);
    let mut model = Model::load(device, layout, Precision::F32, &checkpoint)?;
    let training = Training::load(&mut model, &checkpoint)?;
    let mut second = TrainLoop::new(Notch::new(model, training, &line)?, Plan::resumed(&checkpoint, None)?)?;
    equal("the steps", &[second.run(|_| ControlFlow::Continue(()))?.steps], &[200])?;
    close("the resumed knots", &second.task().model.read_flat(Set::Training)?.wait()?, &knots, 1e-4, 0.0)
}

fn own_encoding(device: &Device) -> Outcome {
    let (mut field, folder) = (Field::new(device, &spec()?)?, tempfile::tempdir()?);
    field.set_tensor("encoding.knots", &[0.0, 4.0, 2.0, 2.0, 1.0])?;
    field.save(folder.path().join("field"))?;
    let field = Field::load(device, folder.path().join("field"))?;
    let (values, slopes) = field.infer_with_gradient(&Array::new(device, 1, &[0.125, 0.375, 0.875])?, 0)?;
    close("the values", &values.to_vec()?, &[2.0, 3.0, 1.5], 1e-6, 0.0)?;
    close("the slopes", &slopes.to_vec()?, &[16.0, -8.0, -4.0], 1e-5, 0.0)
}
