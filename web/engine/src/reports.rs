//! Errors, warnings and panics, as JavaScript gets them.

use std::sync::OnceLock;

use hashfield::Error;
use js_sys::Function;
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

use crate::files::as_dropped;

/// An `Error` whose name is the kind of failure, by which the page knows what to advise.
pub fn failure(error: Error) -> JsValue {
    let thrown = js_sys::Error::new(&as_dropped(&error.to_string()));
    thrown.set_name(match error {
        Error::Unavailable { .. } => "unavailable",
        Error::OutOfMemory { .. } => "memory",
        Error::Device { .. } => "device",
        Error::Diverged(_) => "diverged",
        Error::File { .. } => "file",
        _ => "invalid",
    });
    thrown.into()
}

pub fn parse<T: DeserializeOwned>(json: &str) -> Result<T, JsValue> {
    serde_json::from_str(json).map_err(|cause| failure(Error::invalid(cause)))
}

struct Listener(Function);

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.level() <= Level::Warn
    }

    fn log(&self, record: &Record) {
        _ = self.0.call1(&JsValue::NULL, &as_dropped(&record.args().to_string()).into());
    }

    fn flush(&self) {}
}

/// Has these called with the text of each warning, and of a panic, after which nothing works.
#[wasm_bindgen]
pub fn listen(on_warning: Function, on_panic: Function) {
    static LISTENER: OnceLock<Listener> = OnceLock::new();
    _ = log::set_logger(LISTENER.get_or_init(|| Listener(on_warning)));
    log::set_max_level(LevelFilter::Warn);
    std::panic::set_hook(Box::new(move |panic| _ = on_panic.call1(&JsValue::NULL, &panic.to_string().into())));
}
