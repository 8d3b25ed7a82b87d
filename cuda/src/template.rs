//! A module's source without the numbers that vary from one model to the next.
//!
//! A scene decides a grid's levels, and with them the place of every parameter. Sources that differ only in such
//! numbers have one template, so one piece of PTX serves them all. Each number is a blank in it: a `mov` that is given
//! its operand just before the driver assembles it. The driver then folds constants and drops branches, as NVRTC would
//! have.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;

use crate::Source;

/// The line after which a source is generated.
pub(crate) const GENERATED: &str = "// Generated from here on.\n";

/// What precedes a literal that is a blank, in a source, and a blank's index, in PTX.
pub(crate) const MARK: &str = "/*=*/";

const BLANK: &str = r#"template <int INDEX> DEVICE u32 blank() {
    u32 word;
    asm("mov.b32 %0, /*=*/%1;" : "=r"(word) : "n"(INDEX));
    return word;
}
"#;

/// Marks a literal as one that varies between models. The tape's constants need no mark.
pub(crate) fn blank(literal: impl Display) -> String {
    format!("{MARK}{literal}")
}

/// A source as a text with blanks, and what belongs in them.
pub struct Template {
    /// CUDA C++. Its PTX can be loaded once it has been [filled](Self::fill).
    pub text: String,
    blanks: Vec<u32>,
    /// The name and the words of each array in constant memory.
    tables: Vec<(String, Vec<u32>)>,
}

impl Template {
    /// Takes the numbers out of `source`.
    pub fn of(source: &Source) -> Self {
        let (library, generated) = source.text.split_once(GENERATED).unwrap_or((&source.text, ""));
        let mut template = Self { text: [library, BLANK].concat(), blanks: Vec::new(), tables: Vec::new() };
        // Each use of a constant is a blank of its own, and values are numbered anew. So the text is the same whether
        // or not two constants happen to be equal.
        let (mut constants, mut numbers) = (HashMap::new(), HashMap::new());
        for line in generated.split_inclusive('\n') {
            if let Some((value, literal)) = constant(line) {
                constants.insert(value, literal);
            } else if let Some((declaration, levels)) = line.split_once("[] = ").filter(|_| line.starts_with(TABLE)) {
                template.table(declaration, levels);
            } else {
                template.line(line, &constants, &mut numbers);
            }
        }
        template
    }

    /// The PTX of the source, from that of its template. `None` if it is another template's.
    pub fn fill(&self, ptx: &str) -> Option<String> {
        let mut pieces = ptx.split(MARK);
        let mut filled = pieces.next()?.to_owned();
        for piece in pieces {
            let (index, rest) = piece.split_once(';')?;
            filled += &format!("{:#x};{rest}", self.blanks.get(index.parse::<usize>().ok()?)?);
        }
        for (name, words) in &self.tables {
            let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).map(|byte| byte.to_string()).collect();
            let declaration = format!(" {name}[{}]", bytes.len());
            filled =
                filled.replacen(&format!("{declaration};"), &format!("{declaration} = {{{}}};", bytes.join(", ")), 1);
            if filled.contains(name) && !filled.contains(&format!("{declaration} =")) {
                return None;
            }
        }
        Some(filled)
    }

    /// Declares an array of levels without its contents. Each field is a word, `bool` and its padding included.
    fn table(&mut self, declaration: &str, levels: &str) {
        let words: Vec<_> = tokens(levels).filter_map(Literal::parse).map(|literal| literal.bits).collect();
        emit!(self.text, "{declaration}[{} / sizeof(Level)];", 4 * words.len());
        self.tables.push((declaration[TABLE.len()..].to_owned(), words));
    }

    fn line<'a>(&mut self, line: &'a str, constants: &HashMap<&str, Literal>, numbers: &mut HashMap<&'a str, usize>) {
        // A formula is one line, and defines all that it uses.
        let own: HashSet<_> = line.split(" = ").filter_map(|before| before.rsplit(' ').next()).collect();
        for (part, is_marked) in line.split(MARK).zip([false].into_iter().chain(std::iter::repeat(true))) {
            for (position, token) in tokens(part).enumerate() {
                let literal = match is_marked && position == 0 {
                    true => Literal::parse(token),
                    false => constants.get(token).copied().filter(|_| !own.contains(token)),
                };
                if let Some(Literal { bits, conversion }) = literal {
                    self.text += &format!("{conversion}(blank<{}>())", self.blanks.len());
                    self.blanks.push(bits);
                } else if is_value(token) {
                    let count = numbers.len();
                    self.text += &format!("v{}", numbers.entry(token).or_insert(count));
                } else {
                    self.text += token;
                }
            }
        }
    }
}

const TABLE: &str = "__constant__ Level ";

#[derive(Clone, Copy)]
struct Literal {
    bits: u32,
    /// What gives a word the literal's type.
    conversion: &'static str,
}

impl Literal {
    fn parse(token: &str) -> Option<Self> {
        let (bits, conversion) = match (token.parse::<bool>(), token.strip_suffix('f')) {
            (Ok(flag), _) => (flag.into(), "bool"),
            (_, Some(real)) => (real.parse::<f32>().ok()?.to_bits(), "from_bits"),
            _ => (token.trim_end_matches('u').parse().ok()?, ""),
        };
        Some(Self { bits, conversion })
    }
}

/// The value that a line defines, if it is a constant number.
fn constant(line: &str) -> Option<(&str, Literal)> {
    let definition = line.strip_prefix("const float ").or(line.strip_prefix("const u32 "))?;
    let (value, literal) = definition.strip_suffix(";\n")?.split_once(" = ")?;
    Literal::parse(literal).filter(|_| is_value(value)).map(|literal| (value, literal))
}

fn is_value(token: &str) -> bool {
    token.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Cuts code into names, numbers and single characters.
fn tokens(mut code: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let first = code.chars().next()?;
        let continues =
            |c: char| c.is_ascii_alphanumeric() || c == '_' || (first.is_ascii_digit() && matches!(c, '.' | '-'));
        let (token, rest) = code.split_at(code.find(|c| !continues(c)).unwrap_or(code.len()).max(first.len_utf8()));
        code = rest;
        Some(token)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn template(generated: &str) -> Template {
        Template::of(&Source { text: format!("ld.v4\n{GENERATED}{generated}"), ..Source::default() })
    }

    #[test]
    fn sources_that_differ_in_their_numbers_share_a_text() {
        let one = template("const float v3 = 2e0f;\nconst float v4 = v3 * v3;\nf(v4, {/*=*/7u, 8, /*=*/true});\n");
        let other = template(
            "const float v1 = -2.5e-1f;\nconst float v2 = 1e0f;\nconst float v9 = v1 * v2;\nf(v9, {/*=*/0, 8, /*=*/false});\n",
        );
        let body = "const float v0 = from_bits(blank<0>()) * from_bits(blank<1>());\nf(v0, {(blank<2>()), 8, bool(blank<3>())});\n";
        assert_eq!(one.text, format!("ld.v4\n{BLANK}{body}"));
        assert_eq!(one.text, other.text);
        assert_eq!(one.blanks, [2f32.to_bits(), 2f32.to_bits(), 7, 1]);
        assert_eq!(other.blanks, [(-0.25f32).to_bits(), 1f32.to_bits(), 0, 0]);
    }

    #[test]
    fn a_formula_keeps_its_own_constants() {
        let formula = "f([](float a0) { const float v0 = 0e0f; return v0; });\n";
        assert!(template(&format!("const float v0 = 0e0f;\n{formula}")).text.ends_with(formula));
    }

    #[test]
    fn blanks_and_tables_are_filled_or_the_ptx_is_refused() {
        let template = template("__constant__ Level LEVELS1[] = {{/*=*/1e0f, /*=*/258u, /*=*/true}};\nf(/*=*/17);\n");
        assert_eq!(
            template.fill(".const .b8 LEVELS1[12];\nmov.b32 %r1, /*=*/0;\n").unwrap(),
            ".const .b8 LEVELS1[12] = {0, 0, 128, 63, 2, 1, 0, 0, 1, 0, 0, 0};\nmov.b32 %r1, 0x11;\n"
        );
        assert_eq!(template.fill("mov.b32 %r1, /*=*/1;"), None);
        assert_eq!(template.fill(".const .b8 LEVELS1[16];"), None);
    }
}
