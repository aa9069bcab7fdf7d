//! Rules over both directions (`=>`), which match a request together with its response.

use super::Draft;
use crate::Direction::{ToClient, ToServer};
use crate::syntax::{Fault, Result};
use crate::{Cause, Direction};

impl Draft<'_> {
    /// Says which way the selected buffer travels, as in `http.header: to_client`.
    pub(crate) fn direct(&mut self, direction: Direction) -> Result {
        if let Some(sticky) = &mut self.sticky {
            sticky.extension.direction = Some(direction);
        }
        self.require_direction(direction)
    }

    /// Makes the rule one about responses, whose searches each know their direction.
    pub(super) fn join_directions(&mut self, text: &str) -> Result {
        let conflict = |reason| Err(Fault::new(Cause::Conflict, text, reason));
        let mut seen = [false; 2];
        for (search, extension) in self.rule.searches.iter().zip(&mut self.extension.searches) {
            if !search.buffer.is_raw() {
                let Some(direction) = extension.direction.or(search.buffer.direction()) else {
                    return conflict("with `=>`, a buffer that travels both ways needs `: to_server` or `: to_client`");
                };
                extension.direction = Some(direction);
                seen[direction as usize] = true;
            }
        }
        if !seen[ToServer as usize] || !seen[ToClient as usize] || self.rule.flow.direction.is_some() {
            return conflict("with `=>`, a rule needs a buffer of each direction, and no direction in `flow`");
        }
        let ends = &mut self.rule.endpoints;
        std::mem::swap(&mut ends.source, &mut ends.destination);
        std::mem::swap(&mut ends.source_ports, &mut ends.destination_ports);
        self.rule.flow.direction = Some(ToClient);
        Ok(())
    }
}
