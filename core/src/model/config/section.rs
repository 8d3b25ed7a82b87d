//! Typed access to JSON values that knows where each one stands, and which keys nobody asked for.

use std::cell::RefCell;
use std::sync::LazyLock;

use serde_json::{Map, Value};

use crate::spec::join;
use crate::{Error, Result};

/// A value that a config file can hold.
pub trait Setting: Sized {
    /// Reads and checks the value. Errors and warnings name `place`.
    fn read(value: &Value, place: &Place) -> Result<Self>;

    /// The JSON that reads back as `self`.
    fn write(&self) -> Value;
}

/// Where a value stands in its file.
#[derive(Clone)]
pub struct Place<'a> {
    path: String,
    /// Where warnings go, unless they are dropped.
    warnings: Option<&'a RefCell<Vec<String>>>,
}

impl<'a> Place<'a> {
    pub(super) fn root(warnings: &'a RefCell<Vec<String>>) -> Self {
        Self { path: String::new(), warnings: Some(warnings) }
    }

    /// The path of keys that leads here, such as `encoding.nested[1]`.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// The place of `key` in the object here.
    pub fn key(&self, key: &str) -> Self {
        Self { path: join(&self.path, key), ..*self }
    }

    /// An error about the value here.
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::config(if self.path.is_empty() { "the config" } else { &self.path }, cause)
    }

    /// Records a warning about the value here.
    pub fn warn(&self, text: impl std::fmt::Display) {
        self.warnings.iter().for_each(|warnings| warnings.borrow_mut().push(format!("{}: {text}", self.path)));
    }

    /// Reads the object here with `read`, then warns of each key that it did not ask for.
    pub fn object<T>(&self, value: &'a Value, read: impl FnOnce(&mut Section<'a>) -> Result<T>) -> Result<T> {
        let map = value.as_object().ok_or_else(|| self.mismatch(value, "an object"))?;
        let mut section = Section::at(map, self.clone());
        let result = read(&mut section)?;
        for key in section.unasked().into_iter().filter(|key| !is_remark(key)) {
            self.key(key).warn(format_args!("unknown key, ignored{}", suggestion(key, &section.known.borrow())));
        }
        Ok(result)
    }

    /// Reads each element of the array here with `read`.
    pub fn array<T>(&self, value: &Value, mut read: impl FnMut(&Value, &Self) -> Result<T>) -> Result<Vec<T>> {
        let items = value.as_array().ok_or_else(|| self.mismatch(value, "an array"))?;
        let place = |index| Self { path: format!("{}[{index}]", self.path), ..*self };
        items.iter().enumerate().map(|(index, item)| read(item, &place(index))).collect()
    }

    /// Finds the name here among `choices`, in any letter case.
    pub fn choice<T: Copy>(&self, value: &Value, choices: &[(&str, T)]) -> Result<T> {
        let name = value.as_str().unwrap_or_default().trim();
        let found = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(name));
        found.map(|&(_, choice)| choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
            self.mismatch(value, &format!("one of {}{}", names.join(", "), suggestion(name, &names)))
        })
    }

    pub(super) fn mismatch(&self, value: &Value, expected: &str) -> Error {
        let shown = match value {
            Value::Array(_) => "an array".into(),
            Value::Object(_) => "an object".into(),
            scalar => excerpt(&scalar.to_string()),
        };
        self.error(format!("is {shown}, but must be {expected}"))
    }
}

/// A JSON object being read. A key whose value is `null` counts as absent, with a warning.
pub struct Section<'a> {
    map: &'a Map<String, Value>,
    place: Place<'a>,
    known: RefCell<Vec<&'static str>>,
    /// Whether [`rest`](Self::rest) has taken all other keys.
    is_spent: bool,
}

impl<'a> Section<'a> {
    fn at(map: &'a Map<String, Value>, place: Place<'a>) -> Self {
        Self { map, place, known: RefCell::default(), is_spent: false }
    }

    /// The keys that nobody has asked for.
    pub fn unasked(&self) -> Vec<&'a str> {
        self.map.keys().map(String::as_str).filter(|key| !self.is_spent && !self.known.borrow().contains(key)).collect()
    }

    /// Where the object stands.
    pub fn place(&self) -> &Place<'a> {
        &self.place
    }

    /// The value of `key` as it stands, with its place.
    pub fn raw(&mut self, key: &'static str) -> Option<(&'a Value, Place<'a>)> {
        let asked_before = self.ask(key);
        let (value, place) = (self.map.get(key)?, self.place.key(key));
        // JavaScript writes NaN as null, so this may be a value that was meant to count.
        if value.is_null() && !asked_before {
            place.warn("is null, so the default is used");
        }
        (!value.is_null()).then_some((value, place))
    }

    /// The value of `key`, if present.
    pub fn get<T: Setting>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.raw(key).map(|(value, place)| T::read(value, &place)).transpose()
    }

    /// The value of `key`, or `default`.
    pub fn or<T: Setting>(&mut self, key: &'static str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    /// The value of `key`, which must be present.
    pub fn required<T: Setting>(&mut self, key: &'static str) -> Result<T> {
        self.get(key)?.ok_or_else(|| self.place.key(key).error("is missing"))
    }

    /// The keys that nobody has asked for, which then count as read.
    pub fn rest(&mut self) -> Map<String, Value> {
        let rest: Vec<_> = self.unasked().into_iter().filter(|key| !is_remark(key)).collect();
        self.is_spent = true;
        rest.into_iter().map(|key| (key.into(), self.map[key].clone())).collect()
    }

    /// What `otype` names among `choices`; the first of them if it is absent.
    pub fn otype<T: Copy>(&mut self, choices: &[(&str, T)]) -> Result<T> {
        self.raw("otype").map_or(Ok(choices[0].1), |(value, place)| place.choice(value, choices))
    }

    /// Notes that `key` is known, and says whether it was before.
    fn ask(&self, key: &'static str) -> bool {
        let was_known = self.known.borrow().contains(&key);
        self.known.borrow_mut().extend((!was_known).then_some(key));
        was_known
    }
}

/// For other tools' files, in which a bad value may cost only its frame. An error is a sentence that names the key, and nothing
/// is warned of.
impl<'a> Section<'a> {
    /// The object at this `path` of keys, which is empty for a file's own.
    pub fn of(map: &'a Map<String, Value>, path: &str) -> Self {
        Self::at(map, Place { path: path.into(), warnings: None })
    }

    /// A key as messages spell it.
    pub fn name(&self, key: &str) -> String {
        join(&self.place.path, key)
    }

    /// Whether a key is present. That is no use of it.
    pub fn has(&self, key: &str) -> bool {
        self.map.contains_key(key)
    }

    /// The value of `key`, unless that is absent or `null`.
    pub fn value(&self, key: &'static str) -> Option<&'a Value> {
        self.ask(key);
        self.map.get(key).filter(|value| !value.is_null())
    }

    /// The value of `key` as `convert` reads it, or an error that says what was `expected`.
    pub fn read<T>(
        &self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let refusal =
            |value: &Value| format!("{} is {}; expected {expected}", self.name(key), excerpt(&value.to_string()));
        self.value(key).map(|value| convert(value).ok_or_else(|| refusal(value))).transpose()
    }

    /// As [`read`](Self::read), for a key that must be present.
    pub fn read_required<T>(
        &self,
        key: &'static str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, String> {
        self.read(key, expected, convert)?.ok_or_else(|| format!("{} is missing", self.name(key)))
    }

    /// The elements of the array at `key`, each of which should be an object.
    pub fn objects(&self, key: &'static str) -> Result<Option<Vec<Result<Self, String>>>, String> {
        let element = |(index, value): (usize, &'a Value)| {
            let path = format!("{}[{index}]", self.name(key));
            value.as_object().map(|map| Self::of(map, &path)).ok_or_else(|| format!("{path} must be an object"))
        };
        Ok(self.read(key, "an array", Value::as_array)?.map(|list| list.iter().enumerate().map(element).collect()))
    }

    /// The object at `key`, which is empty if that is absent.
    pub fn child(&self, key: &'static str) -> Result<Self, String> {
        static EMPTY: LazyLock<Map<String, Value>> = LazyLock::new(Map::new);
        Ok(Self::of(self.read(key, "an object", Value::as_object)?.unwrap_or(&EMPTY), &self.name(key)))
    }

    /// The [`number`] at `key`.
    pub fn number(&self, key: &'static str) -> Result<Option<f64>, String> {
        self.read(key, "a finite number", number)
    }

    /// The same, if it is above zero.
    pub fn positive(&self, key: &'static str) -> Result<Option<f64>, String> {
        self.read(key, "a positive number", |value| number(value).filter(|&number| number > 0.0))
    }

    /// The string at `key`.
    pub fn text(&self, key: &'static str) -> Result<Option<&'a str>, String> {
        self.read(key, "a string", Value::as_str)
    }

    /// The truth value at `key`, which may be quoted or a number.
    pub fn flag(&self, key: &'static str) -> Result<Option<bool>, String> {
        self.read(key, "true or false", |value| match value {
            Value::Bool(flag) => Some(*flag),
            Value::String(text) if number(value).is_none() => text.trim().to_lowercase().parse().ok(),
            _ => number(value).map(|number| number != 0.0),
        })
    }
}

/// The start of a text, for a message.
pub fn excerpt(text: &str) -> String {
    let (shown, more) = text.split_at(text.floor_char_boundary(60));
    format!("{shown}{}", if more.is_empty() { "" } else { "…" })
}

/// Keys that people add as comments, or that editors use.
fn is_remark(key: &str) -> bool {
    key.starts_with(['#', '$']) || key.starts_with("//") || key.trim_matches('_') == "comment"
}

fn suggestion(word: &str, known: &[&str]) -> String {
    let word: String = word.chars().take(64).flat_map(char::to_lowercase).collect();
    let likeness = |other: &&&str| strsim::normalized_damerau_levenshtein(&word, &other.to_lowercase());
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(&nearest) >= 0.6 => format!("; did you mean {nearest}?"),
        Some(nearest) if likeness(&nearest) > 0.0 => format!("; the nearest is {nearest}"),
        _ => String::new(),
    }
}

/// A finite number. It may be quoted, as shell scripts and YAML converters leave them.
pub fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|number: &f64| number.is_finite())
}

impl Setting for f32 {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        number(value)
            .map(|x| x as f32)
            .filter(|x| x.is_finite())
            .ok_or_else(|| place.mismatch(value, "a finite number"))
    }

    fn write(&self) -> Value {
        // By way of the shortest decimal, so that 0.01 is not written as 0.009999999776482582.
        let short = self.to_string().parse().ok().filter(|&x: &f64| x as f32 == *self);
        short.unwrap_or(f64::from(*self)).into()
    }
}

impl Setting for u32 {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        let whole = number(value).filter(|&x| f64::from(x as u32) == x);
        whole.map(|x| x as u32).ok_or_else(|| place.mismatch(value, "a whole number from 0 to 4294967295"))
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for usize {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        u32::read(value, place).map(|x| x as usize)
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for bool {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        value.as_bool().map_or_else(|| place.choice(value, &[("true", true), ("false", false)]), Ok)
    }

    fn write(&self) -> Value {
        (*self).into()
    }
}

impl Setting for String {
    fn read(value: &Value, place: &Place) -> Result<Self> {
        value.as_str().map(str::to_owned).ok_or_else(|| place.mismatch(value, "a string"))
    }

    fn write(&self) -> Value {
        self.as_str().into()
    }
}

/// Makes an enum a [`Setting`] by naming its variants. Aliases follow the name that is written.
macro_rules! named {
    ($type:ty { $($name:literal $(| $alias:literal)* => $variant:ident),* $(,)? }) => {
        impl $crate::config::Setting for $type {
            fn read(value: &serde_json::Value, place: &$crate::config::Place) -> $crate::Result<Self> {
                place.choice(value, &[$(($name, Self::$variant), $(($alias, Self::$variant),)*)*])
            }

            fn write(&self) -> serde_json::Value {
                match self { $(Self::$variant => $name.into()),* }
            }
        }
    };
}
pub(super) use named;
