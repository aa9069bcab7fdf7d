//! Whether all of a datagram has been seen.

use weir_packet::Fragment;

/// Enough of which bytes have been seen to know that a datagram is complete, in the orders that stacks send. It never
/// says so wrongly, which would let overlapping pieces send the real ones elsewhere.
#[derive(Default)]
pub(super) struct Coverage {
    /// Everything before this has been seen.
    prefix: u32,
    /// So has this one run further on.
    island: Option<(u32, u32)>,
    len: Option<u32>,
}

impl Coverage {
    pub(super) fn add(&mut self, piece: &Fragment<'_>) {
        let (start, end) = (piece.offset, piece.offset + piece.data.len() as u32);
        match &mut self.island {
            _ if start <= self.prefix => self.prefix = self.prefix.max(end),
            Some((from, to)) if start <= *to && end >= *from => {
                *from = start.min(*from);
                *to = end.max(*to);
            }
            Some(_) => {}
            None => self.island = Some((start, end)),
        }
        if let Some((_, to)) = self.island.take_if(|island| island.0 <= self.prefix) {
            self.prefix = self.prefix.max(to);
        }
        self.len = self.len.max((!piece.more).then_some(end));
    }

    pub(super) fn is_complete(&self) -> bool {
        self.len.is_some_and(|len| self.prefix >= len)
    }
}
