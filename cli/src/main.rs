//! The `hashfield` command.

fn main() -> std::process::ExitCode {
    hashfield_cli::run(std::env::args_os()).into()
}
