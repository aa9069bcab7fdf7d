//! A rule while its options are read. It decides which search each match belongs to.

mod directions;
mod extension;
mod requirements;

use crate::context::Context;

use crate::syntax::value::number;
use crate::syntax::{Fault, Result, shorten};
use crate::{
    AppProto, Buffer, Cause, Content, Dialect, Extension, Operand, Rule, Search, SearchExtension, Step, Transform,
    Variable,
};

/// What a keyword may ask about all the others.
pub(crate) trait KeywordTable {
    /// Whether the sensor has a keyword of this name.
    fn has(&self, name: &str) -> bool;

    /// The protocols that have `buffer`. None means any.
    fn apps_with(&self, buffer: Buffer) -> &'static [AppProto];

    /// The protocol of this name, if it has a buffer that goes by name. Rules can name it even if [`AppProto`] lacks it.
    fn named_protocol(&self, name: &str) -> Option<&'static str>;
}

/// A list of steps: those of a search, or those inside the `base64_decode` at an index of it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct List {
    search: usize,
    base64: Option<usize>,
}

/// The buffer that a sticky keyword selected.
struct Sticky<'a> {
    at: &'a str,
    buffer: Buffer,
    extension: SearchExtension,
    transforms: Vec<Transform>,
    /// Known from its first match on, when its transforms are complete.
    list: Option<List>,
}

pub(crate) struct Draft<'a> {
    pub(crate) rule: Rule,
    pub(crate) context: &'a mut Context,
    pub(crate) keywords: &'a dyn KeywordTable,
    /// The name of the option being read.
    pub(crate) option: &'a str,
    /// Whether `priority` was given, which outranks the classtype's.
    pub(crate) has_priority: bool,
    /// Whether the statement was decoded from Latin-1, so that each character of a pattern is one byte.
    latin1: bool,
    /// It has an entry for each of the rule's searches.
    pub(crate) extension: Extension,
    /// Whether the rule has `=>`, so that its buffers may travel both ways.
    pub(crate) is_transactional: bool,
    sticky: Option<Sticky<'a>>,
    last_step: Option<List>,
    last_content: Option<(List, usize)>,
    last_base64: Option<List>,
    variables: Vec<&'a str>,
}

impl<'a> Draft<'a> {
    pub(crate) fn new(rule: Rule, context: &'a mut Context, keywords: &'a dyn KeywordTable, latin1: bool) -> Self {
        Draft {
            rule,
            context,
            keywords,
            option: "",
            has_priority: false,
            latin1,
            extension: Extension::default(),
            is_transactional: false,
            sticky: None,
            last_step: None,
            last_content: None,
            last_base64: None,
            variables: Vec::new(),
        }
    }

    pub(crate) fn dialect(&self) -> Dialect {
        self.rule.origin.dialect
    }

    pub(crate) fn conflict(&self, reason: impl Into<String>) -> Box<Fault> {
        Fault::new(Cause::Conflict, self.option, reason)
    }

    /// Appends the bytes that `text` had in its file.
    pub(crate) fn encode(&self, text: &str, out: &mut Vec<u8>) {
        if self.latin1 { out.extend(text.chars().map(|c| c as u8)) } else { out.extend_from_slice(text.as_bytes()) }
    }

    /// Makes `buffer` the one that the following matches are in.
    pub(crate) fn select(&mut self, buffer: Buffer) -> Result {
        self.select_with(buffer, SearchExtension::default())?;
        self.require_buffer(buffer)
    }

    fn select_with(&mut self, buffer: Buffer, extension: SearchExtension) -> Result {
        self.deselect()?;
        if buffer != Buffer::Payload || self.dialect() == Dialect::Snort3 {
            self.sticky = Some(Sticky { at: self.option, buffer, extension, transforms: Vec::new(), list: None });
        }
        Ok(())
    }

    /// To Snort, a buffer without a match after it must merely be present. To Suricata it is a mistake.
    fn deselect(&mut self) -> Result {
        match self.sticky.take() {
            Some(Sticky { at, buffer, transforms, list: None, extension }) if buffer != Buffer::Payload => {
                self.new_search(buffer, transforms, extension);
                if self.dialect() == Dialect::Suricata {
                    return Err(Fault::new(Cause::Conflict, at, format!("no match follows the buffer `{at}`")));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn selected(&self) -> Option<Buffer> {
        self.sticky.as_ref().map(|sticky| sticky.buffer)
    }

    /// A transform after a match applies to the matches that follow it, as in Suricata.
    pub(crate) fn transform(&mut self, transform: Transform) -> Result {
        match &mut self.sticky {
            Some(sticky) if sticky.list.is_none_or(|list| list.base64.is_none()) => {
                sticky.transforms.push(transform);
                sticky.list = None;
                Ok(())
            }
            _ => Err(self.conflict("needs a sticky buffer before it, other than `base64_data`")),
        }
    }

    fn new_search(&mut self, buffer: Buffer, transforms: Vec<Transform>, extension: SearchExtension) -> List {
        self.extension.searches.push(extension);
        self.rule.searches.push(Search { buffer, transforms, steps: Vec::new() });
        List { search: self.rule.searches.len() - 1, base64: None }
    }

    /// The search that options which name this buffer share.
    fn shared_search(&mut self, buffer: Buffer, transforms: Vec<Transform>) -> List {
        let is_plain = |more: &SearchExtension| {
            SearchExtension { checks: Vec::new(), ..more.clone() } == SearchExtension::default()
        };
        let mut searches = self.rule.searches.iter().zip(&self.extension.searches);
        match searches
            .rposition(|(search, more)| search.buffer == buffer && search.transforms == transforms && is_plain(more))
        {
            Some(search) => List { search, base64: None },
            None => self.new_search(buffer, transforms, SearchExtension::default()),
        }
    }

    fn steps(&mut self, list: List) -> &mut Vec<Step> {
        let steps = &mut self.rule.searches[list.search].steps;
        match list.base64 {
            None => steps,
            Some(index) => match &mut steps[index] {
                Step::Base64 { steps, .. } => steps,
                _ => unreachable!("no step that comes before a `base64_decode` is ever removed"),
            },
        }
    }

    /// The selected buffer's list. Selecting a buffer again continues its search in Suricata, unless the buffer has
    /// several values; in Snort it starts anew.
    fn selected_list(&mut self) -> List {
        let Some(mut sticky) = self.sticky.take() else { return self.shared_search(Buffer::Payload, Vec::new()) };
        let list = *sticky.list.get_or_insert_with(|| {
            let transforms = std::mem::take(&mut sticky.transforms);
            let extension = sticky.extension.clone();
            sticky.extension.decodings.clear();
            if extension != SearchExtension::default()
                || self.dialect() != Dialect::Suricata
                || has_several_values(sticky.buffer)
            {
                self.new_search(sticky.buffer, transforms, extension)
            } else {
                self.shared_search(sticky.buffer, transforms)
            }
        });
        self.sticky = Some(sticky);
        list
    }

    fn append(&mut self, list: List, step: Step) -> (List, usize) {
        let is_content = matches!(step, Step::Content(_));
        let steps = self.steps(list);
        steps.push(step);
        let place = (list, steps.len() - 1);
        self.last_step = Some(list);
        if is_content {
            self.last_content = Some(place);
        }
        place
    }

    /// Adds a step to the selected buffer, or to the payload.
    pub(crate) fn push(&mut self, step: Step) {
        let list = self.selected_list();
        self.append(list, step);
    }

    /// As [`push`](Self::push), but with no buffer selected, a relative step goes where the last one went.
    pub(crate) fn push_following(&mut self, step: Step, relative: bool) {
        let list = self.following_list(relative);
        self.append(list, step);
    }

    fn following_list(&mut self, relative: bool) -> List {
        self.last_step.filter(|_| relative && self.sticky.is_none()).unwrap_or_else(|| self.selected_list())
    }

    /// Adds a step to the buffer that its option names, whichever is selected. Rules spelled this way were written
    /// for HTTP/1, and Suricata keeps them to it: one that wants no `Referer:` would fire on HTTP/2's `referer`.
    pub(crate) fn push_to(&mut self, buffer: Buffer, step: Step) -> Result {
        let list =
            if self.selected() == Some(buffer) { self.selected_list() } else { self.shared_search(buffer, vec![]) };
        self.append(list, step);
        self.require_apps(if buffer == Buffer::Payload { &[] } else { &[AppProto::Http] })?;
        self.require_buffer(buffer)
    }

    /// Adds a test that is complete in itself, so that no later option refers to it.
    pub(crate) fn test(&mut self, buffer: Buffer, step: Step) -> Result {
        let list = self.shared_search(buffer, Vec::new());
        self.steps(list).push(step);
        self.require_buffer(buffer)
    }

    /// As [`test`](Self::test), but any one of the buffer's values may pass it, whichever passes other tests.
    pub(crate) fn test_apart(&mut self, buffer: Buffer, steps: Vec<Step>) -> Result {
        let list = self.new_search(buffer, Vec::new(), SearchExtension::default());
        *self.steps(list) = steps;
        self.require_buffer(buffer)
    }

    pub(crate) fn push_base64(&mut self, step: Step) -> Result {
        let list = self.following_list(true);
        if list.base64.is_some() {
            return Err(Fault::new(Cause::Unsupported, self.option, "decoding base64 twice over is not supported"));
        }
        let (_, index) = self.append(list, step);
        self.last_base64 = Some(List { base64: Some(index), ..list });
        Ok(())
    }

    pub(crate) fn select_base64(&mut self) -> Result {
        let list = self.last_base64.ok_or_else(|| self.conflict("needs a `base64_decode` before it"))?;
        self.deselect()?;
        let buffer = self.rule.searches[list.search].buffer;
        self.sticky = Some(Sticky {
            at: self.option,
            buffer,
            extension: SearchExtension::default(),
            transforms: Vec::new(),
            list: Some(list),
        });
        Ok(())
    }

    /// The content that a modifier applies to.
    pub(crate) fn content(&mut self) -> Result<&mut Content> {
        let option = self.option;
        match self.last_content.map(|(list, index)| &mut self.steps(list)[index]) {
            Some(Step::Content(content)) => Ok(content),
            _ => Err(Fault::new(Cause::Conflict, option, "needs a `content` before it")),
        }
    }

    /// The step that a relative one would follow, if that is a content.
    pub(crate) fn content_before_cursor(&mut self) -> Option<&mut Content> {
        let list = self.following_list(true);
        match self.steps(list).last_mut() {
            Some(Step::Content(content)) => Some(content),
            _ => None,
        }
    }

    /// Moves the last content into `buffer`, as `http_uri` after a content does.
    pub(crate) fn move_content(&mut self, buffer: Buffer) -> Result {
        let (list, index) = self.last_content.ok_or_else(|| self.conflict("needs a `content` before it"))?;
        if self.last_base64.is_some_and(|decode| decode.search == list.search && decode.base64 > Some(index)) {
            return Err(self.conflict("must come before `base64_decode`"));
        }
        if self.selected().is_some_and(|selected| selected != buffer) && self.dialect() == Dialect::Suricata {
            return Err(
                self.conflict("cannot modify a content in another sticky buffer; put `pkt_data` before the content")
            );
        }
        let content = self.steps(list).remove(index);
        if self.rule.searches[list.search].steps.is_empty() && list.search + 1 == self.rule.searches.len() {
            self.rule.searches.pop();
            self.extension.searches.pop();
            if let Some(sticky) = &mut self.sticky {
                sticky.list = sticky.list.filter(|&own| own != list);
            }
        }
        self.push_to(buffer, content)
    }

    pub(crate) fn define(&mut self, name: &'a str) -> Result<Variable> {
        if self.variables.len() == usize::from(Variable::MAX) {
            return Err(Fault::new(Cause::Limit, name, "a rule can assign at most 255 variables"));
        }
        self.variables.push(name);
        self.rule.variables += 1;
        Ok(self.rule.variables - 1)
    }

    /// A number that fits `T`, or the name of a variable.
    pub(crate) fn operand<T: TryFrom<i128> + Into<i128>>(&self, text: &str) -> Result<Operand> {
        match self.variables.iter().rposition(|name| *name == text) {
            Some(slot) => Ok(Operand::Variable(slot as Variable)),
            None if text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') => {
                let reason = format!("`{}` is not a number, nor assigned by an earlier option", shorten(text));
                Err(Fault::new(Cause::BadValue, text, reason).suggest(text, self.variables.iter().copied()))
            }
            None => Ok(Operand::Literal(number::<T>(text)?.into() as i64)),
        }
    }

    /// `text` is the whole rule, for a fault that belongs to no option.
    pub(crate) fn finish(&mut self, text: &str) -> Result {
        let mut result = self.deselect();
        if self.is_transactional {
            result = result.and_then(|()| self.join_directions(text));
        }
        let frames = self.extension.searches.iter().filter(|search| search.is_frame).count();
        if frames > 0 && self.rule.searches.iter().filter(|search| !search.buffer.is_raw()).count() > frames {
            result = result.and(Err(Fault::new(
                Cause::Conflict,
                text,
                "a rule cannot search both a frame and a transaction",
            )));
        }
        self.arrange();
        result
    }
}

/// Whether one message can have several values of `buffer`, so that two searches may match in different ones.
fn has_several_values(buffer: Buffer) -> bool {
    use Buffer::*;
    matches!(buffer, DnsQuery | FileData | FileName | TlsCertificate | KerberosClientName | KerberosServerName)
        || matches!(buffer, HttpRequestHeader | HttpResponseHeader | Http2HeaderName)
        || matches!(buffer, MqttSubscribeTopic | MqttUnsubscribeTopic | MqttReasonCode | IkeVendor | IkeChosenAttribute)
}
