//! The protocols of `samples::small`: their records, and floods of them.

use crate::flow::Flow;
use crate::samples::join;
use crate::samples::small::{self, dnp3_frame, enip_request, modbus_read, pgsql_query};

#[test]
fn each_is_recognised_and_described_however_it_is_cut() {
    for (flow, name, member, value) in small::all() {
        let outcome = flow.assert_same_in(1);
        assert_eq!(outcome.name, Some(name));
        let records = Vec::from_iter(outcome.transactions.iter().map(|it| &it.context));
        assert!(records.iter().any(|record| record.pointer(member) == Some(&value)), "{member} in {records:?}");
    }
}

#[test]
fn requests_that_are_never_answered_take_bounded_memory() {
    let floods = [
        Flow::tcp(502).client(Vec::from_iter((0..5000).flat_map(modbus_read))),
        Flow::tcp(44818).client(enip_request().repeat(5000)),
        small::pgsql().client(pgsql_query("SELECT 1").repeat(5000)),
        Flow::tcp(110).server("+OK ready\r\n").client("NOOP\r\n".repeat(5000)),
        Flow::tcp(21).client(join!("USER a\r\n", "NOOP\r\n".repeat(5000))),
    ];
    for flood in floods {
        let outcome = flood.run();
        assert!(outcome.peak_memory < 2 << 20, "{:?}: {} bytes", outcome.name, outcome.peak_memory);
        assert!(outcome.stats.entries_evicted + outcome.stats.transactions_evicted > 0, "{:?}", outcome.name);
    }
}

#[test]
fn messages_without_an_end_take_bounded_memory() {
    let fragments = join!(b"\x01\x01a", join!(b"\x00\x7e\x10\x00", [b'a'; 4096]).repeat(1000));
    let floods = [
        (small::websocket(fragments), "websocket.reassembly_limit_reached"),
        (small::websocket(join!(b"\x82\x7f", [0x7f; 8], vec![0; 4 << 20])), "websocket.skip_end_of_payload"),
        (Flow::tcp(20000).client(dnp3_frame(&[1; 16]).repeat(20_000)), "dnp3.too_long_reassembly"),
        (
            Flow::tcp(5900).server("RFB 003.003\n").client("RFB 003.003\n").server(join!([0; 4], vec![0xff; 4 << 20])),
            "rfb.too_long_string",
        ),
        (Flow::udp(6881).client(join!("d1:ad", "l".repeat(60_000))), "bittorrent-dht.malformed_packet"),
    ];
    for (flood, event) in floods {
        let outcome = flood.run();
        // One mebibyte may wait to be cut into frames.
        assert!(outcome.peak_memory < 2 << 20, "{event}: {} bytes", outcome.peak_memory);
        assert!(outcome.texts(weir_rules::Buffer::Event).iter().any(|raised| raised == event), "{event}");
    }
}
