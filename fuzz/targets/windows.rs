//! SMB, DCE/RPC, Kerberos and RDP.
#![no_main]

use weir_fuzz::protocols::{check, seeds};
use weir_rules::AppProto::{self, *};

const FAMILY: &[AppProto] = &[Smb, Dcerpc, Kerberos, Rdp];

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds(FAMILY)), |data: &[u8]| -> libfuzzer_sys::Corpus {
    check(data, FAMILY)
});
