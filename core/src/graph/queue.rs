//! Where an operator's work goes: to the device at once, or into a graph.

use std::sync::{Arc, Mutex, Weak};

use super::reverse::Node;
use super::{Array, Element, KernelBuilder, Pass};
use crate::model::Version;
use crate::op::{Count, Op};
use crate::optimize::Run;
use crate::{Device, Result, View, invalid, lock};

/// What a graph holds so far.
#[derive(Default)]
pub(super) struct Recorded {
    /// An op leaves a gap when it is fused with its backward kernel.
    pub ops: Vec<Option<Op>>,
    /// How to differentiate them, in their order.
    pub nodes: Vec<Node>,
    /// A view of each array that they use, which is therefore written in place.
    pub arrays: Vec<Array>,
    /// The models that they infer with.
    pub models: Vec<Arc<Version>>,
    /// Pairs of inputs that must have equally many rows. `None` stands for an array whose number is fixed.
    pub ties: Vec<[Option<u64>; 2]>,
    /// The parameters that are read as they are being trained, and what trains them.
    pub trained: Option<View>,
    pub run: Option<Run>,
    pub has_backward: bool,
    /// Whether the ops set the weight of the loss.
    pub averages: bool,
    /// Where the optimizer's ops begin.
    pub applies_at: Option<usize>,
}

/// Records for as long as its graph is open. Without one, it queues on the device.
#[derive(Clone)]
pub(crate) struct Queue {
    pub device: Device,
    graph: Weak<Mutex<Recorded>>,
}

impl Queue {
    pub fn eager(device: &Device) -> Self {
        Self { device: device.clone(), graph: Weak::new() }
    }

    pub(super) fn recording(device: &Device, graph: &Arc<Mutex<Recorded>>) -> Self {
        Self { device: device.clone(), graph: Arc::downgrade(graph) }
    }

    pub fn is_recording(&self) -> bool {
        self.graph.strong_count() > 0
    }

    /// Lets `change` at the graph, if one is open.
    pub(super) fn record<T>(&self, change: impl FnOnce(&mut Recorded) -> T) -> Option<T> {
        self.graph.upgrade().map(|graph| change(&mut lock(&graph)))
    }

    pub fn kernel(&self) -> KernelBuilder<'_> {
        KernelBuilder::new(self)
    }

    pub fn push(&self, op: Op) -> Result<()> {
        if !self.is_recording() {
            return self.device.run(&[op]);
        }
        self.record(|graph| graph.ops.push(Some(op)));
        Ok(())
    }

    /// Fails unless work here can use `array`.
    pub fn admit(&self, array: &Array) -> Result<()> {
        if array.queue().is_recording() && !Weak::ptr_eq(&array.queue().graph, &self.graph) {
            return invalid(
                "an array of an open graph was used outside it; it has no values until its program runs. \
                 Graph::import brings other arrays into the graph",
            );
        }
        self.record(|graph| graph.arrays.push(array.as_view()));
        Ok(())
    }

    /// A buffer of `rows` rows of zeros.
    pub fn rows(&self, label: &str, rows: u32, stride: u32) -> Result<View> {
        self.device.zeros(label, u64::from(rows) * u64::from(stride))
    }

    /// Zeros with the rows of `count`, for an op to fill.
    pub fn array(&self, count: &Count, columns: usize) -> Result<Array> {
        let array = Array::zeros(&self.device, count.capacity as usize, columns)?.with_count(self, count);
        self.admit(&array).map(|()| array)
    }

    /// For an eager op that writes every row, an array that is not cleared first. Else as [`array`](Self::array).
    pub fn overwritten(&self, count: &Count, columns: usize) -> Result<Array> {
        if self.is_recording() {
            return self.array(count, columns);
        }
        let view = self.device.uncleared("an array", u64::from(count.capacity) * columns as u64)?;
        Array::from_view(&self.device, &view, 0, Element::F32, [count.capacity as usize, columns])
    }

    /// The rows that are live both in `count` and in all `arrays`, which have as many rows as it has room for.
    pub fn common(&self, mut count: Count, arrays: &[&Array]) -> Result<Count> {
        for array in arrays {
            array.expect("inputs", count.capacity as usize, array.columns())?;
            let other = array.count(self)?;
            self.record(|graph| graph.ties.extend((other.input != count.input).then_some([count.input, other.input])));
            count.live = match (count.live, other.live) {
                (Some(a), Some(b)) if a != b => {
                    let kernel = self.kernel();
                    let [a, b] = [a, b].map(|word| kernel.first("count", &word).int(0));
                    Some(kernel.write_ints("fewer_rows", Count::fixed(1), &[a.min(b)])?)
                }
                (a, b) => a.or(b),
            };
        }
        Ok(count)
    }

    /// Says how the gradients of an operator's `outputs` reach its `inputs`. That replaces the adjoints of whatever
    /// computed the outputs.
    pub fn adjoint(
        &self,
        inputs: &[&Array],
        outputs: &[&Array],
        adjoint: impl FnOnce(&mut Pass) -> Result<()> + Send + 'static,
    ) {
        let buffers = |arrays: &[&Array]| arrays.iter().filter_map(|array| array.gradient_key()).collect();
        self.record(|graph| {
            let (inputs, outputs, end) = (buffers(inputs), buffers(outputs), graph.ops.len());
            graph.nodes.push(Node::operator(inputs, outputs, end, Box::new(adjoint)));
        });
    }
}
