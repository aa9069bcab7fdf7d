//! The parts of a draft that go into the rule's [`Extension`].

use std::path::PathBuf;

use super::{Draft, List};
use crate::syntax::Result;
use crate::{Absence, Buffer, Check, Decoding, Extension, SearchExtension, SetCommand, Step, Transform};

impl Draft<'_> {
    /// Makes a buffer that [`Buffer`] lacks the one that the following matches are in.
    pub(crate) fn select_named(&mut self, name: &'static str) -> Result {
        self.select_with(Buffer::Event, SearchExtension { name: Some(name), ..SearchExtension::default() })
    }

    pub(crate) fn select_frame(&mut self, name: &'static str) -> Result {
        self.select_with(
            Buffer::Event,
            SearchExtension { name: Some(name), is_frame: true, ..SearchExtension::default() },
        )
    }

    /// The keyword that selected the buffer.
    pub(crate) fn selected_name(&self) -> Option<&str> {
        self.sticky.as_ref().map(|sticky| sticky.at)
    }

    /// Adds a search of its own in a buffer that [`Buffer`] lacks.
    pub(crate) fn test_named(&mut self, name: &'static str, steps: Vec<Step>) -> &mut SearchExtension {
        let extension = SearchExtension { name: Some(name), ..SearchExtension::default() };
        let List { search, .. } = self.new_search(Buffer::Event, Vec::new(), extension);
        self.rule.searches[search].steps = steps;
        &mut self.extension.searches[search]
    }

    /// The extension of the search that was added last.
    pub(crate) fn last_search(&mut self) -> Option<&mut SearchExtension> {
        self.extension.searches.last_mut()
    }

    /// Adds a test of the whole value of the selected buffer, or of the payload.
    pub(crate) fn check(&mut self, check: Check) {
        let list = self.selected_list();
        self.extension.searches[list.search].checks.push(check);
    }

    /// The same for the buffer that the last step went to.
    pub(crate) fn check_after_step(&mut self, check: Check) {
        let list = self.last_step.unwrap_or_else(|| self.selected_list());
        self.extension.searches[list.search].checks.push(check);
    }

    pub(crate) fn decode(&mut self, decoding: Decoding) -> Result {
        self.transform(Transform::Xor(vec![0]))?;
        if let Some(sticky) = &mut self.sticky {
            sticky.extension.decodings.push((sticky.transforms.len() - 1, decoding));
        }
        Ok(())
    }

    pub(crate) fn allow_absence(&mut self, absence: Absence) -> Result {
        if self
            .sticky
            .as_ref()
            .is_none_or(|sticky| sticky.buffer.is_raw() || sticky.extension.is_frame || sticky.list.is_some())
        {
            return Err(self.conflict("must come straight after the sticky buffer of a transaction"));
        }
        if let Some(sticky) = &mut self.sticky {
            sticky.extension.absence = absence;
        }
        self.selected_list();
        Ok(())
    }

    /// A file's path, taken from the rule's own folder.
    pub(crate) fn beside_rule(&self, file: &str) -> PathBuf {
        self.rule.origin.file.with_file_name("").join(file)
    }

    /// Drops the empty searches, orders the rest, and hands the extension to the rule if it holds anything.
    pub(super) fn arrange(&mut self) {
        let mut extension = std::mem::take(&mut self.extension);
        let plain = SearchExtension::default();
        let pairs = std::mem::take(&mut self.rule.searches).into_iter().zip(extension.searches.drain(..));
        let mut pairs: Vec<_> = pairs
            .filter(|(search, more)| search.buffer != Buffer::Payload || !search.steps.is_empty() || *more != plain)
            .collect();
        // The searches that assign variables run first, and those that change a dataset last. The raw bytes around a body
        // are searched only once that has matched.
        let has_body = pairs.iter().any(|(search, _)| search.buffer.is_body());
        pairs.sort_by_key(|(search, more)| {
            let assigns =
                search.steps.iter().any(|step| matches!(step, Step::ByteExtract { .. } | Step::ByteMath { .. }));
            let changes =
                |check: &Check| matches!(check, Check::Dataset { command: SetCommand::Add | SetCommand::Remove, .. });
            (!assigns, more.checks.iter().any(changes), has_body && search.buffer == Buffer::Payload)
        });
        (self.rule.searches, extension.searches) = pairs.into_iter().unzip();
        for search in &mut self.rule.searches {
            search.steps.sort_by_key(|step| !matches!(step, Step::Length { relative: false, .. }));
            search.steps.shrink_to_fit();
        }
        self.rule.searches.shrink_to_fit();
        if extension.searches.iter().all(|more| *more == plain) {
            extension.searches = Vec::new();
        }
        self.rule.origin.extension = (extension != Extension::default()).then(|| Box::new(extension));
    }
}
