//! The records that a ring's reader finds in shared memory.
#![no_main]

use weir_ring::Record;

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(vec![vec![0; 64], [4, 0, 0, 0].repeat(24)]), |data: &[u8]| {
    let mut rest = data;
    while !rest.is_empty() {
        let before = rest.len();
        let Ok(record) = Record::take(&mut rest) else { break };
        assert!(rest.len() + record.data.len() < before, "a reader must move on");
    }
});
