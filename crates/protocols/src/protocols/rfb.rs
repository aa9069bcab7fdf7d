//! The handshake of RFB, which VNC speaks (RFC 6143). It is one transaction.

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Client, "rfb"),
    describe,
    ..Protocol::new(
        Named("rfb"),
        TCP,
        |probe| probe.starts_with(&[b"RFB 00"], probe.direction),
        || Box::<Rfb>::default(),
    )
};

const MAX_TEXT: usize = 4096;
const NO_SECURITY: u64 = 1;
const VNC_SECURITY: u64 = 2;

/// The message that comes next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Step {
    #[default]
    ServerVersion,
    ClientVersion,
    Offer,
    Choice,
    ServersChoice,
    Challenge,
    Answer,
    Outcome,
    Reason,
    ClientInit,
    ServerInit,
}

#[derive(Default)]
struct Rfb {
    step: Step,
    transaction: Option<u64>,
    minor: u8,
}

impl Parser for Rfb {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        use Step::*;
        let (direction, sender) = (
            out.direction,
            if matches!(self.step, ClientVersion | Choice | Answer | ClientInit) { ToServer } else { ToClient },
        );
        input.peek::<1>()?;
        let length = match self.step {
            _ if direction != sender => 0,
            ServerVersion | ClientVersion => 12,
            Offer => 1 + usize::from(input.peek::<1>()?[0]),
            Choice | ClientInit => 1,
            ServersChoice | Outcome => 4,
            Challenge | Answer => 16,
            Reason => 4 + big_endian(input.look(4)?) as usize,
            ServerInit => 24 + big_endian(&input.look(24)?[20..]) as usize,
        };
        let message = input.take(length.min(MAX_TEXT))?;
        if out.wants_frames() && length > 0 {
            out.frame("rfb.pdu", message);
        }
        let transaction = out.current(&mut self.transaction);
        let next = match length {
            0 => Err("rfb.confused_state"),
            MAX_TEXT.. => Err("rfb.too_long_string"),
            _ => self.take(transaction, direction, message),
        };
        if let Err(event) = next {
            transaction.event(direction, event);
        }
        match next {
            Ok(Some(step)) => self.step = step,
            _ => {
                transaction.close();
                out.next = Next::Opaque;
            }
        }
        Some(())
    }
}

impl Rfb {
    /// Notes one message, and gives the next step or an oddity.
    fn take(
        &mut self,
        transaction: &mut Transaction,
        direction: Direction,
        message: &[u8],
    ) -> Result<Option<Step>, &'static str> {
        use Step::*;
        let number = big_endian(message);
        let mut noting = |name, next| {
            transaction.note(name, message);
            next
        };
        Ok(match self.step {
            ServerVersion | ClientVersion if !message.starts_with(b"RFB ") => return Err("rfb.malformed_message"),
            ServerVersion => noting("server_protocol_version", Some(ClientVersion)),
            ClientVersion => {
                self.minor = message[10];
                noting("client_protocol_version", Some(if message[8..11] == *b"003" { ServersChoice } else { Offer }))
            }
            Offer => Some(if message[0] == 0 { Reason } else { Choice }),
            Choice | ServersChoice => {
                transaction.note_number("security_type", number);
                transaction.named_number("rfb.sectype", direction, number);
                Some(match number {
                    0 => Reason,
                    NO_SECURITY if self.minor == b'8' => Outcome,
                    NO_SECURITY => ClientInit,
                    VNC_SECURITY => Challenge,
                    _ => return Err("rfb.unimplemented_security_type"),
                })
            }
            Challenge => noting("challenge", Some(Answer)),
            Answer => noting("response", Some(Outcome)),
            Outcome => {
                transaction.note_number("result", number);
                transaction.named_number("rfb.secresult", direction, number.min(3));
                match number {
                    0 => Some(ClientInit),
                    1 | 2 => (self.minor == b'8').then_some(Reason),
                    _ => return Err("rfb.unknown_security_result"),
                }
            }
            Reason => {
                transaction.note("server_security_failure_reason", &message[4..]);
                None
            }
            ClientInit => noting("shared", Some(ServerInit)),
            ServerInit => {
                transaction.note("screen", message);
                transaction.named("rfb.name", direction, &message[24..]);
                None
            }
        })
    }
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.object("rfb", |m| {
        for name in ["server_protocol_version", "client_protocol_version"] {
            if let Some(version) = transaction.noted(name) {
                m.object(name, |m| {
                    m.maybe("major", version.get(4..7));
                    m.maybe("minor", version.get(8..11));
                });
            }
        }
        m.object("authentication", |m| {
            m.noted_numbers(transaction, &["security_type"]);
            m.section("vnc", |m| {
                for name in ["challenge", "response"] {
                    if let Some(value) = transaction.noted(name) {
                        m.hex(name, value, "");
                    }
                }
            });
            if let Some(result) = transaction.noted_number("result") {
                m.label("security_result", &[("OK", 0), ("FAIL", 1), ("TOOMANY", 2)], result);
            }
        });
        m.noted_texts(transaction, &["server_security_failure_reason"]);
        if let Some(shared) = transaction.noted("shared") {
            m.boolean("screen_shared", shared != [0]);
        }
        let Some((screen, name)) = transaction.noted("screen").and_then(|it| it.split_at_checked(24)) else { return };
        m.object("framebuffer", |m| {
            m.number("width", big_endian(&screen[..2]));
            m.number("height", big_endian(&screen[2..4]));
            m.text("name", name);
            m.object("pixel_format", |m| {
                m.boolean("big_endian", screen[6] != 0);
                m.boolean("true_color", screen[7] != 0);
                for (name, at) in [
                    ("bits_per_pixel", 4..5),
                    ("depth", 5..6),
                    ("red_max", 8..10),
                    ("green_max", 10..12),
                    ("blue_max", 12..14),
                    ("red_shift", 14..15),
                    ("green_shift", 15..16),
                    ("blue_shift", 16..17),
                ] {
                    m.number(name, big_endian(&screen[at]));
                }
            });
        });
    });
}
