//! One flow: recognising its protocol, and driving that protocol's parser.

use weir_rules::{AppProto, Direction};

use crate::enabled::Mode;
use crate::frames::Framer;
use crate::parser::{Evidence, Next, OpenTransactions, Output, Parser, Pending, Probe, Protocol, Unparsed};
use crate::pool::fit;
use crate::protocol_id::ProtocolId;
use crate::protocols::{self, NamedProtocol};
use crate::recognition::Lookup;
use crate::{Carrier, Context, Expectation, Finding, Findings, Transaction};

/// Recognition looks no further into a stream than this.
const PROBE_WINDOW: usize = 512;
/// How much unrecognised data is kept in case the other side's first bytes tell the protocol. Suricata waits as long.
const MAX_UNRECOGNISED: usize = 100_000;
/// How many unrecognised datagrams one side may send before the other's answer is no longer awaited.
const MAX_UNRECOGNISED_DATAGRAMS: u8 = 8;
/// How often a flow may change protocol. Each change recurses, and one segment can hold thousands of CONNECTs.
const MAX_SWITCHES: u8 = 8;

enum State {
    Undecided,
    Parsing(Box<dyn Parser>),
    Finished,
}

/// One direction of the flow.
#[derive(Default)]
struct Stream {
    pending: Pending,
    /// Its first bytes were no protocol's.
    unknown: bool,
    /// Bytes went missing before the protocol was known.
    gapped: bool,
    /// It has ended, or cannot be parsed further.
    stopped: bool,
    /// It ended before its sender had finished.
    is_cut: bool,
    datagrams: u8,
}

fn finding(id: ProtocolId) -> Finding {
    NamedProtocol::of(id).map_or(Finding::Failed, Finding::Found)
}

/// The application layer of one flow.
pub struct Session {
    state: State,
    streams: [Stream; 2],
    transactions: OpenTransactions,
    protocol: Option<ProtocolId>,
    findings: Findings,
    framers: Option<Box<[Framer; 2]>>,
    carrier: Carrier,
    ports: [u16; 2],
    /// Whether its first bytes may lie anywhere in a message.
    midstream: bool,
    reversed: bool,
    encrypted: bool,
    switches: u8,
}

impl Session {
    /// A flow of unknown protocol. `midstream` says that its TCP handshake was not seen.
    pub fn new(carrier: Carrier, client_port: u16, server_port: u16, midstream: bool) -> Session {
        Session {
            state: State::Undecided,
            streams: Default::default(),
            transactions: OpenTransactions::default(),
            protocol: None,
            findings: Findings::default(),
            framers: None,
            carrier,
            ports: [client_port, server_port],
            midstream,
            reversed: false,
            encrypted: false,
            switches: 0,
        }
    }

    /// A flow that another one announced.
    pub fn expected(expectation: Expectation) -> Session {
        let session = Session::new(Carrier::Tcp, 0, expectation.port(), false);
        let id = ProtocolId::App(AppProto::FtpData);
        let state = State::Parsing(protocols::data_channel(expectation));
        let flow = finding(id);
        Session {
            state,
            protocol: Some(id),
            findings: Findings { flow, directions: [flow; 2], original: None },
            ..session
        }
    }

    /// Takes the next bytes of a TCP stream, or one UDP datagram.
    pub fn handle_data(&mut self, cx: &mut Context, direction: Direction, data: &[u8]) {
        match self.state {
            _ if data.is_empty() || self.streams[direction as usize].stopped => {}
            State::Undecided => self.recognise(cx, direction, data, false),
            State::Parsing(_) => {
                self.observe(cx, direction, data);
                self.parse(cx, direction, data);
            }
            State::Finished => {}
        }
    }

    /// Notes that `missing` bytes of a TCP stream will never come.
    pub fn handle_gap(&mut self, cx: &mut Context, direction: Direction, missing: u64) {
        if let Some(framers) = &mut self.framers {
            framers[direction as usize].gap(missing);
        }
        let stream = &mut self.streams[direction as usize];
        let missing = stream.pending.gap(missing);
        if missing == 0 || stream.stopped {
            return;
        }
        // An unfinished piece is lost with the gap.
        let missing = missing.saturating_add(std::mem::take(&mut stream.pending).held().len() as u64);
        if matches!(self.state, State::Undecided) {
            stream.gapped = true;
            return self.reject(cx, direction);
        }
        // What follows is no beginning, and so says nothing about the protocol.
        if self.findings.directions[direction as usize] == Finding::Pending {
            self.findings.directions[direction as usize] = self.findings.flow;
        }
        self.drive(cx, direction, |parser, out, _| {
            if !parser.gap(out, missing) {
                out.cx.stats.lost_to_gaps += 1;
                out.stop();
            }
        });
    }

    /// Notes that a direction has gone quiet, so that nothing is put off in case more comes.
    pub fn handle_pause(&mut self, cx: &mut Context, direction: Direction) {
        self.drive(cx, direction, |parser, out, _| parser.pause(out));
    }

    /// Notes that a direction has no more bytes, and completes what is open in it.
    pub fn handle_end(&mut self, cx: &mut Context, mut direction: Direction) {
        if self.is_undecided() && !self.streams[direction as usize].pending.held().is_empty() {
            let was_reversed = self.reversed;
            self.recognise(cx, direction, &[], true);
            if self.reversed != was_reversed {
                direction = direction.opposite();
            }
        }
        if self.is_undecided() {
            self.streams[direction as usize].stopped = true;
            self.reject(cx, direction);
        } else if !self.streams[direction as usize].stopped {
            self.stop(cx, direction);
        }
    }

    /// The same for a direction whose sender had not finished, so that the files under way count as truncated.
    pub fn handle_cut(&mut self, cx: &mut Context, direction: Direction) {
        self.streams[direction as usize].is_cut = true;
        self.handle_end(cx, direction);
    }

    /// The protocol, once it is known, if [`AppProto`] has it.
    #[inline]
    pub fn proto(&self) -> Option<AppProto> {
        self.protocol?.app()
    }

    /// The protocol, once it is known, if [`AppProto`] lacks it.
    #[inline]
    pub fn named_protocol(&self) -> Option<NamedProtocol> {
        match self.findings.flow {
            Finding::Found(protocol) if protocol.row().id.app().is_none() => Some(protocol),
            _ => None,
        }
    }

    /// What recognition has found.
    #[inline]
    pub fn findings(&self) -> Findings {
        self.findings
    }

    /// How many transactions it has had since it last changed protocol.
    #[inline]
    pub fn transaction_count(&self) -> u64 {
        self.transactions.next_id - u64::from(self.transactions.first_id)
    }

    /// Whether recognition is still going on.
    #[inline]
    pub fn is_undecided(&self) -> bool {
        matches!(self.state, State::Undecided)
    }

    /// Whether nothing more will ever be parsed. Every transaction is then done.
    #[inline]
    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished)
    }

    /// Whether the rest of the flow is ciphertext, which is not worth searching.
    #[inline]
    pub fn is_encrypted(&self) -> bool {
        self.encrypted
    }

    /// Whether the last call found client and server to be the wrong way round, and swapped them.
    #[inline]
    pub fn take_reversed(&mut self) -> bool {
        std::mem::take(&mut self.reversed)
    }

    /// Bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        let parser = match &self.state {
            State::Parsing(parser) => size_of_val(&**parser) + parser.memory(),
            _ => 0,
        };
        let list = &self.transactions.list;
        parser
            + self.streams.iter().map(|stream| stream.pending.memory()).sum::<usize>()
            + self.framers.as_ref().map_or(0, |it| size_of_val(&**it) + it.iter().map(Framer::memory).sum::<usize>())
            + list.capacity() * size_of::<Transaction>()
            + list.iter().map(Transaction::memory).sum::<usize>()
    }

    /// Whether a datagram deserves a new session in a flow whose protocol was not recognised. A QUIC client may open
    /// another connection from the socket of one that was picked up in its middle.
    #[inline]
    pub fn is_reopened_by(datagram: &[u8]) -> bool {
        protocols::has_long_header(datagram)
    }

    /// Gives up the bodies that are under way, to free memory. Later messages are still parsed.
    ///
    /// Decompressors are freed at once. Every transaction that has a body becomes done, with what it has so far, so
    /// inspect the transactions and then call [`retire`](Self::retire), which frees the bodies.
    pub fn shed(&mut self, cx: &mut Context) {
        let bodies = |session: &Session, count: fn(&crate::Body) -> bool| {
            session.transactions.list.iter().flat_map(|it| &it.bodies).filter(|it| count(it)).count() as u64
        };
        let (counted, whole) = (cx.stats.bodies_truncated, bodies(self, |body| body.complete));
        for direction in Direction::BOTH {
            self.drive(cx, direction, |parser, out, _| parser.shed(out));
        }
        cx.stats.bodies_truncated = counted + bodies(self, |_| true) - whole;
        for transaction in self.transactions.list.iter_mut().filter(|transaction| !transaction.bodies.is_empty()) {
            transaction.close();
        }
    }

    /// Gives back the memory that it holds in case more comes. Call it when the flow has gone quiet.
    pub fn shrink(&mut self) {
        for stream in &mut self.streams {
            stream.pending.fit();
        }
        fit(&mut self.transactions.list);
        for transaction in &mut self.transactions.list {
            transaction.fit();
        }
    }

    /// The transactions that have not been retired, oldest first.
    #[inline]
    pub fn transactions(&self) -> &[Transaction] {
        &self.transactions.list
    }

    /// Recycles the transactions that are done in both directions. Call it after inspecting them.
    #[inline]
    pub fn retire(&mut self, cx: &mut Context) {
        self.retire_into(cx, Context::recycle);
    }

    /// Like [`retire`](Self::retire), but gives them to `take`, which may keep them for a while.
    #[inline]
    pub fn retire_into(&mut self, cx: &mut Context, take: impl FnMut(&mut Context, Transaction)) {
        if !self.transactions.list.is_empty() {
            self.transactions.retire(cx, take);
        }
    }

    /// Does what is done with a flow's bytes beside its parser.
    #[inline]
    fn observe(&mut self, cx: &mut Context, direction: Direction, data: &[u8]) {
        if cx.both_directions && self.findings.directions[direction as usize] == Finding::Pending {
            self.compare(cx, direction, data);
        }
        if let Some(id) = self.protocol.filter(|&id| cx.framed.contains(id))
            && let Some(cutter) = protocols::find(id).and_then(|protocol| protocol.frames)
        {
            let framer = &mut self.framers.get_or_insert_default()[direction as usize];
            cx.stats.oversized += u64::from(!framer.feed(cutter, self.carrier, direction, data, &mut cx.frames));
        }
    }

    /// A probe of `direction` that has yet to be given its bytes.
    fn probe(&self, direction: Direction) -> Probe<'static> {
        let is_last_resort = self.streams[direction.opposite() as usize].unknown;
        Probe { data: &[], carrier: self.carrier, direction, ports: self.ports, is_on_port: false, is_last_resort }
    }

    /// Looks at whether the first bytes of the second direction agree with the protocol that the first one told.
    fn compare(&mut self, cx: &mut Context, direction: Direction, data: &[u8]) {
        let Finding::Found(known) = self.findings.flow else { return };
        let probe = Probe { data: &data[..data.len().min(PROBE_WINDOW)], ..self.probe(direction) };
        let is_telling = self.carrier == Carrier::Tcp && known.row().evidence == Evidence::BothSides;
        self.findings.directions[direction as usize] = self.findings.flow;
        match is_telling.then(|| cx.table.recognise(probe, false)) {
            Some(Lookup::Found(other, _)) if other.id != known.row().id => {
                self.findings.directions[direction as usize] = finding(other.id);
                cx.raise("applayer_mismatch_protocol_both_directions");
            }
            Some(Lookup::Unknown) if !self.midstream => cx.raise("applayer_detect_protocol_only_one_direction"),
            _ => {}
        }
    }

    /// Starts the parser of a protocol that this direction's bytes have shown.
    fn accept(&mut self, cx: &mut Context, protocol: &Protocol, direction: Direction, data: &[u8]) {
        let parser = match cx.table.mode(protocol.id, self.carrier) {
            Mode::Parse => (protocol.parser)(),
            _ => Box::new(Unparsed),
        };
        if self.expects_tls() && protocol.id.app() != Some(AppProto::Tls) {
            cx.raise("applayer_unexpected_protocol");
        }
        self.findings.directions = [Finding::Pending; 2];
        self.findings.directions[direction as usize] = finding(protocol.id);
        self.start(cx, protocol.id, parser, direction, data);
    }

    /// Whether client and server are still a guess.
    fn is_reversible(&self) -> bool {
        self.protocol.is_none() && (self.midstream || self.carrier == Carrier::Udp)
    }

    /// Whether the flow has left a protocol that leads only to TLS.
    fn expects_tls(&self) -> bool {
        self.switches > 0 && self.protocol.is_some_and(|id| !matches!(id.name(), "http" | "proxy"))
    }

    fn recognise(&mut self, cx: &mut Context, direction: Direction, mut data: &[u8], is_final: bool) {
        let (blank, is_reversible) = (self.probe(direction), self.is_reversible());
        let stream = &mut self.streams[direction as usize];
        if !stream.unknown {
            if !stream.pending.held().is_empty() {
                stream.pending.hold(std::mem::take(&mut data));
            }
            let mut first = if data.is_empty() { stream.pending.held() } else { data };
            if self.carrier == Carrier::Tcp {
                first = &first[..first.len().min(PROBE_WINDOW)];
            }
            let is_final = is_final || first.len() >= PROBE_WINDOW;
            let probe = Probe { data: first, is_last_resort: blank.is_last_resort || is_final, ..blank };
            match cx.table.recognise(probe, is_final) {
                Lookup::Found(protocol, actual) if actual != direction && is_reversible => {
                    self.streams.swap(0, 1);
                    self.ports.swap(0, 1);
                    self.reversed = true;
                    return self.accept(cx, protocol, actual, data);
                }
                Lookup::Found(protocol, actual) => {
                    if actual != direction {
                        cx.raise("applayer_wrong_direction_first_data");
                    }
                    return self.accept(cx, protocol, direction, data);
                }
                Lookup::NeedMore => return stream.pending.hold(data),
                Lookup::Unknown => self.reject(cx, direction),
            }
        } else if self.carrier == Carrier::Udp
            && let Some(protocol) = cx.table.recognise_later(Probe { data, ..blank })
        {
            return self.accept(cx, protocol, direction, data);
        }
        let stream = &mut self.streams[direction as usize];
        match (&self.state, self.carrier) {
            (State::Finished, _) => {}
            (_, Carrier::Tcp) if stream.pending.held().len() + data.len() <= MAX_UNRECOGNISED => {
                stream.pending.hold(data)
            }
            (_, Carrier::Udp) if stream.datagrams < MAX_UNRECOGNISED_DATAGRAMS => stream.datagrams += 1,
            (_, carrier) => {
                if carrier == Carrier::Tcp {
                    cx.raise("applayer_proto_detection_skipped");
                }
                self.reject(cx, direction.opposite());
            }
        }
    }

    /// Notes that one side will not tell the protocol.
    fn reject(&mut self, cx: &mut Context, direction: Direction) {
        self.streams[direction as usize].unknown = true;
        if self.carrier == Carrier::Udp || !self.streams[direction as usize].stopped {
            self.findings.directions[direction as usize] = Finding::Failed;
        }
        if self.streams.iter().all(|stream| stream.unknown) {
            cx.stats.unrecognised += 1;
            if self.expects_tls() && self.findings.directions.contains(&Finding::Failed) {
                cx.raise("applayer_no_tls_after_starttls");
            }
            if self.findings.directions == [Finding::Failed; 2]
                || self.switches > 0 && self.findings.directions.contains(&Finding::Failed)
            {
                self.rename(None);
            }
            self.protocol = None;
            self.leave(State::Finished);
        }
    }

    fn rename(&mut self, id: Option<ProtocolId>) {
        if let Finding::Found(earlier) = std::mem::replace(&mut self.findings.flow, id.map_or(Finding::Failed, finding))
        {
            self.findings.original = Some(earlier);
        }
    }

    /// Gives a new parser what the other side sent earlier, and then this side's bytes.
    fn start(&mut self, cx: &mut Context, id: ProtocolId, parser: Box<dyn Parser>, direction: Direction, data: &[u8]) {
        cx.stats.recognised += 1;
        self.state = State::Parsing(parser);
        self.rename(Some(id));
        self.protocol = Some(id);
        for (direction, data) in [(direction.opposite(), &[][..]), (direction, data)] {
            let stream = &mut self.streams[direction as usize];
            let ended = std::mem::take(&mut stream.stopped);
            if std::mem::take(&mut stream.gapped) {
                self.drive(cx, direction, |parser, out, _| _ = parser.gap(out, 1));
            }
            if self.carrier == Carrier::Tcp && !self.streams[direction as usize].pending.held().is_empty() {
                let pending = std::mem::take(&mut self.streams[direction as usize].pending);
                self.observe(cx, direction, pending.held());
                self.streams[direction as usize].pending = pending;
                self.parse(cx, direction, &[]);
            }
            self.handle_data(cx, direction, data);
            if ended {
                self.handle_end(cx, direction);
            }
        }
    }

    fn parse(&mut self, cx: &mut Context, direction: Direction, mut data: &[u8]) {
        if self.carrier == Carrier::Udp {
            return self.drive(cx, direction, |parser, out, _| parser.datagram(out, data));
        }
        loop {
            let mut resumes = false;
            self.drive(cx, direction, |parser, out, pending| {
                let mut input = pending.feed(std::mem::take(&mut data));
                while parser.step(out, &mut input).is_some() && matches!(out.next, Next::Continue) {}
                resumes = matches!(out.next, Next::Resume | Next::Rename(_));
                if matches!(out.next, Next::Resume | Next::Rename(_) | Next::Recognise | Next::Switch(..)) {
                    input.defer();
                }
                pending.shrink();
            });
            if !resumes {
                return;
            }
            self.parse(cx, direction.opposite(), &[]);
        }
    }

    /// Calls the parser, if there is one, and does what it asks for.
    fn drive(
        &mut self,
        cx: &mut Context,
        direction: Direction,
        call: impl FnOnce(&mut dyn Parser, &mut Output, &mut Pending),
    ) {
        let (State::Parsing(parser), Some(protocol)) = (&mut self.state, self.protocol) else { return };
        let transactions = &mut self.transactions;
        let (carrier, port, framers) = (self.carrier, self.ports[1], &mut self.framers);
        let mut out = Output {
            cx,
            transactions,
            protocol,
            direction,
            next: Next::Continue,
            carrier,
            port,
            framers,
            is_whole: !self.streams[direction as usize].is_cut,
        };
        call(parser.as_mut(), &mut out, &mut self.streams[direction as usize].pending);
        if matches!(out.next, Next::Opaque | Next::Encrypted | Next::Recognise | Next::Switch(..)) {
            out.in_direction(direction.opposite(), |out| parser.pause(out));
        }
        match out.next {
            Next::Continue | Next::Resume => {}
            Next::Rename(id) if self.findings.flow == finding(id) => {}
            Next::Rename(id) => {
                self.rename(Some(id));
                self.findings.directions = [self.findings.flow; 2];
            }
            Next::Stop if self.streams[direction as usize].stopped => {}
            Next::Stop => {
                self.streams[direction as usize].is_cut = true;
                self.streams[direction as usize].pending = Pending::default();
                self.stop(cx, direction);
            }
            Next::Opaque => self.leave(State::Finished),
            Next::Encrypted => {
                self.encrypted = true;
                self.leave(State::Finished);
            }
            Next::Recognise | Next::Switch(..) if self.switches == MAX_SWITCHES => {
                cx.stats.switches_refused += 1;
                self.leave(State::Finished);
            }
            Next::Recognise => {
                // What the other side has waiting was sent before the rest of this side's piece.
                let later = std::mem::take(&mut self.streams[direction as usize].pending);
                self.findings.directions = [Finding::Pending; 2];
                self.switches += 1;
                self.leave(State::Undecided);
                for stream in &mut self.streams {
                    stream.unknown = stream.stopped;
                }
                if !self.streams[direction.opposite() as usize].pending.held().is_empty() {
                    self.recognise(cx, direction.opposite(), &[], false);
                }
                self.handle_data(cx, direction, later.held());
            }
            Next::Switch(id, parser) => {
                self.switches += 1;
                self.findings.directions = [finding(id); 2];
                self.leave(State::Undecided);
                self.start(cx, id, parser, direction, &[]);
            }
        }
    }

    fn stop(&mut self, cx: &mut Context, direction: Direction) {
        self.streams[direction as usize].stopped = true;
        self.drive(cx, direction, |parser, out, pending| {
            if out.is_whole && pending.is_under_way() {
                out.unsure();
            }
            parser.end(out, std::mem::take(pending).held());
            out.next = Next::Continue;
        });
        self.transactions.end(direction);
        if self.streams.iter().all(|stream| stream.stopped) {
            self.leave(State::Finished);
        }
    }

    /// Drops the parser and closes its transactions.
    fn leave(&mut self, state: State) {
        self.framers = None;
        if matches!(state, State::Undecided) {
            self.transactions.first_id = self.transactions.next_id.try_into().unwrap_or(u32::MAX);
        }
        self.state = state;
        for transaction in &mut self.transactions.list {
            transaction.close();
        }
        if self.is_finished() {
            self.streams = Default::default();
        }
    }
}
