//! The harness's own premise: what Suricata finds in the sample traffic.

use weir_tests::{require, scratch, suricata, traffic};

#[test]
fn suricata_raises_every_canary_for_every_client() {
    require!(Suricata);
    let folder = scratch();
    let capture = traffic::write(folder.path().join("sample.pcap"), &traffic::sample(100));
    assert_eq!(suricata::offline(&traffic::canary_rules(), &capture, folder.path()).len(), 500);
}
