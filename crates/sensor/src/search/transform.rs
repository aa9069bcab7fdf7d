//! Transforms, which rewrite a buffer before it is searched.

use std::mem;
use std::sync::Arc;

use md5::{Digest, Md5};
use sha1::Sha1;
use sha2::Sha256;
use weir_matcher::Regex;
use weir_rules::{Decoding, Transform};

use super::program::Regexes;
use super::run::Searcher;

/// A chain of transforms, compiled.
#[derive(Clone)]
pub(crate) struct Transforms(Box<[Stage]>);

/// A transform, its regex if it has one, and the decoding that it stands in for.
type Stage = (Transform, Option<Arc<Regex>>, Option<Decoding>);

impl Transforms {
    pub(crate) fn new(
        chain: &[Transform],
        decodings: &[(usize, Decoding)],
        regexes: &mut Regexes,
    ) -> Result<Transforms, weir_matcher::Error> {
        let compile = |(index, transform): (usize, &Transform)| {
            let regex = if let Transform::Capture(regex) = transform { Some(regexes.compile(regex)?) } else { None };
            Ok((transform.clone(), regex, decodings.iter().find(|it| it.0 == index).map(|it| it.1)))
        };
        chain.iter().enumerate().map(compile).collect::<Result<_, _>>().map(Transforms)
    }

    /// `data` after the whole chain. `room` holds the result unless the chain is empty.
    #[inline]
    pub(crate) fn apply<'a>(&self, data: &'a [u8], room: &'a mut [Vec<u8>; 2], searcher: &mut Searcher) -> &'a [u8] {
        if self.0.is_empty() {
            return data;
        }
        let [done, next] = room;
        for (index, (transform, regex, decoding)) in self.0.iter().enumerate() {
            let input = if index == 0 { data } else { &done[..] };
            next.clear();
            let captured = regex.as_ref().and_then(|regex| searcher.find(regex, input, 0, 1).flatten());
            match decoding {
                Some(decoding) => super::decoding::decode(*decoding, input, next),
                None => rewrite(transform, captured.map_or(input, |range| &input[range]), next),
            }
            mem::swap(done, next);
        }
        done
    }
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

fn rewrite(transform: &Transform, input: &[u8], out: &mut Vec<u8>) {
    let lines = input.split_inclusive(|&byte| byte == b'\n');
    match transform {
        Transform::DotPrefix => {
            out.push(b'.');
            out.extend_from_slice(input);
        }
        Transform::StripWhitespace => out.extend(input.iter().filter(|&&byte| !is_space(byte))),
        Transform::CompressWhitespace => {
            out.extend_from_slice(input);
            out.dedup_by(|a, b| is_space(*a) && is_space(*b));
        }
        Transform::Lowercase => out.extend(input.iter().map(u8::to_ascii_lowercase)),
        Transform::Uppercase => out.extend(input.iter().map(u8::to_ascii_uppercase)),
        Transform::UrlDecode => url_decode(input, out),
        Transform::HeaderLowercase => {
            for line in lines {
                let (name, value) = line.split_at(line.iter().position(|&byte| byte == b':').unwrap_or(line.len()));
                out.extend(name.iter().map(u8::to_ascii_lowercase));
                out.extend_from_slice(value);
            }
        }
        Transform::StripPseudoHeaders => out.extend(lines.filter(|line| !line.starts_with(b":")).flatten()),
        Transform::Md5 => out.extend_from_slice(&Md5::digest(input)),
        Transform::Sha1 => out.extend_from_slice(&Sha1::digest(input)),
        Transform::Sha256 => out.extend_from_slice(&Sha256::digest(input)),
        Transform::Xor(key) => out.extend(input.iter().zip(key.iter().cycle()).map(|(byte, key)| byte ^ key)),
        Transform::Capture(_) => out.extend_from_slice(input),
    }
}

fn url_decode(mut input: &[u8], out: &mut Vec<u8>) {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    while let [first, rest @ ..] = input {
        input = rest;
        if let (b'%', [high, low, rest @ ..]) = (first, rest)
            && let (Some(high), Some(low)) = (digit(*high), digit(*low))
        {
            out.push((high << 4 | low) as u8);
            input = rest;
        } else {
            out.push(if *first == b'+' { b' ' } else { *first });
        }
    }
}
