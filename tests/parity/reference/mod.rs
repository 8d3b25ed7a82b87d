//! The oracle: what each op's documentation says, in plain f64. It uses nothing of hashfield's.

pub mod composite;
pub mod grid;
pub mod march;
pub mod network;
pub mod number;
pub mod scan;
pub mod segmented_scan;
