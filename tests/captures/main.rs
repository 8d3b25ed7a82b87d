//! Everything between a user's files and a task: cameras, pictures, pose formats, bounds and metrics.

#[path = "../support/mod.rs"]
mod support;

/// Adds functions of the calling module to a suite, as `module/function`.
macro_rules! trials {
    ($($body:ident),* $(,)?) => {
        pub fn add(suite: &mut crate::support::Suite) {
            let module = module_path!().rsplit("::").next().unwrap_or_default();
            $(suite.add(&format!("{module}/{}", stringify!($body)), $body);)*
        }
    };
}

mod bounds;
mod cameras;
mod damage;
mod dialects;
mod fixtures;
mod folders;
mod kept;
mod layouts;
mod metrics;
mod paths;
mod pictures;
mod projects;
mod real;
mod sensors;

fn main() -> std::process::ExitCode {
    let mut suite = support::Suite::default();
    let groups = [
        bounds::add,
        cameras::add,
        damage::add,
        dialects::add,
        folders::add,
        layouts::add,
        kept::add,
        metrics::add,
        paths::add,
        pictures::add,
        projects::add,
        real::add,
        sensors::add,
    ];
    groups.into_iter().for_each(|add| add(&mut suite));
    suite.run()
}
