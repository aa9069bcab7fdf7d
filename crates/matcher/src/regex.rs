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

/// A checked pattern. Most never run, so each is turned into machine code on first use.
pub struct Regex {
    pattern: Box<[u8]>,
    options: u32,
    code: OnceLock<Option<Code>>,
}

impl Regex {
    /// Checks that `pattern` compiles.
    pub fn new(pattern: &[u8], options: RegexOptions) -> Result<Regex, Error> {
        let flag = |on: bool, bit: u32| if on { bit } else { 0 };
        // The JIT trusts its subject to be valid UTF-8 in UTF mode, which packets are not.
        let options = sys::PCRE2_NEVER_UTF
            | flag(options.anchored, sys::PCRE2_ANCHORED)
            | flag(options.dollar_end_only, sys::PCRE2_DOLLAR_ENDONLY);
        Code::new(pattern, options, false)?;
        Ok(Regex { pattern: pattern.into(), options, code: OnceLock::new() })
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
        let code = self.code.get_or_init(|| Code::new(&self.pattern, self.options, true).ok());
        let (code, scratch) = (code.as_ref().ok_or(LimitReached)?, &mut scratch.regex);
        if from > data.len() {
            return Ok(None);
        }
        // SAFETY: the subject has `data.len()` bytes, and the match data has room for `GROUPS` groups.
        let (status, offsets) = unsafe {
            let status = sys::pcre2_match_8(code.0, data.as_ptr(), data.len(), from, 0, scratch.data, scratch.context);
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

struct Code(*mut sys::pcre2_code_8);

// SAFETY: see the module's note.
unsafe impl Send for Code {}
// SAFETY: see the module's note.
unsafe impl Sync for Code {}

impl Code {
    fn new(pattern: &[u8], options: u32, jit: bool) -> Result<Code, Error> {
        let (mut status, mut offset, mut message) = (0, 0, [0; 256]);
        // SAFETY: every pointer is to a live value of the length given with it.
        unsafe {
            let (text, context) = (pattern.as_ptr(), ptr::null_mut());
            let code = sys::pcre2_compile_8(text, pattern.len(), options, &mut status, &mut offset, context);
            if code.is_null() {
                let len = sys::pcre2_get_error_message_8(status, message.as_mut_ptr(), message.len());
                return Err(Error(String::from_utf8_lossy(&message[..len.max(0) as usize]).into_owned()));
            }
            if jit {
                // Where executable memory is forbidden this fails, and the interpreter runs in its place.
                sys::pcre2_jit_compile_8(code, sys::PCRE2_JIT_COMPLETE);
            }
            Ok(Code(code))
        }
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
    fn bad_patterns_and_utf_mode_are_refused() {
        for pattern in ["a(", "(*UTF)a"] {
            assert!(Regex::new(pattern.as_bytes(), RegexOptions::default()).is_err(), "{pattern}");
        }
    }
}
