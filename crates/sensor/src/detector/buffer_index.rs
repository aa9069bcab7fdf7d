//! The rules about transactions, by the buffer that triggers them.

use weir_matcher::{Backend, LiteralSet};
use weir_rules::{Absence, Buffer, Decoding, Direction, Rule, Transform};

use super::ids::{CompileError, Map, RuleId};
use super::prefilter::{Member, Prefilter};
use super::signature::Signature;
use super::trigger::Trigger;
use crate::search::Transforms;

/// The rules that one buffer triggers, after one chain of transforms.
pub(crate) struct Engine {
    pub(crate) transforms: Transforms,
    pub(crate) prefilter: Prefilter,
    /// The direction that its rules are about. A rule about a response can be triggered by the request.
    pub(crate) direction: Direction,
}

pub(crate) struct BufferIndex {
    by_buffer: Vec<[Vec<Engine>; 2]>,
    /// For the buffers that [`Buffer`] lacks.
    pub(crate) by_name: Map<(&'static str, Direction), Vec<Engine>>,
    /// The rules that match when a buffer is absent, which nothing triggers.
    pub(crate) always: Vec<(RuleId, Direction)>,
}

impl BufferIndex {
    /// The engines for a value of `buffer` that travels in `direction`.
    #[inline]
    pub(crate) fn engines(&self, buffer: Buffer, direction: Direction) -> &[Engine] {
        &self.by_buffer[buffer as usize][direction as usize]
    }
}

/// A buffer, the way that it travels, the direction of its rules, and their transforms.
type Key = (Buffer, Option<&'static str>, [Direction; 2], Vec<Transform>, Vec<(usize, Decoding)>);

#[derive(Default)]
pub(super) struct Builder(Map<Key, (Transforms, Vec<Member>)>, Vec<(RuleId, Direction)>);

impl Builder {
    pub(super) fn add(&mut self, id: RuleId, rule: &Rule, signature: &Signature, trigger: Trigger) {
        let (search, compiled) = (&rule.searches[trigger.search], &signature.searches[trigger.search]);
        let implied = signature.searches.iter().find_map(|search| search.direction);
        let decodings = rule.search_extension(trigger.search).map_or(&[][..], |it| &it.decodings);
        let either_way = signature.flow.direction.is_none();
        for direction in signature.directions().filter(|&it| !either_way || implied.is_none_or(|only| only == it)) {
            if compiled.absence != Absence::Fails || search.buffer.is_raw() {
                self.1.push((id, direction));
                continue;
            }
            let directions = [compiled.direction.unwrap_or(direction), direction];
            let group =
                self.0.entry((search.buffer, compiled.name, directions, search.transforms.clone(), decodings.to_vec()));
            let (_, members) = group.or_insert_with(|| (compiled.transforms.clone(), Vec::new()));
            members.push(Member { rule: id, gate: signature.gate, literal: trigger.literal.clone() });
        }
    }

    pub(super) fn build(self, backend: Backend) -> Result<BufferIndex, CompileError> {
        let mut index: Vec<[Vec<Engine>; 2]> = Buffer::ALL.iter().map(|_| Default::default()).collect();
        let mut by_name: Map<_, Vec<Engine>> = Map::default();
        for ((buffer, name, [travels, direction], ..), (transforms, members)) in self.0 {
            let prefilter = Prefilter::new(&members, |literals| match buffer {
                Buffer::FileData | Buffer::HttpRequestBody | Buffer::TlsCertificate | Buffer::DceStubData => {
                    LiteralSet::new(literals, backend)
                }
                _ => LiteralSet::new(literals, Backend::Table),
            })?;
            let engine = Engine { transforms, prefilter, direction };
            match name {
                Some(name) => by_name.entry((name, travels)).or_default().push(engine),
                None => index[buffer as usize][travels as usize].push(engine),
            }
        }
        Ok(BufferIndex { by_buffer: index, by_name, always: self.1 })
    }
}
