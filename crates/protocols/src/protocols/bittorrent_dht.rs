//! BitTorrent's distributed hash table (BEP 5). Each message is a transaction.

use std::net::IpAddr;

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    log: Log::from(Source::Packet, "bittorrent_dht"),
    describe,
    ..Protocol::new(Named("bittorrent-dht"), UDP, recognise, || Box::new(Dht))
};

fn recognise(probe: &Probe) -> Recognition {
    Recognition::when(
        [&b"d1:ad"[..], b"d1:rd", b"d2:ip", b"d1:el"].iter().any(|start| probe.data.starts_with(start)),
        probe.direction,
    )
}

/// One bencoded value, with its markers.
#[derive(Clone, Copy)]
struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// Takes the first value off `data`. Nesting is counted, and needs no recursion.
    fn split(data: &mut &'a [u8]) -> Option<Value<'a>> {
        let (mut at, mut depth) = (0, 0usize);
        loop {
            let rest = data.get(at..)?;
            at += match rest.first()? {
                b'd' | b'l' => {
                    depth += 1;
                    1
                }
                b'e' => {
                    depth = depth.checked_sub(1)?;
                    1
                }
                b'i' => memchr::memchr(b'e', rest)? + 1,
                _ => {
                    let colon = memchr::memchr(b':', rest)?;
                    colon + 1 + usize::from(str::from_utf8(&rest[..colon]).ok()?.parse::<u16>().ok()?)
                }
            };
            if depth == 0 {
                return data.split_off(..at).map(Value);
            }
        }
    }

    fn items(self) -> impl Iterator<Item = Value<'a>> {
        let mut rest = if let [b'd' | b'l', rest @ ..] = self.0 { rest } else { &[] };
        std::iter::from_fn(move || Value::split(&mut rest))
    }

    fn get(self, key: &str) -> Option<Value<'a>> {
        let mut items = self.items();
        loop {
            if let (name, value) = (items.next()?, items.next()?)
                && name.bytes() == Some(key.as_bytes())
            {
                return Some(value);
            }
        }
    }

    fn bytes(self) -> Option<&'a [u8]> {
        self.0[0].is_ascii_digit().then(|| self.0.splitn(2, |&byte| byte == b':').nth(1))?
    }

    fn number(self) -> Option<u64> {
        str::from_utf8(self.0.strip_prefix(b"i")?.strip_suffix(b"e")?).ok()?.parse().ok()
    }
}

struct Dht;

impl Parser for Dht {
    fn datagram(&mut self, out: &mut Output, data: &[u8]) {
        match Value::split(&mut &*data).filter(|message| message.get("t").is_some() && message.get("y").is_some()) {
            Some(message) => out.message(|transaction, _| transaction.note("message", message.0)),
            // Peers speak uTP on the same port.
            None if !data.starts_with(b"d") => {}
            None => {
                out.cx.stats.malformed += 1;
                out.message(|transaction, direction| {
                    transaction.note("message", b"d1:t0:e");
                    transaction.event(direction, "bittorrent-dht.malformed_packet");
                });
            }
        }
    }
}

fn endpoint(m: &mut Members, bytes: &[u8]) {
    let Some((address, port)) = bytes.split_last_chunk() else { return };
    let address = <[u8; 4]>::try_from(address).map(IpAddr::from).or(<[u8; 16]>::try_from(address).map(IpAddr::from));
    m.maybe("ip", address.ok().map(|it| it.to_string()));
    m.number("port", u16::from_be_bytes(*port));
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    let Some(message) = transaction.noted("message").map(Value) else { return };
    let hex = |m: &mut Members, name, value: Option<Value>| {
        if let Some(bytes) = value.and_then(Value::bytes) {
            m.hex(name, bytes, "")
        }
    };
    members.object("bittorrent_dht", |m| {
        hex(m, "transaction_id", message.get("t"));
        hex(m, "client_version", message.get("v"));
        m.maybe("request_type", message.get("q").and_then(Value::bytes));
        if let Some(error) = message.get("e") {
            m.object("error", |m| {
                m.maybe_number("num", error.items().next().and_then(Value::number));
                m.maybe("msg", error.items().nth(1).and_then(Value::bytes));
            });
        }
        for (title, body) in [("request", message.get("a")), ("response", message.get("r"))] {
            let Some(body) = body else { continue };
            m.object(title, |m| {
                for name in ["id", "target", "info_hash", "token"] {
                    hex(m, name, body.get(name));
                }
                for name in ["implied_port", "port"] {
                    m.maybe_number(name, body.get(name).and_then(Value::number));
                }
                for (name, size) in [("nodes", 26), ("nodes6", 38)] {
                    m.objects(
                        name,
                        body.get(name).and_then(Value::bytes).unwrap_or_default().chunks_exact(size),
                        |m, node| {
                            m.hex("id", &node[..20], "");
                            endpoint(m, &node[20..]);
                        },
                    );
                }
                m.objects(
                    "values",
                    body.get("values").into_iter().flat_map(Value::items).filter_map(Value::bytes),
                    endpoint,
                );
            });
        }
    });
}
