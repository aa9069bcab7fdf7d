//! Host mode: the rules are fitted to the machine that Weir runs on, and follow it as it changes.

mod machine;
mod sockets;
mod watch;

pub(crate) use self::machine::Host;
pub(crate) use self::watch::HostWatch;
