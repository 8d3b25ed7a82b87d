//! From a recording to a kernel: drop what no effect needs, and decide which vectors become tiles.
//!
//! A vector becomes a tile if it is packed, or if a product or a column reads it. Element-wise maths between tiles is
//! gathered into one formula per tile, and a product that only one formula reads runs as that formula's first step.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use super::tape::{Effect, Node, Recording};
use super::{Expr, Features, Formula, Index, Kernel, Let, Lookup, MAX_WIDTH, Step, Tile, Type, Value};
use crate::grid::Derivative;
use crate::{Error, Result};

mod slots;

pub(super) fn lower(recording: &Recording, label: &'static str) -> Result<Kernel> {
    if let Some(mistake) = &recording.mistake {
        return Err(refusal(label, mistake));
    }
    let mut lowering = Lowering::new(recording);
    lowering.emit();
    let results = recording.results.iter().map(|&value| lowering.resolve(value)).collect();
    let Lowering { steps, widths: tiles, .. } = lowering;
    let trains = steps.iter().any(|step| matches!(step, Step::Outer { .. } | Step::Scatter(_)));
    let kernel = Kernel {
        label,
        slots: Vec::new(),
        steps,
        results,
        values: recording.entries.len() as u32,
        tiles,
        gradients: recording.gradients.filter(|_| trains),
        half: recording.half == Some(true),
        coherent: recording.coherent,
        exact: false,
        settled: None,
        adam: None,
        uniforms: 0,
        has_arguments: false,
        fingerprint: 0,
    };
    seal(kernel, &recording.slots)
}

/// Completes and checks a kernel whose slots still index `declared`: names and strides.
pub(super) fn seal(mut kernel: Kernel, declared: &[(String, u32)]) -> Result<Kernel> {
    let label = kernel.label;
    slots::assign(&mut kernel, declared).and_then(|()| check(&kernel)).map_err(|cause| refusal(label, &cause))?;
    kernel.has_arguments =
        kernel.steps.iter().any(|step| matches!(step, Step::Let(Let { expr: Expr::Argument(_), .. })));
    let uniforms = kernel.steps.iter().map(|step| match step {
        Step::Let(Let { expr: Expr::Uniform(index), .. }) => index.saturating_add(1),
        _ => 0,
    });
    kernel.uniforms = uniforms.max().unwrap_or(0);
    let mut hasher = DefaultHasher::new();
    (label, &kernel.slots, &kernel.steps, &kernel.results, &kernel.tiles, kernel.half).hash(&mut hasher);
    kernel.fingerprint = hasher.finish();
    Ok(kernel)
}

fn refusal(label: &str, cause: &str) -> Error {
    Error::invalid(format!("kernel {label}: {cause}"))
}

fn check(kernel: &Kernel) -> Result<(), String> {
    if let Some(width) = kernel.tiles.iter().find(|width| !(1..=MAX_WIDTH).contains(width)) {
        return Err(format!("a vector has 1 to {MAX_WIDTH} elements, not {width}"));
    }
    let guarded = kernel.steps.iter().any(|step| matches!(step, Step::Guard(_)));
    if guarded && (kernel.has_primitives() || !kernel.results.is_empty()) {
        return Err("a guard cannot stand in a kernel with grids, vectors or results".into());
    }
    let mut defined = vec![false; kernel.values as usize];
    let mut stored = BTreeSet::new();
    for step in &kernel.steps {
        if step.values_read().iter().any(|value| !defined[value.0 as usize]) {
            return Err("an element of a vector was used outside its formula".into());
        }
        step.values_defined().iter().for_each(|value| defined[value.0 as usize] = true);
        match *step {
            Step::Store(slot, _, column, _) => _ = stored.insert((slot, column)),
            Step::Let(Let { expr: Expr::Load(slot, _, column), .. }) if stored.contains(&(slot, column)) => {
                let name = &kernel.slots[slot.0 as usize].name;
                return Err(format!("column {column} of {name} is read after it is written"));
            }
            _ => {}
        }
    }
    Ok(())
}

struct Lowering<'r> {
    recording: &'r Recording,
    live: Vec<bool>,
    /// The vectors that a product or a column reads.
    operands: BTreeSet<Value>,
    /// The live features of each place, and the live columns of each vector.
    parts: HashMap<Value, Vec<(Derivative, u32, Value)>>,
    tiles: HashMap<Value, Tile>,
    widths: Vec<u32>,
    steps: Vec<Step>,
}

impl<'r> Lowering<'r> {
    fn new(recording: &'r Recording) -> Self {
        let mut this = Self {
            recording,
            live: vec![false; recording.entries.len()],
            operands: BTreeSet::new(),
            parts: HashMap::new(),
            tiles: HashMap::new(),
            widths: Vec::new(),
            steps: Vec::new(),
        };
        let mut needed = recording.results.clone();
        for (_, effect) in &recording.effects {
            match *effect {
                Effect::Store(_, Index::At(row), _, value) => needed.extend([row, value]),
                Effect::Guard(value) | Effect::Store(.., value) | Effect::Reduce(.., value) => needed.push(value),
                Effect::Scatter { place, ref terms } => {
                    needed.extend(terms.iter().map(|&(.., value)| value).chain([place]));
                }
                Effect::Outer { left, right, .. } => {
                    needed.extend([left, right]);
                    this.operands.extend([left, right].map(|value| this.resolve(value)));
                }
            }
        }
        while let Some(value) = needed.pop() {
            if !std::mem::replace(&mut this.live[value.0 as usize], true) {
                needed.extend(this.mark(value));
            }
        }
        this
    }

    /// Notes how a live value uses its operands, and returns them.
    fn mark(&mut self, value: Value) -> Vec<Value> {
        match *self.node(value) {
            Node::Expr(ref expr) => expr.operands(),
            Node::Parameter(_) => Vec::new(),
            Node::Custom { value, .. } => vec![value],
            Node::Place(_, ref scalars) | Node::Pack(ref scalars) => scalars.clone(),
            Node::Feature { place, derivative, column } => {
                self.parts.entry(place).or_default().push((derivative, column, value));
                vec![place]
            }
            Node::Column(vector, column) => {
                self.operands.insert(self.resolve(vector));
                self.parts.entry(self.resolve(vector)).or_default().push((Derivative::default(), column, value));
                vec![vector]
            }
            Node::Dense { input, .. } => {
                self.operands.insert(self.resolve(input));
                vec![input]
            }
        }
    }

    fn node(&self, value: Value) -> &'r Node {
        &self.recording.entry(value).node
    }

    /// Looks through custom derivatives, which mean nothing once differentiation is over. Columns of one vector reached
    /// by two such paths stay distinct values.
    fn resolve(&self, value: Value) -> Value {
        match *self.node(value) {
            Node::Custom { value, .. } => self.resolve(value),
            _ => value,
        }
    }

    fn resolve_expr(&self, expr: &Expr) -> Expr {
        match *expr {
            Expr::Unary(op, a) => Expr::Unary(op, self.resolve(a)),
            Expr::Binary(op, a, b) => Expr::Binary(op, self.resolve(a), self.resolve(b)),
            Expr::Select(flag, a, b) => Expr::Select(flag, self.resolve(a), self.resolve(b)),
            ref leaf => leaf.clone(),
        }
    }

    fn resolve_all(&self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.resolve(value)).collect()
    }

    /// The element-wise maths that computes `vector`, and the products, packs and tiles that it starts from.
    fn cone(&self, vector: Value) -> (BTreeSet<Value>, BTreeSet<Value>) {
        let (mut inside, mut sources) = (BTreeSet::new(), BTreeSet::new());
        let mut open = vec![vector];
        while let Some(value) = open.pop() {
            match self.node(value) {
                Node::Expr(expr) if value == vector || !self.operands.contains(&value) => {
                    if inside.insert(value) {
                        open.extend(self.resolve_all(&expr.operands()));
                    }
                }
                _ => _ = sources.insert(value),
            }
        }
        (inside, sources)
    }

    /// For each formula that gets to start with a product, that product.
    fn fused_products(&self) -> HashMap<Value, Value> {
        let mut readers = BTreeMap::<Value, Vec<Value>>::new();
        for &vector in self.operands.iter().filter(|&&vector| matches!(self.node(vector), Node::Expr(_))) {
            self.cone(vector).1.into_iter().for_each(|source| readers.entry(source).or_default().push(vector));
        }
        let fusable = |(product, readers): (Value, Vec<Value>)| {
            let private = readers.len() == 1 && !self.operands.contains(&product);
            (private && matches!(self.node(product), Node::Dense { .. })).then_some((readers[0], product))
        };
        readers.into_iter().filter_map(fusable).collect()
    }

    fn emit(&mut self) {
        let fused = self.fused_products();
        let deferred: BTreeSet<_> = fused.values().copied().collect();
        let mut effects = self.recording.effects.iter().peekable();
        for index in 0..=self.recording.entries.len() {
            while let Some((_, effect)) = effects.next_if(|&&(position, _)| position == index) {
                self.effect(effect);
            }
            let value = Value(index as u32);
            if self.live.get(index) == Some(&true) && !deferred.contains(&value) {
                self.value(value, fused.get(&value).copied());
            }
        }
    }

    fn value(&mut self, value: Value, product: Option<Value>) {
        let entry = self.recording.entry(value);
        let step = match entry.node {
            Node::Expr(ref expr) if entry.width == 0 => {
                Step::Let(Let { value, ty: entry.ty, expr: self.resolve_expr(expr) })
            }
            Node::Parameter(cell) => {
                Step::Let(Let { value, ty: Type::Real, expr: Expr::Load(cell.slot, Index::First, cell.column) })
            }
            Node::Place(..) if self.parts.contains_key(&value) => Step::Gather(self.lookup(value, &self.parts[&value])),
            Node::Pack(ref columns) => Step::Pack(self.new_tile(value), self.resolve_all(columns)),
            Node::Dense { .. } => {
                let output = self.new_tile(value);
                self.product(value, output, None)
            }
            Node::Expr(_) if self.operands.contains(&value) => {
                let output = self.new_tile(value);
                let formula = self.formula(value, product);
                match product {
                    Some(product) => self.product(product, output, Some(formula)),
                    None => Step::Map(output, formula),
                }
            }
            _ => return,
        };
        let tile = step.tile_defined();
        self.steps.push(step);
        if let (Some(tile), Some(parts)) = (tile, self.parts.get(&value)) {
            // A column that two values stand for needs a second step.
            let mut layers: Vec<Vec<Option<Value>>> = Vec::new();
            for &(_, column, part) in parts {
                let free = layers.iter().position(|layer| layer[column as usize].is_none()).unwrap_or_else(|| {
                    layers.push(vec![None; entry.width as usize]);
                    layers.len() - 1
                });
                layers[free][column as usize] = Some(part);
            }
            self.steps.extend(layers.into_iter().map(|columns| Step::Unpack(tile, columns)));
        }
    }

    fn effect(&mut self, effect: &Effect) {
        self.steps.push(match *effect {
            Effect::Guard(flag) => Step::Guard(flag),
            Effect::Store(slot, index, column, value) => Step::Store(slot, index, column, self.resolve(value)),
            Effect::Reduce(cell, how, value) => Step::Reduce(cell, how, self.resolve(value)),
            Effect::Scatter { place, ref terms } => Step::Scatter(self.lookup(place, terms)),
            Effect::Outer { matrix, left, right } => {
                Step::Outer { matrix, left: self.tile(left), right: self.tile(right) }
            }
        });
    }

    fn new_tile(&mut self, vector: Value) -> Tile {
        let tile = Tile(self.widths.len() as u32);
        self.widths.push(self.recording.entry(vector).width);
        self.tiles.insert(vector, tile);
        tile
    }

    fn tile(&self, vector: Value) -> Tile {
        self.tiles[&self.resolve(vector)]
    }

    fn product(&self, product: Value, output: Tile, then: Option<Formula>) -> Step {
        let Node::Dense { matrix, transposed, input } = *self.node(product) else { unreachable!("not a product") };
        Step::Dense { output, matrix, transposed, input: self.tile(input), then }
    }

    fn formula(&self, vector: Value, product: Option<Value>) -> Formula {
        let (inside, sources) = self.cone(vector);
        let sources: Vec<_> = product.into_iter().chain(sources.into_iter().filter(|&s| Some(s) != product)).collect();
        let arguments =
            sources.iter().zip(0..).map(|(&value, index)| Let { value, ty: Type::Real, expr: Expr::Argument(index) });
        let maths = inside.into_iter().map(|value| {
            let Node::Expr(expr) = self.node(value) else { unreachable!("a cone holds only maths") };
            Let { value, ty: self.recording.entry(value).ty, expr: self.resolve_expr(expr) }
        });
        let tile = |&source: &Value| self.tile(if Some(source) == product { vector } else { source });
        Formula { inputs: sources.iter().map(tile).collect(), lets: arguments.chain(maths).collect() }
    }

    fn lookup(&self, place: Value, terms: &[(Derivative, u32, Value)]) -> Lookup {
        let Node::Place(table, position) = self.node(place) else { unreachable!("not a place") };
        let mut by_derivative = BTreeMap::new();
        for &(derivative, column, value) in terms {
            let columns =
                by_derivative.entry(derivative).or_insert_with(|| vec![None; table.layout.columns() as usize]);
            columns[column as usize] = Some(self.resolve(value));
        }
        let features =
            by_derivative.into_iter().map(|(derivative, columns)| Features { derivative, columns }).collect();
        Lookup { table: table.clone(), position: self.resolve_all(position), features }
    }
}
