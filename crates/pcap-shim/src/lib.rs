//! `libweir_pcap.so`: loaded by `LD_PRELOAD`, it lets a libpcap program capture from the interface `ring:NAME`.
//!
//! For such a name the program gets a real *dead* handle from libpcap, and the ring's state is kept beside it in a
//! slot. So a function that is not replaced here, such as `pcap_compile` or `pcap_geterr`, works as it does on any
//! dead handle. Every other name and handle passes to libpcap, which is reached through `dlsym`.
//!
//! Safety: each exported function has the contract of the libpcap function of its name, and the unsafe code here
//! relies on nothing else. A frame is lent from the ring until the handle's next read, as libpcap lends it.

#![allow(unsafe_code)]

mod capture;
mod exports;
mod ffi;
mod real;
mod segments;
mod slot;
mod timing;
