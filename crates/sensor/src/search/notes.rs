//! What a search leaves behind for its alert.

use std::sync::Arc;

use weir_eve::Members;
use weir_rules::Keeper;

/// What the checks of one rule have learned.
#[derive(Default)]
pub(crate) struct Notes {
    /// For the alert's `context`.
    pub(crate) context: Members,
    pub(crate) captures: Vec<(Keeper, Arc<str>, Vec<u8>)>,
    pub(crate) entropies: Vec<(Arc<str>, f64)>,
}
