//! PCRE2, with the match limit that the `pcre2` crate cannot set.
//!
//! Safety: compiled code is written only before it is shared, by `Code::new`. A search has its scratch to
//! itself, through `&mut`.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;
use std::sync::OnceLock;

use pcre2_sys as sys;

use crate::Error;

/// The options that cannot be written into a pattern.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegexOptions {
    /// Match only at the start.
    pub anchored: bool,
    /// `$` does not match before a final newline.
    pub dollar_end_only: bool,
}

/// A search gave up before it had an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitReached;

/// The most bytes that a brief search reads, and its match limit, which is Suricata's.
const BRIEF_BYTES: usize = 4096;
const BRIEF_LIMIT: &[u8] = b"(*LIMIT_MATCH=3500)";

/// A checked pattern. Most never run, so each is turned into machine code on first use.
pub struct Regex {
    pattern: Box<[u8]>,
    options: u32,
    is_anchored: bool,
    code: OnceLock<Option<Code>>,
    brief_code: OnceLock<Option<Code>>,
}

impl Regex {
    /// Checks that `pattern` compiles.
    pub fn new(pattern: &[u8], options: RegexOptions) -> Result<Regex, Error> {
        let flag = |on: bool, bit: u32| if on { bit } else { 0 };
        // The JIT trusts its subject to be valid UTF-8 in UTF mode, which packets are not.
        let options = sys::PCRE2_NEVER_UTF
            | flag(options.anchored, sys::PCRE2_ANCHORED)
            | flag(options.dollar_end_only, sys::PCRE2_DOLLAR_ENDONLY);
        let is_anchored = Code::new(pattern, options, 0)?.is_anchored();
        Ok(Regex { pattern: pattern.into(), options, is_anchored, code: OnceLock::new(), brief_code: OnceLock::new() })
    }

    /// Whether a match can start only where the search does.
    #[inline]
    pub fn is_anchored(&self) -> bool {
        self.is_anchored
    }

    /// Where capture `group` lies in the first match that starts at `from` or later. Group 0 is the whole match, and
    /// group 1 is the only other one kept.
    pub fn find(
        &self,
        data: &[u8],
        from: usize,
        group: usize,
        scratch: &mut crate::Scratch,
    ) -> Result<Option<Range<usize>>, LimitReached> {
        let code = self.code.get_or_init(|| Code::new(&self.pattern, self.options, sys::PCRE2_JIT_COMPLETE).ok());
        code.as_ref().ok_or(LimitReached)?.find(data, from, group, 0, scratch)
    }

    /// Finds the whole match at a small cost. It gives up if the answer takes more than a few thousand bytes or steps.
    pub fn find_briefly(
        &self,
        data: &[u8],
        from: usize,
        scratch: &mut crate::Scratch,
    ) -> Result<Option<Range<usize>>, LimitReached> {
        let modes = sys::PCRE2_JIT_COMPLETE | sys::PCRE2_JIT_PARTIAL_HARD;
        let code =
            self.brief_code.get_or_init(|| Code::new(&[BRIEF_LIMIT, &self.pattern].concat(), self.options, modes).ok());
        let code = code.as_ref().ok_or(LimitReached)?;
        match data.get(..from.saturating_add(BRIEF_BYTES)) {
            // A search that reaches the end of these bytes fails with an error, and so has no answer.
            Some(head) if self.is_anchored => code.find(head, from, 0, sys::PCRE2_PARTIAL_HARD, scratch),
            Some(_) => Err(LimitReached),
            None => code.find(data, from, 0, 0, scratch),
        }
    }
}

struct Code(*mut sys::pcre2_code_8);

// SAFETY: see the module's note.
unsafe impl Send for Code {}
// SAFETY: see the module's note.
unsafe impl Sync for Code {}

impl Code {
    /// It has machine code for the `jit_modes`.
    fn new(pattern: &[u8], options: u32, jit_modes: u32) -> Result<Code, Error> {
        let (mut status, mut offset, mut message) = (0, 0, [0; 256]);
        // SAFETY: every pointer is to a live value of the length given with it.
        unsafe {
            let (text, context) = (pattern.as_ptr(), ptr::null_mut());
            let code = sys::pcre2_compile_8(text, pattern.len(), options, &mut status, &mut offset, context);
            if code.is_null() {
                let len = sys::pcre2_get_error_message_8(status, message.as_mut_ptr(), message.len());
                return Err(Error(String::from_utf8_lossy(&message[..len.max(0) as usize]).into_owned()));
            }
            if jit_modes != 0 {
                // Where executable memory is forbidden this fails, and the interpreter runs in its place.
                sys::pcre2_jit_compile_8(code, jit_modes);
            }
            Ok(Code(code))
        }
    }

    fn is_anchored(&self) -> bool {
        let mut options = 0u32;
        // SAFETY: this question is answered with 32 bits.
        unsafe { sys::pcre2_pattern_info_8(self.0, sys::PCRE2_INFO_ALLOPTIONS, (&raw mut options).cast()) };
        options & sys::PCRE2_ANCHORED != 0
    }

    fn find(
        &self,
        data: &[u8],
        from: usize,
        group: usize,
        options: u32,
        crate::Scratch { regex: scratch, .. }: &mut crate::Scratch,
    ) -> Result<Option<Range<usize>>, LimitReached> {
        if from > data.len() {
            return Ok(None);
        }
        // SAFETY: the subject has `data.len()` bytes, and the match data has room for `GROUPS` groups.
        let (status, offsets) = unsafe {
            let status =
                sys::pcre2_match_8(self.0, data.as_ptr(), data.len(), from, options, scratch.data, scratch.context);
            if status < 0 {
                return if status == sys::PCRE2_ERROR_NOMATCH { Ok(None) } else { Err(LimitReached) };
            }
            // A status of 0 says that there were more groups than room.
            let groups = if status == 0 { crate::regex_scratch::GROUPS } else { status as usize };
            (groups, std::slice::from_raw_parts(sys::pcre2_get_ovector_pointer_8(scratch.data), 2 * groups))
        };
        // A group that took no part has offsets past the end, and `\K` can put a start after its end.
        let range = (group < status).then(|| offsets[2 * group].min(offsets[2 * group + 1])..offsets[2 * group + 1]);
        Ok(range.filter(|range| range.end <= data.len()))
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: it came from PCRE2, and this is its only owner.
        unsafe { sys::pcre2_code_free_8(self.0) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(pattern: &str, data: &[u8], group: usize) -> Result<Option<Range<usize>>, LimitReached> {
        let regex = Regex::new(pattern.as_bytes(), RegexOptions::default()).unwrap();
        regex.find(data, 0, group, &mut crate::Scratch::new(3500))
    }

    #[test]
    fn reports_the_match_and_its_first_group() {
        assert_eq!(find(r"(?i)b(\d+)(x)", b"aB12x", 0), Ok(Some(1..5)));
        assert_eq!(find(r"(?i)b(\d+)(x)", b"aB12x", 1), Ok(Some(2..4)));
        assert_eq!(find("(x)?(a)", b"a", 1), Ok(None));
        assert_eq!(find("^$", b"", 0), Ok(Some(0..0)));
    }

    #[test]
    fn a_pattern_that_backtracks_gives_up() {
        assert_eq!(find("^(a+)+$", &[&[b'a'; 60][..], b"!"].concat(), 0), Err(LimitReached));
    }

    #[test]
    fn a_brief_search_has_the_same_answer_or_none() {
        let data = [&b"ab"[..], &[b'c'; 2 * BRIEF_BYTES], b"d"].concat();
        let briefly = |pattern: &str| {
            let regex = Regex::new(pattern.as_bytes(), RegexOptions::default()).unwrap();
            regex.find_briefly(&data, 0, &mut crate::Scratch::new(100_000))
        };
        assert_eq!((briefly("(?i)^AB"), briefly("^ac")), (Ok(Some(0..2)), Ok(None)));
        for pattern in ["^abc*d", "^abc*$", "^ab(?!c*d)", "d", "^ab(c{1,30}){1,30}x"] {
            assert_eq!(briefly(pattern), Err(LimitReached), "{pattern}");
        }
    }

    #[test]
    fn bad_patterns_and_utf_mode_are_refused() {
        for pattern in ["a(", "(*UTF)a"] {
            assert!(Regex::new(pattern.as_bytes(), RegexOptions::default()).is_err(), "{pattern}");
        }
    }
}
