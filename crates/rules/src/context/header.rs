//! The part of a rule before its options: action, protocol, addresses and ports.

use super::variables::Variables;
use crate::syntax::names::{ACTIONS, TRANSPORTS, apps_named, unknown_protocol};
use crate::syntax::value::{end_of, first_word};
use crate::syntax::{Fault, Result, shorten};
use crate::{Action, AppProto, Cause, Endpoints, Scope, Transport};

/// Looks up a protocol that [`AppProto`] lacks.
pub(super) type FindProtocol = fn(&str) -> Option<&'static str>;

#[derive(Clone, Default)]
pub(crate) struct Header {
    pub(crate) action: Action,
    pub(crate) transport: Transport,
    pub(crate) scope: Scope,
    pub(crate) apps: &'static [AppProto],
    /// Its protocol, if [`AppProto`] lacks it.
    pub(crate) named_protocol: Option<&'static str>,
    pub(crate) endpoints: Endpoints,
    /// `=>` in place of `->`.
    pub(crate) is_transactional: bool,
    /// Snort 3's short form, as in `alert http (...)`.
    pub(crate) short: bool,
    /// Snort 3's `alert file`, whose matches are in file data unless the rule says otherwise.
    pub(crate) file: bool,
}

impl Header {
    /// Fills in every part that it can, and returns the first fault.
    pub(super) fn parse(&mut self, text: &str, variables: &mut Variables, find: FindProtocol) -> Result {
        let (action, rest) = first_word(text);
        let (protocol, rest) = first_word(rest);
        let results = [self.set_action(action), self.set_protocol(protocol, find), self.set_endpoints(rest, variables)];
        results.into_iter().collect()
    }

    fn set_action(&mut self, word: &str) -> Result {
        let Some((_, action)) = ACTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) else {
            let fault = Fault::new(Cause::Syntax, word, format!("unknown action `{}`", shorten(word)));
            return Err(fault.suggest(word, ACTIONS.iter().map(|entry| entry.0)));
        };
        self.action = action
            .ok_or_else(|| Fault::new(Cause::Unsupported, word, format!("the action `{word}` is not supported")))?;
        Ok(())
    }

    fn set_protocol(&mut self, word: &str, find: FindProtocol) -> Result {
        if word.is_empty() {
            let reason = "a rule without a protocol names an event built into Snort, which is not supported";
            return Err(Fault::new(Cause::Unsupported, word, reason));
        }
        match TRANSPORTS.iter().find(|entry| entry.0.eq_ignore_ascii_case(word)) {
            Some(&(_, transport, scope)) => (self.transport, self.scope) = (transport, scope),
            None => match apps_named(word) {
                Some(apps) => self.apps = apps,
                None => self.named_protocol = Some(find(word).ok_or_else(|| unknown_protocol(word))?),
            },
        }
        self.file = word == "file";
        Ok(())
    }

    fn set_endpoints(&mut self, mut text: &str, variables: &mut Variables) -> Result {
        self.short = text.is_empty();
        if self.short {
            return Ok(());
        }
        let mut field = |what| match next_field(&mut text) {
            "" => Err(Fault::new(Cause::Syntax, end_of(text), format!("the header lacks {what}"))),
            field => Ok(field),
        };
        let source = variables.addresses(field("a source address")?)?;
        let source_ports = variables.ports(field("a source port")?)?;
        let either_way = match field("a direction")? {
            "->" => false,
            "<>" => true,
            "=>" => {
                self.is_transactional = true;
                false
            }
            other => return Err(Fault::expected("`->`, `<>` or `=>`", other)),
        };
        let destination = variables.addresses(field("a destination address")?)?;
        let destination_ports = variables.ports(field("a destination port")?)?;
        if !text.is_empty() {
            return Err(Fault::expected("`(`", text));
        }
        self.endpoints = Endpoints { source, source_ports, destination, destination_ports, either_way };
        Ok(())
    }
}

/// Takes the text up to a space that is outside brackets.
fn next_field<'a>(text: &mut &'a str) -> &'a str {
    let mut depth = 0i32;
    let end = text.bytes().position(|byte| {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        depth <= 0 && byte.is_ascii_whitespace()
    });
    let (field, rest) = text.split_at(end.unwrap_or(text.len()));
    *text = rest.trim_ascii_start();
    field
}
