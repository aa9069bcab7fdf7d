//! Lines into Redis, in its protocol RESP.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use super::delivery::{Redis, RedisCommand};

/// A server that is silent for this long counts as gone.
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_REPLY: u64 = 4096;

pub(super) struct RedisClient {
    stream: BufReader<TcpStream>,
    /// The words that go before each line.
    words: Vec<String>,
}

fn encode<'a>(out: &mut Vec<u8>, words: &'a [String], last: &'a [u8]) {
    out.extend(format!("*{}\r\n", words.len() + 1).bytes());
    for word in words.iter().map(String::as_bytes).chain([last]) {
        out.extend(format!("${}\r\n", word.len()).bytes());
        out.extend_from_slice(word);
        out.extend_from_slice(b"\r\n");
    }
}

impl RedisClient {
    pub(super) fn connect(address: &str, options: &Redis) -> io::Result<RedisClient> {
        let attempts = address.to_socket_addrs()?.map(|address| TcpStream::connect_timeout(&address, PATIENCE));
        let mut attempts = attempts.peekable();
        let first = attempts.next().ok_or(io::ErrorKind::AddrNotAvailable)?;
        let stream = first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        let (key, length) = (options.key.as_str(), options.stream_length.to_string());
        let words = match options.command {
            RedisCommand::Lpush => vec!["LPUSH", key],
            RedisCommand::Rpush => vec!["RPUSH", key],
            RedisCommand::Publish => vec!["PUBLISH", key],
            RedisCommand::Xadd if options.stream_length == 0 => vec!["XADD", key, "*", "eve"],
            RedisCommand::Xadd => vec!["XADD", key, "MAXLEN", "~", &length, "*", "eve"],
        };
        let mut client =
            RedisClient { stream: BufReader::new(stream), words: words.into_iter().map(String::from).collect() };
        if let Some(password) = &options.password {
            let mut request = Vec::new();
            encode(
                &mut request,
                &Vec::from_iter(["AUTH".to_owned()].into_iter().chain(options.username.clone())),
                password.as_bytes(),
            );
            client.stream.get_mut().write_all(&request)?;
            client.reply()?;
        }
        Ok(client)
    }

    /// Sends `lines`, and removes from its front those that the server has taken.
    pub(super) fn write(&mut self, lines: &mut &[u8]) -> io::Result<()> {
        let (mut request, each) = (Vec::new(), lines.split_inclusive(|&byte| byte == b'\n'));
        for line in each.clone() {
            encode(&mut request, &self.words, line.trim_ascii_end());
        }
        self.stream.get_mut().write_all(&request)?;
        for line in each {
            self.reply()?;
            *lines = &lines[line.len()..];
        }
        Ok(())
    }

    fn reply(&mut self) -> io::Result<()> {
        let mut line = || {
            let mut line = String::new();
            if self.stream.by_ref().take(MAX_REPLY).read_line(&mut line)? == 0 {
                Err(io::Error::from(io::ErrorKind::UnexpectedEof))
            } else {
                Ok(line)
            }
        };
        match line()?.trim_end().split_at_checked(1) {
            Some(("+" | ":", _)) => Ok(()),
            // The id of a stream's entry follows.
            Some(("$", _)) => line().map(drop),
            other => Err(io::Error::other(format!("Redis answers {:?}", other.map_or("", |parts| parts.1)))),
        }
    }
}
