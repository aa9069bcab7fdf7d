//! What nearly every protocol's file uses.

pub(crate) use weir_rules::Direction::{self, ToClient, ToServer};
pub(crate) use weir_rules::vocabulary::{Names, name_of};
pub(crate) use weir_rules::{AppProto, Buffer};

pub(crate) use super::{Evidence, Input, Next, Output, Parser, Probe, Protocol, Recognition};
pub(crate) use crate::formats::reader::{Reader, big_endian};
pub(crate) use crate::frames::Cut;
pub(crate) use crate::log::{Log, Members, RecordOptions, Source, View};
pub(crate) use crate::protocol_id::ProtocolId::{App, Named};
pub(crate) use crate::{Carrier, Transaction};

pub(crate) const TCP: &[Carrier] = &[Carrier::Tcp];
pub(crate) const UDP: &[Carrier] = &[Carrier::Udp];
pub(crate) const TCP_AND_UDP: &[Carrier] = &[Carrier::Tcp, Carrier::Udp];
