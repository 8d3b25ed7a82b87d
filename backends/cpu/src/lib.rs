//! The CPU backend of hashfield.
