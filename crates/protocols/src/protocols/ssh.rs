//! SSH (RFC 4253), up to the new keys. The whole exchange is one transaction.

use crate::formats::text::{chomp, md5_hex, push_all, split_once};
use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    evidence: Evidence::BothSides,
    log: Log::from(Source::Client, "ssh"),
    describe,
    frames: Some(frames),
    ..Protocol::new(
        App(AppProto::Ssh),
        TCP,
        |probe| probe.starts_with(&[b"SSH-"], probe.direction),
        || Box::<Ssh>::default(),
    )
};

/// Section 4.2 allows 255 bytes. The rest of a longer banner is left out.
const MAX_BANNER: usize = 256;
/// Section 6.1.
const MAX_PACKET: usize = 35_000;
const KEXINIT: u8 = 20;
const NEWKEYS: u8 = 21;

/// The HASSH string and its hash, for each direction.
const HASSH: [(Buffer, Buffer); 2] =
    [(Buffer::HasshString, Buffer::Hassh), (Buffer::HasshServerString, Buffer::HasshServer)];

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Banner,
    LongBanner,
    Packets,
    Encrypted,
}

#[derive(Default)]
struct Ssh {
    states: [State; 2],
    transaction: Option<u64>,
}

impl Parser for Ssh {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let direction = out.direction;
        let state = &mut self.states[out.index()];
        match *state {
            State::Banner | State::LongBanner => {
                let line = input.line(MAX_BANNER)?;
                if *state == State::Banner {
                    // A server may send other lines first.
                    let transaction = out.current(&mut self.transaction);
                    let Some(banner) = chomp(line).strip_prefix(b"SSH-") else {
                        transaction.event(direction, "ssh.invalid_banner");
                        return Some(());
                    };
                    transaction.note("banner", b"");
                    if transaction.all_noted("banner").count() == 2
                        && !transaction.wants(Buffer::Hassh)
                        && !transaction.wants(Buffer::HasshServer)
                    {
                        transaction.note(crate::transaction::TOLD, b"");
                    }
                    transaction.event_if(!banner.contains(&b'-'), direction, "ssh.invalid_banner");
                    transaction.event_if(!line.ends_with(b"\n"), direction, "ssh.long_banner");
                    let (protocol, software) = split_once(banner, b'-').unwrap_or((banner, b""));
                    transaction.keep(Buffer::SshProtocol, direction, protocol);
                    transaction.keep(
                        Buffer::SshSoftware,
                        direction,
                        split_once(software, b' ').map_or(software, |(name, _comment)| name),
                    );
                }
                *state = if line.ends_with(b"\n") { State::Packets } else { State::LongBanner };
            }
            State::Packets => {
                let header: [u8; 6] = input.peek()?;
                let length = 4 + big_endian(&header[..4]) as usize;
                match header[5] {
                    _ if !(6..=MAX_PACKET).contains(&length) => {
                        out.current(&mut self.transaction).event_if(length < 6, direction, "ssh.invalid_record");
                        out.fail();
                    }
                    KEXINIT => _ = add_hassh(out.current(&mut self.transaction), direction, &input.take(length)?[6..]),
                    NEWKEYS => *state = State::Encrypted,
                    _ => input.skip(length as u64),
                }
                if self.states == [State::Encrypted; 2] {
                    out.next = Next::Encrypted;
                }
            }
            State::Encrypted => _ = input.some(usize::MAX)?,
        }
        Some(())
    }

    fn gap(&mut self, out: &mut Output, _missing: u64) -> bool {
        self.states[out.index()] == State::Encrypted
    }
}

/// HASSH is the key exchange, cipher, MAC and compression lists that one side offers for its own direction.
fn add_hassh(transaction: &mut Transaction, direction: Direction, kexinit: &[u8]) -> Option<()> {
    let (string, hash) = HASSH[direction as usize];
    if !HASSH.iter().any(|&(string, hash)| transaction.wants(string) || transaction.wants(hash)) {
        return None;
    }
    let mut reader = Reader::at(kexinit, 16)?;
    let mut lists = [&[][..]; 8];
    for list in &mut lists {
        *list = reader.prefixed(4)?;
    }
    let own = |first: usize| lists[first + direction as usize];
    let span = transaction.store_with(|out| push_all(out, &[lists[0], b";", own(2), b";", own(4), b";", own(6)]));
    transaction.keep_span(string, direction, span);
    transaction.keep(hash, direction, &md5_hex(transaction.get(span)));
    Some(())
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.section("ssh", |m| {
        for (name, direction) in [("client", ToServer), ("server", ToClient)] {
            let (value, (string, hash)) =
                (|buffer| transaction.values(buffer, direction).next(), HASSH[direction as usize]);
            m.section(name, |m| {
                m.maybe("proto_version", value(Buffer::SshProtocol));
                m.maybe("software_version", value(Buffer::SshSoftware));
                m.section("hassh", |m| {
                    m.maybe("hash", value(hash));
                    m.maybe("string", value(string));
                });
            });
        }
    });
}

const FRAMES: [&str; 3] = ["ssh.record.pdu", "ssh.record.hdr", "ssh.record.data"];

fn frames(data: &[u8], cut: &mut Cut) -> Option<usize> {
    if cut.is_first {
        return memchr::memchr(b'\n', data).map(|end| end + 1);
    }
    cut.message(FRAMES, data, 6, 4 + Reader(data).be32()? as usize)
}
