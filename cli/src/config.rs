//! A config file, with the keys that `--set` changes.

use std::path::Path;

use clap::Args;
use hashfield::config::{Document, parse_json};
use hashfield::{Error, Result};
use serde_json::{Value, json};

/// The sections that replace a default whole, so that one key alone would not mean what it seems to.
const TYPED_SECTIONS: [&str; 6] = ["encoding", "network", "dir_encoding", "rgb_network", "loss", "optimizer"];

#[derive(Args)]
pub struct Overrides {
    /// Change one key of the config, such as encoding.n_levels=8; can be repeated. VALUE is JSON or a bare word
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = assignment)]
    pub assignments: Vec<(String, Value)>,
}

impl Overrides {
    /// Hands the config to `read`: the file's or an empty one, with the keys changed.
    pub fn read<T>(&self, file: Option<&Path>, read: impl FnOnce(&Document) -> Result<T>) -> Result<T> {
        let document = file.map_or_else(|| Document::from_value(json!({})), Document::read)?;
        if self.assignments.is_empty() {
            return read(&document);
        }
        let mut config = document.value().clone();
        for (key, value) in &self.assignments {
            *place(&mut config, key)? = value.clone();
        }
        let is_untyped = |&section: &&str| {
            document.value()[section].is_null() && config[section].is_object() && config[section]["otype"].is_null()
        };
        if let Some(section) = TYPED_SECTIONS.into_iter().find(is_untyped) {
            return Err(Error::invalid(format!(
                "--set starts the section {section}, which replaces the default whole: \
                 set {section}.otype too, or give a --config that has the section"
            )));
        }
        read(&Document::from_value(config)?).map_err(|error| match (file, &error) {
            (Some(file), Error::Config { .. }) => Error::invalid(format!("{} with --set: {error}", file.display())),
            _ => error,
        })
    }
}

/// Logs the warnings about a config.
pub fn warn(file: Option<&Path>, warnings: &[String]) {
    let source = file.map_or("--set".to_owned(), |file| file.display().to_string());
    warnings.iter().for_each(|warning| log::warn!("{source}: {warning}"));
}

fn assignment(text: &str) -> Result<(String, Value), String> {
    let (key, value) = text.split_once('=').ok_or("it must have the form KEY=VALUE")?;
    let (key, value) = (key.trim().replace('[', ".").replace(']', ""), value.trim());
    if key.split('.').any(str::is_empty) || key.split('.').count() > 32 || value.is_empty() {
        return Err("it needs a key and a value, such as encoding.n_levels=8".to_owned());
    }
    match parse_json(value) {
        Ok(value) => Ok((key, value)),
        Err(cause) if value.starts_with(['{', '[', '"']) => Err(cause.to_string()),
        Err(_) => Ok((key, value.into())),
    }
}

/// The value at a dotted `key`. Missing objects on the way are made.
fn place<'a>(config: &'a mut Value, key: &str) -> Result<&'a mut Value> {
    let refuse = |cause: String| Error::invalid(format!("--set {key}: {cause}"));
    key.split('.').try_fold(config, |parent, name| match parent {
        Value::Null | Value::Object(_) => Ok(&mut parent[name]),
        Value::Array(items) => {
            let count = items.len();
            let item = name.parse().ok().and_then(|index: usize| items.get_mut(index));
            item.ok_or_else(|| refuse(format!("{name} is no index into a list of {count}")))
        }
        other => Err(refuse(format!("{name} would be inside {other}, which has no keys"))),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn assignments_reach_into_objects_and_lists() {
        let mut config = json!({ "a": { "nested": [{ "n": 1 }, { "n": 2 }] } });
        for text in ["a.nested[1].n=1e-2", "a.nested.0.otype=HashGrid", "b.c={\"d\": [true]}"] {
            let (key, value) = assignment(text).unwrap();
            *place(&mut config, &key).unwrap() = value;
        }
        let nested = json!([{ "n": 1, "otype": "HashGrid" }, { "n": 0.01 }]);
        assert_eq!(config, json!({ "a": { "nested": nested }, "b": { "c": { "d": [true] } } }));
        assert!(place(&mut config, "a.nested.2").is_err() && place(&mut config, "a.nested.0.n.x").is_err());
        assert!(["a", "a=", "=1", "a..b=1", "a={"].iter().all(|text| assignment(text).is_err()));
    }
}
