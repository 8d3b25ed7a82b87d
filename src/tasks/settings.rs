//! A task's tunable numbers, declared once with their ranges.

use std::ops::RangeInclusive;

use crate::{Error, Result};

/// Declares `Settings`: a struct that reads and writes a section of a config.
macro_rules! settings {
    ($($(#[$doc:meta])* $key:ident: $type:ty = $range:expr,)*) => {
        /// Lengths are in grid space.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(super) struct Settings {
            $($(#[$doc])* pub $key: $type,)*
        }

        impl Settings {
            #[cfg(test)]
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            /// These settings with what `section` says instead.
            pub fn read_keys(self, section: &mut crate::config::Section) -> Result<Self> {
                Ok(Self {$($key: {
                    let (value, range) = (section.or(stringify!($key), self.$key)?, $range);
                    if !range.contains(&value) {
                        let cause = format!("is {value}, but must be from {} to {}", range.start(), range.end());
                        return Err(section.place().key(stringify!($key)).error(cause));
                    }
                    value
                },)*})
            }

            pub fn write(&self) -> serde_json::Value {
                use crate::config::Setting;
                serde_json::Value::from_iter([$((stringify!($key), self.$key.write())),*])
            }
        }
    };
}

pub(super) use settings;

pub(super) fn check_batch(batch: u32, allowed: RangeInclusive<u32>) -> Result<()> {
    if allowed.contains(&batch) {
        return Ok(());
    }
    let (least, most) = allowed.into_inner();
    Err(Error::invalid(format!("the batch is {batch} samples, but must be from {least} to {most}")))
}
