//! Scripted flows, and what a session makes of them. The fuzzers use this too.

use weir_protocols::{Body, Carrier, Config, Context, Counters, Expectation, Session, Stats};
use weir_rules::Direction::{ToClient, ToServer};
use weir_rules::{AppProto, Buffer, Direction};

#[derive(Clone)]
pub(crate) enum Event {
    Data(Direction, Vec<u8>),
    Gap(Direction, u64),
}

#[derive(Clone)]
pub(crate) struct Flow {
    pub(crate) carrier: Carrier,
    pub(crate) port: u16,
    pub(crate) midstream: bool,
    pub(crate) reads_proxied_hellos: bool,
    pub(crate) by_port: bool,
    pub(crate) events: Vec<Event>,
}

/// A transaction as it was when it was retired.
#[derive(Debug, PartialEq)]
pub(crate) struct Retired {
    pub(crate) id: u64,
    pub(crate) fields: Vec<(Buffer, Direction, Vec<u8>)>,
    pub(crate) bodies: Vec<Body>,
    pub(crate) context: serde_json::Value,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) proto: Option<AppProto>,
    pub(crate) name: Option<&'static str>,
    pub(crate) encrypted: bool,
    pub(crate) reversed: bool,
    pub(crate) transactions: Vec<Retired>,
    pub(crate) expectation: Option<Expectation>,
    pub(crate) peak_memory: usize,
    pub(crate) stats: Stats,
    pub(crate) ambiguities: u64,
    pub(crate) unsure: u64,
    pub(crate) counters: Counters,
}

impl Flow {
    pub(crate) fn tcp(port: u16) -> Flow {
        Flow {
            carrier: Carrier::Tcp,
            port,
            midstream: false,
            reads_proxied_hellos: false,
            by_port: false,
            events: Vec::new(),
        }
    }

    pub(crate) fn udp(port: u16) -> Flow {
        Flow { carrier: Carrier::Udp, ..Flow::tcp(port) }
    }

    pub(crate) fn then(mut self, event: Event) -> Flow {
        self.events.push(event);
        self
    }

    pub(crate) fn client(self, data: impl AsRef<[u8]>) -> Flow {
        self.then(Event::Data(ToServer, data.as_ref().to_vec()))
    }

    pub(crate) fn server(self, data: impl AsRef<[u8]>) -> Flow {
        self.then(Event::Data(ToClient, data.as_ref().to_vec()))
    }

    /// Runs it in segments of an Ethernet's size.
    pub(crate) fn run(&self) -> Outcome {
        self.run_in(Session::new(self.carrier, 40_000, self.port, self.midstream), 1448)
    }

    /// Runs it as the sensor does, with TCP data cut into pieces.
    pub(crate) fn run_in(&self, mut session: Session, piece: usize) -> Outcome {
        let settings =
            serde_json::json!({ "by_port": self.by_port, "proxy": { "client_hello": self.reads_proxied_hellos } });
        let mut cx = Context::with_all_protocols(&Config::default(), &serde_json::from_value(settings).unwrap());
        let mut interest = weir_protocols::Interest::default();
        interest.named_buffers = weir_protocols::protocol_names().collect();
        (interest.frames, interest.logs) = (
            interest.named_buffers.iter().copied().filter(|&name| name != "tls").collect(),
            weir_protocols::log_types().filter(|&name| name != "quic").collect(),
        );
        cx.set_interest(&interest);
        cx.count_ambiguities();
        let mut outcome = Outcome::default();
        let actual = |direction: Direction, reversed| if reversed { direction.opposite() } else { direction };
        for event in &self.events {
            match *event {
                Event::Data(direction, ref data) => {
                    for piece in data.chunks(if self.carrier == Carrier::Tcp { piece } else { usize::MAX }) {
                        session.handle_data(&mut cx, actual(direction, outcome.reversed), piece);
                        outcome.collect(&mut session, &mut cx);
                    }
                }
                Event::Gap(direction, missing) => {
                    session.handle_gap(&mut cx, actual(direction, outcome.reversed), missing)
                }
            }
        }
        for direction in Direction::BOTH {
            session.handle_end(&mut cx, actual(direction, outcome.reversed));
            outcome.collect(&mut session, &mut cx);
        }
        assert!(session.is_finished() && session.transactions().is_empty(), "an ended flow has nothing open");
        outcome.transactions.sort_by_key(|transaction| transaction.id);
        Outcome {
            proto: session.proto(),
            name: session.proto().map(AppProto::name).or(session.named_protocol().map(|it| it.name())),
            encrypted: session.is_encrypted(),
            stats: cx.stats().clone(),
            ambiguities: cx.ambiguities(),
            unsure: cx.unsure(),
            counters: cx.counters().clone(),
            ..outcome
        }
    }

    /// Asserts that pieces of this size give what whole segments do. The bytes past an HTTP message's declared end may go
    /// to another transaction, so it compares only those before such a message.
    pub(crate) fn assert_same_in(&self, piece: usize) -> Outcome {
        let [whole, cut] = [usize::MAX, piece]
            .map(|piece| self.run_in(Session::new(self.carrier, 40_000, self.port, self.midstream), piece));
        assert_eq!((whole.name, whole.encrypted, whole.reversed), (cut.name, cut.encrypted, cut.reversed));
        let has_excess = |transaction: &Retired| {
            let mut fields = transaction.fields.iter();
            fields.any(|(buffer, _, value)| *buffer == Buffer::Event && value.ends_with(b"_body_unexpected"))
        };
        let sure = whole.transactions.iter().position(has_excess).unwrap_or(usize::MAX);
        let [ours, theirs] = [&whole, &cut].map(|outcome| Vec::from_iter(outcome.transactions.iter().take(sure)));
        assert_eq!(ours, theirs, "in pieces of {piece}");
        whole
    }
}

impl Outcome {
    fn collect(&mut self, session: &mut Session, cx: &mut Context) {
        self.reversed ^= session.take_reversed();
        cx.frames().clear();
        self.expectation = cx.take_expectation().or(self.expectation.take());
        self.peak_memory = self.peak_memory.max(session.memory());
        for transaction in session.transactions().iter().filter(|it| it.is_done(ToServer) && it.is_done(ToClient)) {
            // Suricata's shape, with every option, must not panic either.
            let options =
                serde_json::from_str(r#"{ "extended": true, "passwords": true, "payload_base64": true }"#).unwrap();
            let mut view = weir_protocols::View::new(&options);
            view.is_suricata = true;
            transaction.describe(&view, &mut weir_protocols::Members::default());
            let mut context = b"{\"\":0".to_vec();
            transaction.write_context(&mut context);
            context.push(b'}');
            let mut context: serde_json::Value = serde_json::from_slice(&context).expect("the record is JSON");
            context.as_object_mut().unwrap().remove("");
            let fields = (0..transaction.field_count()).map(|index| transaction.field(index));
            self.transactions.push(Retired {
                id: transaction.id(),
                fields: fields.map(|(buffer, direction, value)| (buffer, direction, value.to_vec())).collect(),
                bodies: transaction.bodies().to_vec(),
                context,
            });
        }
        session.retire(cx);
    }
}
