//! A field as a device function for an application's own kernels.

use hashfield_core::field::{Function, PackedFunction};
use hashfield_core::kernel::print::Dialect::Cuda;
use hashfield_core::kernel::{Expr, Formula, Index, Kernel, Let, Lookup, Matrix, Step, Tile, Type};
use hashfield_core::{Error, Result};

use crate::rows::{define_columns, list};
use crate::{grid, kernels};

/// The names that C++ keeps for itself.
const RESERVED: &str = "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t class \
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype \
    default delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int \
    long main mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template \
    this thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t \
    while xor xor_eq";

/// The CUDA C++ of `function`. All else that it declares is in a namespace, and it leaves no macro defined.
///
/// # Errors
/// If C++ reserves its name.
pub fn function(Function { name, inputs, kernel, .. }: &Function) -> Result<String> {
    print(name, *inputs, kernel, None)
}

/// As [`function`], for one that reads packed parameters.
pub fn packed_function(function: &PackedFunction) -> Result<String> {
    print(&function.name, function.inputs, &function.kernel, Some(function))
}

fn print(name: &str, inputs: u32, kernel: &Kernel, packed: Option<&PackedFunction>) -> Result<String> {
    if RESERVED.split(' ').any(|reserved| reserved == name) {
        return Err(Error::invalid(format!("a CUDA function cannot be called {name}, which C++ reserves")));
    }
    let mut printer = Printer { widths: &kernel.tiles, packed, declarations: String::new(), body: String::new() };
    kernel.steps.iter().enumerate().for_each(|(index, step)| printer.step(index, step));
    for (column, value) in kernel.results.iter().enumerate() {
        emit!(printer.body, "outputs[{column}] = {value};");
    }

    let library = [kernels::PRELUDE, kernels::FUNCTION, kernels::GRID, packed.map_or("", |_| kernels::PACKED)].concat();
    let macros = library.lines().filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
    let outputs = kernel.results.len();
    let word = packed.map_or("float", |_| "unsigned");
    let signature = format!("(const {word} *parameters, const float (&inputs)[{inputs}], float (&outputs)[{outputs}])");
    let mut code = String::from("#pragma nv_diagnostic push\n#pragma nv_diag_suppress 177\n");
    emit!(code, "namespace {name}_parts {{\n{library}{}", printer.declarations);
    emit!(code, "DEVICE void evaluate{signature} {{\n{}}}\n}}", printer.body);
    macros.for_each(|defined| emit!(code, "#undef {defined}"));
    emit!(code, "static __device__ __forceinline__ void {name}{signature} {{");
    emit!(code, "    {name}_parts::evaluate(parameters, inputs, outputs);\n}}\n#pragma nv_diagnostic pop");
    Ok(code.replace(crate::template::MARK, ""))
}

struct Printer<'k> {
    widths: &'k [u32],
    packed: Option<&'k PackedFunction>,
    declarations: String,
    body: String,
}

impl Printer<'_> {
    fn step(&mut self, index: usize, step: &Step) {
        match step {
            Step::Let(binding) => emit!(self.body, "{}", Cuda.statement(binding, |binding| leaf(binding, self.packed))),
            Step::Gather(lookup) => self.gather(index, lookup),
            Step::Pack(Tile(tile), columns) => emit!(self.body, "const float t{tile}[] = {};", list(columns)),
            Step::Unpack(Tile(tile), columns) => define_columns(&mut self.body, columns, |at| format!("t{tile}[{at}]")),
            Step::Dense { output, matrix: Matrix { offset, bias, .. }, transposed: false, input, then } => {
                self.declare(*output);
                let [weights, bias] = [Some(*offset), *bias].map(|offset| reals(offset, self.packed));
                emit!(self.body, "dense({weights}, {bias}, t{}, t{});", input.0, output.0);
                then.iter().for_each(|formula| self.map(index, *output, formula));
            }
            Step::Map(tile, formula) => {
                self.declare(*tile);
                self.map(index, *tile, formula);
            }
            _ => unreachable!("a field's function neither differentiates nor writes"),
        }
    }

    fn gather(&mut self, index: usize, lookup: &Lookup) {
        let (layout, offset) = (&lookup.table.layout, lookup.table.offset);
        self.declarations += &grid::declaration(index, lookup);
        emit!(self.body, "const Alone<Grid{index}> place{index} = {{{}}};", list(&lookup.position));
        for (level, columns) in lookup.features[0].columns.chunks(layout.features as usize).enumerate() {
            let (name, literal) = (format!("level{index}_{level}"), grid::level_literal(&layout.levels[level]));
            let features = match self.packed.map(|packed| packed.levels(offset)[level]) {
                Some((word, run)) => {
                    let [low, step] = [run.low, run.step].map(|value| Cuda.literal(Type::Real, value.to_bits()));
                    let run = format!("Run{{parameters + {word}, {}u, {low}, {step}}}", run.bits);
                    format!("gather(place{index}, {run}, Level{literal})")
                }
                None => format!(
                    "place{index}.gather(reinterpret_cast<const u32 *>(parameters) + {offset}, Level{literal}, {{0u}})"
                ),
            };
            emit!(self.body, "const auto {name} = {features};");
            define_columns(&mut self.body, columns, |at| format!("{name}.at[0][{at}]"));
        }
    }

    fn declare(&mut self, Tile(tile): Tile) {
        emit!(self.body, "float t{tile}[{}];", self.widths[tile as usize]);
    }

    fn map(&mut self, index: usize, Tile(tile): Tile, formula: &Formula) {
        let parameters: Vec<_> = (0..formula.inputs.len()).map(|argument| format!("float a{argument}")).collect();
        let (parameters, body) = (parameters.join(", "), Cuda.formula_body(formula));
        emit!(self.declarations, "DEVICE float formula{index}({parameters}) {{ {body} }}");
        let arguments: Vec<_> = formula.inputs.iter().map(|Tile(input)| format!("t{input}[i]")).collect();
        let (arguments, width) = (arguments.join(", "), self.widths[tile as usize]);
        emit!(self.body, "for (int i = 0; i < {width}; i++) t{tile}[i] = formula{index}({arguments});");
    }
}

/// What points to the parameters from `offset` on, which are in no table, or else a null pointer of its type.
fn reals(offset: Option<u32>, packed: Option<&PackedFunction>) -> String {
    match (offset, packed) {
        (Some(offset), Some(packed)) => {
            format!("(reinterpret_cast<const Half *>(parameters) + {})", packed.half(offset))
        }
        (Some(offset), None) => format!("(parameters + {offset})"),
        (None, _) => format!("static_cast<const {} *>(nullptr)", packed.map_or("float", |_| "Half")),
    }
}

fn leaf(binding: &Let, packed: Option<&PackedFunction>) -> String {
    match binding.expr {
        Expr::Argument(index) => format!("inputs[{index}]"),
        // What looks rows up keeps their numbers within its table.
        Expr::Load(_, Index::At(row), column) => match binding.ty {
            Type::Real => format!("parameters[{row} + {column}]"),
            _ => format!("reinterpret_cast<const u32 *>(parameters)[{row} + {column}]"),
        },
        Expr::Load(_, _, column) => format!("float(*{})", reals(Some(column), packed)),
        _ => unreachable!("a field's function has no rows"),
    }
}
