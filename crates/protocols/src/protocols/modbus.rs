//! Modbus over TCP (Modbus Application Protocol 1.1b3). A request with its response is a transaction.

use weir_rules::vocabulary::modbus_access::*;

use crate::parser::prelude::*;

pub(super) static PROTOCOL: Protocol = Protocol {
    ports: &[502],
    evidence: Evidence::Port,
    log: Log::from(Source::Client, "modbus"),
    describe,
    ..Protocol::new(Named("modbus"), TCP, recognise, || Box::<Modbus>::default())
};

const HEADER: usize = 7;
const MAX_UNANSWERED: usize = 256;
const EXCEPTION: u8 = 0x80;
/// Each function's number, its name in logs, its kind of access and the most items that it may cover.
#[rustfmt::skip]
const FUNCTIONS: [(u8, &str, u64, u16); 19] = [
    (1, "RdCoils", READ | COILS, 2000), (2, "RdDiscreteInputs", READ | DISCRETES, 2000),
    (3, "RdHoldRegs", READ | HOLDING, 125), (4, "RdInputRegs", READ | INPUT, 125), (5, "WrSingleCoil", WRITE | COILS, 1),
    (6, "WrSingleReg", WRITE | HOLDING, 1), (7, "RdExcStatus", 0, 0), (8, "Diagnostic", 0, 0),
    (11, "GetCommEventCtr", 0, 0), (12, "GetCommEventLog", 0, 0), (15, "WrMultCoils", WRITE | COILS, 1968),
    (16, "WrMultRegs", WRITE | HOLDING, 123), (17, "ReportServerID", 0, 0), (20, "RdFileRec", 0, 0),
    (21, "WrFileRec", 0, 0), (22, "MaskWrReg", WRITE | HOLDING, 1), (23, "RdWrMultRegs", READ | WRITE | HOLDING, 125),
    (24, "RdFIFOQueue", 0, 0), (43, "MEI", 0, 0),
];
const CATEGORIES: Names = &[("PUBLIC_ASSIGNED", 1), ("PUBLIC_UNASSIGNED", 2), ("USER_DEFINED", 4), ("RESERVED", 8)];
const ACCESSES: Names = &[
    ("READ", READ),
    ("WRITE", WRITE),
    ("DISCRETES", DISCRETES),
    ("COILS", COILS),
    ("INPUT", INPUT),
    ("HOLDING", HOLDING),
];
#[rustfmt::skip]
const EXCEPTIONS: Names = &[
    ("IllegalFunction", 1), ("IllegalDataAddr", 2), ("IllegalDataValue", 3), ("ServerDeviceFail", 4), ("Ack", 5),
    ("ServerDeviceBusy", 6), ("NegAck", 7), ("MemParityErr", 8), ("GatewayPathUnavailable", 10),
    ("GatewayTargetFailToResp", 11),
];

fn recognise(probe: &Probe) -> Recognition {
    match probe.data {
        [_, _, 0, 0, 0, 2..=254, ..] => Recognition::Yes(probe.direction),
        data if data.len() < 6 => Recognition::More,
        _ => Recognition::No,
    }
}

fn function(code: u8) -> Option<(u8, &'static str, u64, u16)> {
    FUNCTIONS.into_iter().find(|function| function.0 == code)
}

fn category(code: u8, data: &[u8]) -> u64 {
    match (code, Reader(data).be16()) {
        (8, Some(19 | 21..)) | (9 | 10 | 13 | 14 | 41 | 42 | 90 | 91 | 125..=127, _) => 8,
        (65..=72 | 100..=110, _) => 4,
        _ => {
            if function(code).is_some() {
                1
            } else {
                2
            }
        }
    }
}

#[derive(Default)]
struct Modbus {
    /// The identifier and the transaction of each request that awaits its response.
    unanswered: Vec<([u8; 2], u64)>,
}

impl Parser for Modbus {
    fn step(&mut self, out: &mut Output, input: &mut Input) -> Option<()> {
        let [a, b, c, d, high, low] = input.peek()?;
        let message = input.take(6 + usize::from(u16::from_be_bytes([high, low])))?;
        let Some([code, data @ ..]) = message.get(HEADER..).filter(|_| high == 0) else {
            out.malformed("modbus.invalid_length");
            return Some(());
        };
        if !out.is_read() {
            return Some(());
        }
        let direction = out.direction;
        let evicted = out.make_room(&mut self.unanswered, MAX_UNANSWERED + out.index());
        evicted.and_then(|oldest| out.transactions.any(oldest.1)).map(Transaction::close);
        let index = self.unanswered.iter().position(|request| direction == ToClient && request.0 == [a, b]);
        let transaction = out.current(&mut index.map(|index| self.unanswered.remove(index).1));
        transaction.event_if(evicted.is_some(), direction, "modbus.flooded");
        transaction.event_if([c, d] != [0, 0], direction, "modbus.invalid_protocol_id");
        transaction.event_if(*code == 0, direction, "modbus.invalid_function_code");
        transaction.note(["request", "response"][direction as usize], message);
        if direction == ToServer {
            let is_short = request(transaction, message[6], *code, data).is_none();
            transaction.event_if(is_short, ToServer, "modbus.invalid_length");
            transaction.finish(ToServer);
            self.unanswered.push(([a, b], transaction.id()));
            return Some(());
        }
        // A write is answered with its own address and its value or count.
        let is_other = matches!(code, 5 | 6 | 15 | 16)
            && transaction.noted("request").is_some_and(|it| it.get(8..12) != data.get(..4));
        transaction.event_if(is_other, ToClient, "modbus.value_mismatch");
        transaction.event_if(index.is_none(), ToClient, "modbus.unsolicited_response");
        transaction.event_if(
            code & EXCEPTION != 0 && name_of(EXCEPTIONS, big_endian(data)).is_none(),
            ToClient,
            "modbus.invalid_exception_code",
        );
        transaction.close();
        Some(())
    }

    fn memory(&self) -> usize {
        self.unanswered.capacity() * size_of::<([u8; 2], u64)>()
    }
}

fn request(transaction: &mut Transaction, unit: u8, code: u8, data: &[u8]) -> Option<()> {
    for (name, value) in
        [("modbus.unit", unit.into()), ("modbus.function", code.into()), ("modbus.category", category(code, data))]
    {
        transaction.named_number(name, ToServer, value);
    }
    let mut reader = Reader(data);
    if code == 8 {
        transaction.named_number("modbus.subfunction", ToServer, reader.be16()?);
    }
    let Some((_, _, access, most @ 1..)) = function(code) else { return Some(()) };
    // Rules count addresses from 1.
    let add = |transaction: &mut Transaction, access: u64, address: u16, items: std::ops::Range<u32>, value: u16| {
        transaction.named_with("modbus.access", ToServer, |out| {
            out.push(access as u8);
            out.extend(
                [items.start + 1, items.end]
                    .iter()
                    .flat_map(|item| (u32::from(address) + item).to_be_bytes())
                    .chain(value.to_be_bytes()),
            );
        })
    };
    let (mut address, mut count) = (reader.be16()?, reader.be16()?);
    if most == 1 {
        transaction.event_if(code == 5 && !matches!(count, 0 | 0xff00), ToServer, "modbus.invalid_value");
        add(transaction, access, address, 0..1, if code == 5 { count.min(1) } else { count });
        return Some(());
    }
    transaction.event_if(!(1..=most).contains(&count), ToServer, "modbus.invalid_value");
    if access & READ != 0 {
        add(transaction, access & !WRITE, address, 0..count.into(), 0);
    }
    if access & WRITE == 0 {
        return Some(());
    }
    if access & READ != 0 {
        address = reader.be16()?;
        count = reader.be16()?;
    }
    let values = reader.prefixed(1)?;
    for item in 0..usize::from(count.min(most)) {
        let value = if access & COILS != 0 {
            (values.get(item / 8)? >> (item % 8) & 1).into()
        } else {
            Reader::at(values, 2 * item)?.be16()?
        };
        add(transaction, access & !READ, address, item as u32..item as u32 + 1, value);
    }
    Some(())
}

fn describe(transaction: &Transaction, _: &View, members: &mut Members) {
    members.object("modbus", |m| {
        m.number("id", transaction.id() + 1);
        for side in ["request", "response"] {
            if let Some(message) = transaction.noted(side) {
                m.object(side, |m| describe_message(m, side == "request", Reader(message)));
            }
        }
    });
}

fn describe_message(m: &mut Members, is_request: bool, mut message: Reader) -> Option<()> {
    let joined = |names: Names, bits: u64| {
        Some(names.iter().filter(|it| it.1 & bits != 0).map(|it| it.0).collect::<Vec<_>>().join(" | "))
            .filter(|_| bits != 0)
            .unwrap_or("NONE".into())
    };
    m.number("transaction_id", message.be16()?);
    m.number("protocol_id", message.be16()?);
    m.number("unit_id", message.take(3)?[2]);
    let raw = message.u8()?;
    let (code, name, access, most) = function(raw & !EXCEPTION).unwrap_or((raw, "Unknown", 0, 0));
    m.number("function_raw", raw);
    m.text("function_code", name);
    let extent = match most {
        1 => " | SINGLE",
        2.. if access & WRITE != 0 => " | MULTIPLE",
        _ => "",
    };
    m.text("access_type", joined(ACCESSES, access) + extent);
    m.text("category", joined(CATEGORIES, if is_request { category(code, message.0) } else { 0 }));
    let pair = |m: &mut Members, title, second, mut data: Reader| {
        m.object(title, |m| {
            m.maybe_number("address", data.be16());
            m.maybe_number(second, data.be16());
        })
    };
    match (access & (READ | WRITE), is_request) {
        _ if raw & EXCEPTION != 0 => m.object("exception", |m| {
            m.number("raw", big_endian(message.0));
            m.text("code", name_of(EXCEPTIONS, big_endian(message.0)).unwrap_or("Unknown"));
        }),
        (READ, true) => pair(m, "read", "quantity", message),
        (READ, false) => m.object("read", |m| m.maybe("data", message.prefixed(1))),
        (WRITE, _) => pair(m, "write", if most > 1 && is_request { "quantity" } else { "data" }, message),
        _ => m.text("data", message.0),
    }
    Some(())
}
