//! DNS, mail with MIME, FTP and the smaller protocols.
#![no_main]

use weir_fuzz::protocols::{check, seeds};
use weir_rules::AppProto::{self, *};

const FAMILY: &[AppProto] = &[Dns, Smtp, Imap, Ftp, Sip, Snmp, Mqtt, Ike, Nfs];

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds(FAMILY)), |data: &[u8]| -> libfuzzer_sys::Corpus {
    check(data, FAMILY)
});
