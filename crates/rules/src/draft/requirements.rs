//! What a rule's options ask of the flow: its protocol and its direction.

use super::Draft;
use crate::syntax::names::apps_named;
use crate::syntax::{Fault, Result};
use crate::{AppProto, Buffer, Direction};

impl Draft<'_> {
    /// Narrows the rule to flows of these protocols; none means any.
    pub(crate) fn require_apps(&mut self, apps: &[AppProto]) -> Result {
        // DNS over HTTP/2 has the buffers of both.
        if let (Some(protocol), Some(app)) = (self.extension.protocol.filter(|&name| name != "doh2"), apps.first()) {
            return Err(self.other_protocol(app.name(), protocol));
        } else if self.rule.apps.is_empty() {
            self.rule.apps.extend(apps);
        } else if self.rule.apps.iter().any(|app| apps.contains(app)) {
            self.rule.apps.retain(|app| apps.contains(app));
        } else if let Some(app) = apps.first() {
            return Err(self.other_protocol(app.name(), self.rule.apps[0].name()));
        }
        Ok(())
    }

    /// Narrows the rule to flows of one protocol, which [`AppProto`] may lack.
    pub(crate) fn require_protocol(&mut self, name: &'static str) -> Result {
        if let Some(apps) = apps_named(name) {
            return self.require_apps(apps);
        }
        match self.rule.apps.first().map(|app| app.name()).or(self.extension.protocol.replace(name)) {
            Some(earlier) if earlier != name => Err(self.other_protocol(name, earlier)),
            _ => Ok(()),
        }
    }

    fn other_protocol(&self, options: &str, rules: &str) -> Box<Fault> {
        self.conflict(format!("is for {options}, but the rule is for {rules}"))
    }

    pub(crate) fn require_direction(&mut self, direction: Direction) -> Result {
        if !self.is_transactional
            && self.rule.flow.direction.replace(direction).is_some_and(|earlier| earlier != direction)
        {
            return Err(self.conflict("looks at one direction of the flow, and an earlier option at the other"));
        }
        Ok(())
    }

    pub(crate) fn require_http_response(&mut self) -> Result {
        self.require_apps(&[AppProto::Http, AppProto::Http2])?;
        self.require_direction(Direction::ToClient)
    }

    pub(super) fn require_buffer(&mut self, buffer: Buffer) -> Result {
        self.require_apps(self.keywords.apps_with(buffer))?;
        buffer.direction().map_or(Ok(()), |direction| self.require_direction(direction))
    }
}
