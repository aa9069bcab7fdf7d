//! The names of protocols' numbers, which rules and logs spell alike.

/// Names, each with its number.
pub type Names = &'static [(&'static str, u64)];

/// The name that `names` has for a number.
pub fn name_of(names: Names, number: impl Into<u64>) -> Option<&'static str> {
    let number = number.into();
    names.iter().find(|entry| entry.1 == number).map(|entry| entry.0)
}

#[rustfmt::skip]
pub const DNS_TYPES: Names = &[
    ("A", 1), ("AAAA", 28), ("CNAME", 5), ("PTR", 12), ("NS", 2), ("MD", 3), ("MF", 4), ("SOA", 6), ("MB", 7), ("MG", 8),
    ("MR", 9), ("NULL", 10), ("WKS", 11), ("HINFO", 13), ("MINFO", 14), ("MX", 15), ("TXT", 16), ("RP", 17),
    ("AFSDB", 18), ("X25", 19), ("ISDN", 20), ("RT", 21), ("NSAP", 22), ("NSAPPTR", 23), ("SIG", 24), ("KEY", 25),
    ("PX", 26), ("GPOS", 27), ("LOC", 29), ("NXT", 30), ("SRV", 33), ("ATMA", 34), ("NAPTR", 35), ("KX", 36),
    ("CERT", 37), ("A6", 38), ("DNAME", 39), ("OPT", 41), ("APL", 42), ("DS", 43), ("SSHFP", 44), ("IPSECKEY", 45),
    ("RRSIG", 46), ("NSEC", 47), ("DNSKEY", 48), ("DHCID", 49), ("NSEC3", 50), ("NSEC3PARAM", 51), ("TLSA", 52),
    ("HIP", 55), ("CDS", 59), ("CDNSKEY", 60), ("HTTPS", 65), ("SPF", 99), ("TKEY", 249), ("TSIG", 250), ("IXFR", 251),
    ("AXFR", 252), ("MAILA", 254), ("ANY", 255), ("URI", 256), ("CAA", 257),
];

#[rustfmt::skip]
pub const DNS_RESPONSE_CODES: Names = &[
    ("NOERROR", 0), ("FORMERR", 1), ("SERVFAIL", 2), ("NXDOMAIN", 3), ("NOTIMP", 4), ("REFUSED", 5), ("YXDOMAIN", 6),
    ("YXRRSET", 7), ("NXRRSET", 8), ("NOTAUTH", 9), ("NOTZONE", 10),
];

/// RFC 4511, appendix B.
#[rustfmt::skip]
pub const LDAP_OPERATIONS: Names = &[
    ("bind_request", 0), ("bind_response", 1), ("unbind_request", 2), ("search_request", 3), ("search_result_entry", 4),
    ("search_result_done", 5), ("modify_request", 6), ("modify_response", 7), ("add_request", 8), ("add_response", 9),
    ("del_request", 10), ("del_response", 11), ("mod_dn_request", 12), ("mod_dn_response", 13), ("compare_request", 14),
    ("compare_response", 15), ("abandon_request", 16), ("search_result_reference", 19), ("extended_request", 23),
    ("extended_response", 24), ("intermediate_response", 25),
];

/// RFC 4511, appendix A.
#[rustfmt::skip]
pub const LDAP_RESULTS: Names = &[
    ("success", 0), ("operations_error", 1), ("protocol_error", 2), ("time_limit_exceeded", 3), ("size_limit_exceeded", 4),
    ("compare_false", 5), ("compare_true", 6), ("auth_method_not_supported", 7), ("stronger_auth_required", 8),
    ("referral", 10), ("admin_limit_exceeded", 11), ("unavailable_critical_extension", 12),
    ("confidentiality_required", 13), ("sasl_bind_in_progress", 14), ("no_such_attribute", 16),
    ("undefined_attribute_type", 17), ("inappropriate_matching", 18), ("constraint_violation", 19),
    ("attribute_or_value_exists", 20), ("invalid_attribute_syntax", 21), ("no_such_object", 32), ("alias_problem", 33),
    ("invalid_dns_syntax", 34), ("is_leaf", 35), ("alias_dereferencing_problem", 36), ("inappropriate_authentication", 48),
    ("invalid_credentials", 49), ("insufficient_access_rights", 50), ("busy", 51), ("unavailable", 52),
    ("unwilling_to_perform", 53), ("loop_detect", 54), ("naming_violation", 64), ("object_class_violation", 65),
    ("not_allowed_on_non_leaf", 66), ("not_allowed_on_rdn", 67), ("entry_already_exists", 68),
    ("object_class_mods_prohibited", 69), ("affects_multiple_dsas", 71), ("other", 80),
];

/// RFC 6455, section 11.8.
pub const WEBSOCKET_OPCODES: Names =
    &[("continuation", 0), ("text", 1), ("binary", 2), ("close", 8), ("ping", 9), ("pong", 10)];

/// RFC 1157, section 4.1.6.
#[rustfmt::skip]
pub const SNMP_TRAPS: Names = &[
    ("coldStart", 0), ("warmStart", 1), ("linkDown", 2), ("linkUp", 3), ("authenticationFailure", 4),
    ("egpNeighborLoss", 5), ("enterpriseSpecific", 6),
];

#[rustfmt::skip]
pub const ENIP_COMMANDS: Names = &[
    ("nop", 0), ("list_services", 4), ("list_identity", 0x63), ("list_interfaces", 0x64), ("register_session", 0x65),
    ("unregister_session", 0x66), ("send_rr_data", 0x6f), ("send_unit_data", 0x70), ("indicate_status", 0x72),
    ("cancel", 0x73),
];

#[rustfmt::skip]
pub const ENIP_STATUSES: Names = &[
    ("success", 0), ("invalid_cmd", 1), ("no_resources", 2), ("incorrect_data", 3), ("invalid_session", 0x64),
    ("invalid_length", 0x65), ("unsupported_prot_rev", 0x69), ("encap_header_error", 0x6a),
];

/// IEEE 1815, table 4-2.
#[rustfmt::skip]
pub const DNP3_FUNCTIONS: Names = &[
    ("confirm", 0), ("read", 1), ("write", 2), ("select", 3), ("operate", 4), ("direct_operate", 5),
    ("direct_operate_nr", 6), ("immed_freeze", 7), ("immed_freeze_nr", 8), ("freeze_clear", 9), ("freeze_clear_nr", 10),
    ("freeze_at_time", 11), ("freeze_at_time_nr", 12), ("cold_restart", 13), ("warm_restart", 14), ("initialize_data", 15),
    ("initialize_appl", 16), ("start_appl", 17), ("stop_appl", 18), ("save_config", 19), ("enable_unsolicited", 20),
    ("disable_unsolicited", 21), ("assign_class", 22), ("delay_measure", 23), ("record_current_time", 24),
    ("open_file", 25), ("close_file", 26), ("delete_file", 27), ("get_file_info", 28), ("authenticate_file", 29),
    ("abort_file", 30), ("activate_config", 31), ("authenticate_req", 32), ("authenticate_err", 33), ("response", 129),
    ("unsolicited_response", 130), ("authenticate_resp", 131),
];

/// The bits of the two bytes of internal indications, the first byte high.
#[rustfmt::skip]
pub const DNP3_INDICATIONS: Names = &[
    ("device_restart", 0x8000), ("device_trouble", 0x4000), ("local_control", 0x2000), ("need_time", 0x1000),
    ("class_3_events", 0x0800), ("class_2_events", 0x0400), ("class_1_events", 0x0200), ("all_stations", 0x0100),
    ("reserved_1", 0x80), ("reserved_2", 0x40), ("config_corrupt", 0x20), ("already_executing", 0x10),
    ("event_buffer_overflow", 8), ("parameter_error", 4), ("object_unknown", 2), ("no_func_code_support", 1),
];

/// What a Modbus request does, and to which table.
pub mod modbus_access {
    pub const READ: u64 = 1;
    pub const WRITE: u64 = 2;
    pub const DISCRETES: u64 = 4;
    pub const COILS: u64 = 8;
    pub const INPUT: u64 = 16;
    pub const HOLDING: u64 = 32;
}

/// IANA's Kerberos encryption type numbers.
#[rustfmt::skip]
pub const KERBEROS_CIPHERS: Names = &[
    ("des-cbc-crc", 1), ("des-cbc-md4", 2), ("des-cbc-md5", 3), ("des3-cbc-md5", 5), ("des3-cbc-sha1", 7),
    ("des3-cbc-sha1-kd", 16), ("aes128-cts-hmac-sha1-96", 17), ("aes256-cts-hmac-sha1-96", 18),
    ("aes128-cts-hmac-sha256-128", 19), ("aes256-cts-hmac-sha384-192", 20), ("rc4-hmac", 23), ("rc4-hmac-exp", 24),
    ("camellia128-cts-cmac", 25), ("camellia256-cts-cmac", 26),
];
