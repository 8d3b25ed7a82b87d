//! Makes a module fit to be pasted into another. WGSL has no namespaces, so its names get a prefix.

use std::collections::{HashMap, HashSet};

/// The declarations of `module` that `entry` needs. `entry` becomes `name`, and each other `x` becomes `name_x`.
///
/// The module has no comments, each declaration starts a line of its own, and no member of a struct has the name of
/// one.
pub(super) fn link(module: &str, entry: &str, name: &str) -> String {
    let declarations = declarations(module);
    let texts: HashMap<_, _> = declarations.iter().copied().collect();
    let (mut needed, mut open) = (HashSet::from([entry]), vec![entry]);
    while let Some(user) = open.pop() {
        open.extend(tokens(texts[user]).filter(|token| texts.contains_key(token) && needed.insert(token)));
    }
    let kept = declarations.iter().filter(|(declared, _)| needed.contains(declared));
    let rename = |token: &str| match token {
        _ if token == entry => name.to_owned(),
        _ if needed.contains(token) => format!("{name}_{token}"),
        _ => token.to_owned(),
    };
    kept.flat_map(|(_, text)| tokens(text)).map(rename).collect()
}

/// The name and text of each declaration. One begins wherever a line is not indented and does not close a block.
fn declarations(module: &str) -> Vec<(&str, &str)> {
    let lines = [0].into_iter().chain(module.match_indices('\n').map(|(at, _)| at + 1));
    let begins = |&at: &usize| module[at..].starts_with(|c: char| c == '@' || c.is_ascii_alphabetic());
    let starts: Vec<_> = lines.filter(begins).chain([module.len()]).collect();
    let texts = starts.array_windows().map(|&[start, end]| &module[start..end]);
    texts.map(|text| (declared(text), text)).collect()
}

fn declared(text: &str) -> &str {
    let keyword = |token: &&str| ["fn", "const", "struct", "alias"].contains(token);
    // A variable's name follows its address space, which is in angle brackets.
    let mut after = tokens(text).skip_while(|token| !keyword(token) && !token.starts_with('>')).skip(1);
    after.find(|token| token.starts_with(is_word)).expect("a declaration has a name")
}

/// The words of `text`, and what lies between them.
fn tokens(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        let in_word = is_word(rest.chars().next()?);
        let token;
        (token, rest) = rest.split_at(rest.find(|c| is_word(c) != in_word).unwrap_or(rest.len()));
        Some(token)
    })
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_and_renames_what_the_entry_needs() {
        let module =
            "const A = 1;\nconst AB = 2;\nvar<private> v: f32;\nfn main() {\n    v = A;\n}\nfn unused() { AB; }\n";
        assert_eq!(link(module, "main", "f"), "const f_A = 1;\nvar<private> f_v: f32;\nfn f() {\n    f_v = f_A;\n}\n");
    }
}
