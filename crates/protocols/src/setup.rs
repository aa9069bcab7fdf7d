//! Making a [`Context`], which takes the table of all protocols.

use crate::enabled::Table;
use crate::interest::Protocols;
use crate::parser::Protocol;
use crate::protocols::all;
use crate::{Config, Context, Interest, Settings};

impl Context {
    /// A context in which every buffer is wanted.
    pub fn new(config: &Config) -> Context {
        Context::with_table(config, Table::released())
    }

    /// Says what else is read. Transactions opened from now on may lack the rest.
    pub fn set_interest(&mut self, interest: &Interest) {
        self.named = named(&interest.named_buffers);
        self.framed = named(&interest.frames);
        self.logged = such_that(|protocol| protocol.log.is_some_and(|log| interest.logs.contains(&log.event_type)));
        self.read = such_that(|protocol| {
            self.named.contains(protocol.id)
                || self.logged.contains(protocol.id)
                || interest.events.contains(&protocol.id.name())
        });
        self.both_directions = interest.both_directions;
        self.mail_digest = interest.mail_digest;
        self.files = interest.files;
    }

    /// Like [`new`](Self::new), and also recognises the protocols that [`AppProto`](weir_rules::AppProto) lacks, such as
    /// POP3. [`Session::named_protocol`](crate::Session::named_protocol) tells those.
    pub fn with_all_protocols(config: &Config, settings: &Settings) -> Context {
        let mut table = Table::new(&settings.modes, &settings.ports, settings.by_port);
        table.by_server_port = settings.by_server_port;
        let mut cx = Context::with_table(config, table);
        cx.settings = settings.each();
        for counter in all().flat_map(|protocol| protocol.counters) {
            cx.counters.add(counter, 0);
        }
        cx
    }
}

fn named(names: &[&str]) -> Protocols {
    such_that(|protocol| names.contains(&protocol.id.name()))
}

fn such_that(test: impl Fn(&Protocol) -> bool) -> Protocols {
    Protocols::of(all().filter(|protocol| test(protocol)).map(|protocol| protocol.id))
}
