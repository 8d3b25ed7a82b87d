//! Keeping an octree's cells when a config names it again.

use crate::spec::Encoding;

/// `encoding`, with the cells of `base` if both are octrees of one depth and it has none. A run then resumes with the config
/// that it began with.
pub(super) fn inheriting(mut encoding: Encoding, base: &Encoding) -> Encoding {
    use Encoding::{Codebook, Octree};
    if let (Octree(own) | Codebook(own, _), Octree(old) | Codebook(old, _)) = (&mut encoding, base)
        && own.cells.is_none()
        && own.max_depth == old.max_depth
    {
        own.cells.clone_from(&old.cells);
    }
    encoding
}
