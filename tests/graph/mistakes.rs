//! Each misuse of a graph is an error that names it.

use hashfield::graph::Element;
use hashfield::{Array, Device, Graph};

use crate::support::{Outcome, Suite, Target, equal, refused};

pub fn add(suite: &mut Suite) {
    suite.on_targets(&[Target::Cpu], "mistakes/recording", |target| recording(target.device()?));
    suite.on_targets(&[Target::Cpu], "mistakes/running", |target| running(target.device()?));
}

fn recording(device: &Device) -> Outcome {
    let (graph, other) = (Graph::new(device), Graph::new(device));
    let (input, foreign) = (graph.input(4, 2)?, other.input(4, 2)?);
    refused(input.to_vec(), "has no values until its program runs")?;
    refused(Array::concat(&[&input, &foreign]), "used outside it")?;
    refused(Array::concat(&[&input, &Array::zeros(device, 5, 1)?]), "must be 4 × 1")?;
    refused(graph.map("a(); b", 4, |thread| vec![thread.real(0.0)]), "an identifier")?;
    refused(graph.map("wide", &input, |thread| vec![thread.row(&input).real(2)]), "column")?;
    refused(graph.map("stepping", 4, |thread| vec![thread.step().to_real()]), "Graph::training")?;
    refused(graph.minimize(&input), "trains nothing")?;

    let square = Array::map("square", &[&input], |row| vec![row[0] * row[0]])?;
    graph.for_each("overwrite", &input, |thread| thread.row(&input).set_real(0, 1.0))?;
    refused(graph.backward(&[&square], &[&input]), "overwritten")?;
    other.backward(&[&foreign], &[&foreign])?;
    refused(other.backward(&[&foreign], &[&foreign]), "one backward pass")
}

fn running(device: &Device) -> Outcome {
    let graph = Graph::new(device);
    let (a, b) = (graph.input(4, 1)?, graph.input(4, 1)?);
    let sum = Array::map("sum", &[&a, &b], |row| vec![row[0] + row[1] + 1.0])?;
    let (program, zeros) = (graph.compile()?, |rows, columns| Array::zeros(device, rows, columns));
    refused(program.run_with(&[(&a, &zeros(4, 2)?)]), "columns")?;
    refused(program.run_with(&[(&a, &Array::zeros_of(device, Element::U32, 4, 1)?)]), "element")?;
    refused(program.run_with(&[(&a, &zeros(3, 1)?)]), "different numbers of rows")?;
    refused(program.run_with(&[(&a, &zeros(5, 1)?), (&b, &zeros(5, 1)?)]), "room for 4 rows")?;
    refused(program.run_with(&[(&a, &Array::zeros(&Target::Cpu.open()?, 4, 1)?)]), "device")?;
    refused(program.run_with(&[(&zeros(4, 1)?, &zeros(4, 1)?)]), "does not use")?;
    refused(program.run_around(|| Ok(())), "applies no gradients")?;
    equal("the result after all those", &sum.to_vec()?, &[0.0; 4])
}
