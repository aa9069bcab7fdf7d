//! The keywords of EtherNet/IP and CIP.

use super::keyword::{Family, Kind, keyword};
use crate::Direction::ToClient;
use crate::draft::Draft;
use crate::syntax::Result;
use crate::syntax::value::{Arguments, number};
use crate::vocabulary::{ENIP_COMMANDS, ENIP_STATUSES};
use crate::{Check, NumberTest, Step};

const NUMBER: Kind = Kind::Numbers("enip", None, &[]);

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "ENIP and CIP", apps: &[], keywords: &[
    keyword(&["enip_command", "enip.command"], Kind::Numbers("enip", None, ENIP_COMMANDS), "The command."),
    keyword(&["enip.status"], Kind::Numbers("enip", None, ENIP_STATUSES), "The status in the header."),
    keyword(&["cip_service"], Kind::Value(service), "`service[, class[, attribute[, 0]]]`; with the 0, any other attribute."),
    keyword(&["enip.cip_class"], NUMBER, "The class in a request's path."),
    keyword(&["enip.cip_instance"], NUMBER, "The instance."),
    keyword(&["enip.cip_attribute"], NUMBER, "Each attribute."),
    keyword(&["enip.cip_status"], NUMBER, "The status of a response."),
    keyword(&["enip.cip_extendedstatus"], NUMBER, "Its additional status."),
    keyword(&["enip.protocol_version"], NUMBER, "The version in a session, a service or an identity."),
    keyword(&["enip.capabilities"], NUMBER, "The capability flags of a listed service."),
    keyword(&["enip.service_name"], Kind::Named("enip", Some(ToClient)), "Its name."),
    keyword(&["enip.vendor_id"], NUMBER, "The vendor in a device's identity."),
    keyword(&["enip.device_type"], NUMBER, "Its type."),
    keyword(&["enip.product_code"], NUMBER, "Its product code."),
    keyword(&["enip.revision"], NUMBER, "Its major revision times 256, plus the minor one."),
    keyword(&["enip.identity_status"], NUMBER, "Its status."),
    keyword(&["enip.serial"], NUMBER, "Its serial number."),
    keyword(&["enip.state"], NUMBER, "Its state."),
    keyword(&["enip.product_name"], Kind::Named("enip", Some(ToClient)), "Its name."),
]};

/// The parser gives each service, class and attribute together as one number, with 24 bits for each of the last two.
fn service(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let service = u64::from(number::<u8>(arguments.require("a service")?)?);
    let mut next = || arguments.next().map(number::<u16>).transpose().map(|it| it.map(u64::from));
    let (class, attribute, is_wanted) = (next()?, next()?, next()? != Some(0));
    let first = service << 48 | class.unwrap_or(0) << 24;
    let last = first | if class.is_some() { 0xff_ffff } else { 0xffff_ffff_ffff };
    let search = draft.test_named("cip_service", vec![Step::Number(vec![NumberTest::between(first, last)])]);
    search.checks.extend(attribute.map(|value| Check::Bits { mask: 0xff_ffff, value, negated: !is_wanted }));
    draft.require_protocol("enip").and(arguments.finish())
}
