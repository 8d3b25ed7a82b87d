//! `hashfield-bindgen MODULE FOLDER`: wasm-bindgen, in the version that `Cargo.lock` has. No other can read the module.

use std::error::Error;

use wasm_bindgen_cli_support::Bindgen;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, module, folder] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: hashfield-bindgen MODULE FOLDER".into());
    };
    let mut bindgen = Bindgen::new();
    bindgen.input_path(module).out_name("engine").web(true)?.omit_default_module_path(false);
    Ok(bindgen.typescript(true).remove_name_section(true).generate(folder)?)
}
