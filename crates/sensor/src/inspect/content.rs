//! A flow's bytes, through its protocol parser and on to the rules.

use weir_packet::{Side, protocol};
use weir_protocols::{Carrier, Session};
use weir_rules::Direction;

use super::raw::Reach;
use super::{Arrival, Inspector, Scene, Window};
use crate::flow::{Content, Facts};

impl Inspector<'_> {
    /// A flow's inspection state, made at its first payload, and up to date with the rules.
    #[inline]
    pub(super) fn content_of<'f>(
        &self,
        facts: &Facts,
        content: &'f mut Option<Box<Content>>,
        speaker: Side,
    ) -> &'f mut Content {
        let content = content.get_or_insert_with(|| self.new_content(facts, speaker));
        content.adopt(self.detector);
        content
    }

    fn new_content(&self, facts: &Facts, speaker: Side) -> Box<Content> {
        let tuple = facts.tuple(Direction::ToServer);
        let [client, server] = tuple.ports.unwrap_or_default();
        let session = match (tuple.protocol, facts.tcp.is_midstream()) {
            (protocol::TCP, midstream) => match self.shared.take_expectation(&tuple, self.now) {
                Some(expectation) => Session::expected(expectation),
                None => Session::new(Carrier::Tcp, client, server, midstream),
            },
            _ => Session::new(Carrier::Udp, client, server, false),
        };
        let generation = self.detector.generation;
        Box::new(Content { session, progress: Vec::new(), windows: Default::default(), speaker, generation })
    }

    /// Takes in a UDP datagram.
    pub(super) fn handle_datagram(
        &mut self,
        facts: &mut Facts,
        content: &mut Content,
        sender: Side,
        arrival: &Arrival<'_>,
    ) {
        let reach = if content.is_opaque(self.config) { Reach::Headers } else { Reach::Everything };
        self.parse(facts, content, sender, |session, cx, direction| {
            session.handle_data(cx, direction, arrival.packet.payload());
        });
        let scene = Scene::new(facts, facts.direction(sender), Some(arrival));
        self.inspect_packet(&scene, facts, reach);
        self.conclude(&scene, facts, content, false);
    }

    /// Takes in the next bytes of a stream. `arrival` is their packet, if they are all of one that has just come.
    pub(super) fn handle_bytes(
        &mut self,
        facts: &mut Facts,
        content: &mut Content,
        sender: Side,
        data: &[u8],
        arrival: Option<&Arrival<'_>>,
    ) {
        if content.speaker != sender {
            self.settle_stream(facts, content, sender.other());
            content.windows[sender.index()].begin_turn();
            content.speaker = sender;
        }
        let was_opaque = content.is_opaque(self.config);
        self.parse(facts, content, sender, |session, cx, direction| session.handle_data(cx, direction, data));
        let scene = Scene::new(facts, facts.direction(sender), arrival);
        if !was_opaque {
            let window = &mut content.windows[sender.index()];
            window.append(data, self.config.stream.window.0);
            self.inspect_stream(&scene, facts, window, false);
        } else if arrival.is_some() {
            self.inspect_packet(&scene, facts, Reach::Headers);
        }
        self.conclude(&scene, facts, content, false);
        if !was_opaque && content.is_opaque(self.config) {
            [sender, sender.other()].into_iter().for_each(|side| self.close_window(facts, content, side, 0));
        }
    }

    /// Notes that `missing` bytes of a stream will never come.
    pub(super) fn handle_gap(&mut self, facts: &mut Facts, content: &mut Content, sender: Side, missing: u64) {
        self.close_window(facts, content, sender, missing);
        self.parse(facts, content, sender, |session, cx, direction| session.handle_gap(cx, direction, missing));
        self.conclude(&Scene::new(facts, facts.direction(sender), None), facts, content, false);
    }

    /// Notes that a direction has no more bytes.
    pub(super) fn handle_end(&mut self, facts: &mut Facts, content: &mut Content, sender: Side) {
        self.parse(facts, content, sender, |session, cx, direction| session.handle_end(cx, direction));
        self.settle_stream(facts, content, sender);
        self.conclude(&Scene::new(facts, facts.direction(sender), None), facts, content, false);
    }

    /// Makes every check that was put off in case more came, because the flow has gone quiet.
    pub(super) fn settle_content(&mut self, facts: &mut Facts, content: &mut Content) {
        [content.speaker.other(), content.speaker]
            .into_iter()
            .for_each(|side| self.settle_stream(facts, content, side));
        self.conclude(&Scene::new(facts, facts.direction(content.speaker), None), facts, content, true);
    }

    fn settle_stream(&mut self, facts: &mut Facts, content: &mut Content, sender: Side) {
        let window = &mut content.windows[sender.index()];
        if window.unsettled && !facts.passed {
            let scene = Scene::new(facts, facts.direction(sender), None);
            self.inspect_stream(&scene, facts, window, true);
            self.commit(&scene, facts, Some(content));
        } else {
            window.checked = window.end();
        }
    }

    pub(super) fn close_window(&mut self, facts: &mut Facts, content: &mut Content, sender: Side, missing: u64) {
        self.settle_stream(facts, content, sender);
        content.windows[sender.index()].skip(missing);
    }

    /// Lets `feed` call the parser, and follows up what the parser learned.
    #[inline]
    fn parse(
        &mut self,
        facts: &mut Facts,
        content: &mut Content,
        sender: Side,
        feed: impl FnOnce(&mut Session, &mut weir_protocols::Context, Direction),
    ) {
        if content.session.is_finished() {
            return;
        }
        feed(&mut content.session, &mut self.tools.parsers, facts.direction(sender));
        while let Some(expectation) = self.tools.parsers.take_expectation() {
            self.shared.expect(&facts.tuple(Direction::ToServer), expectation, self.now);
        }
        let reversed = content.session.take_reversed();
        if reversed {
            facts.client = facts.client.other();
        }
        if reversed || facts.app.is_none() && content.session.proto().is_some() {
            facts.app = content.session.proto();
            content.windows.iter_mut().for_each(Window::restart);
            self.settle_stream(facts, content, sender.other());
        }
    }

    /// Inspects the transactions, raises the alerts, and logs and retires the transactions that are done.
    #[inline]
    fn conclude(&mut self, scene: &Scene<'_>, facts: &mut Facts, content: &mut Content, settle: bool) {
        let has_transactions = !content.session.transactions().is_empty();
        if has_transactions && !facts.passed {
            self.inspect_transactions(facts, content, scene.arrival, settle);
        }
        self.commit(scene, facts, Some(content));
        if has_transactions {
            let done = content.session.transactions().iter();
            for transaction in done.filter(|transaction| Direction::BOTH.iter().all(|&it| transaction.is_done(it))) {
                self.tools.events.transaction(transaction, facts, self.now, &self.config.records);
            }
            content.session.retire(&mut self.tools.parsers);
        }
        // The bytes that switch protocols, as STARTTLS does, were still the old protocol's.
        if let Some(app) = content.session.proto().filter(|&app| Some(app) != facts.app) {
            facts.app = Some(app);
            content.windows.iter_mut().for_each(Window::restart);
        }
    }
}
