//! How oddities are reported.

pub(super) type Raise<'r> = &'r mut dyn FnMut(&'static str);

/// Raises each event whose condition holds.
pub(super) fn each<const N: usize>(raise: Raise, events: [(bool, &'static str); N]) {
    for (_, event) in events.into_iter().filter(|event| event.0) {
        raise(event);
    }
}
