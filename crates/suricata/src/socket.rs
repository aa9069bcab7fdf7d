//! The command socket: JSON in, and a line of JSON out.

use std::fs;
use std::io::{BufReader, Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::event::{Event, Reply};

const MAX_CLIENTS: usize = 16;
const MAX_REQUEST: u64 = 1 << 20;

/// Removes its file when it is dropped.
pub(crate) struct Socket {
    path: PathBuf,
    listener: Option<UnixListener>,
    /// A client holds one of these while its answer is due.
    answers: Arc<()>,
}

impl Socket {
    pub(crate) fn bind(path: &Path, owner: Option<&nix::unistd::User>) -> Result<Socket> {
        ensure!(UnixStream::connect(path).is_err(), "another program answers at {}", path.display());
        let bind = || {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            if path.symlink_metadata().is_ok_and(|file| file.file_type().is_socket()) {
                fs::remove_file(path)?;
            }
            let listener = UnixListener::bind(path)?;
            fs::set_permissions(path, fs::Permissions::from_mode(0o660))?;
            std::os::unix::fs::lchown(path, owner.map(|user| user.uid.as_raw()), owner.map(|user| user.gid.as_raw()))
                .map(|()| listener)
        };
        Ok(Socket {
            path: path.into(),
            answers: Arc::default(),
            listener: Some(bind().with_context(|| format!("cannot listen at {}", path.display()))?),
        })
    }

    pub(crate) fn serve(&mut self, events: Sender<Event>) -> Result<()> {
        let listener = self.listener.take().context("the socket is served already")?;
        let (clients, answers) = (Arc::new(()), Arc::downgrade(&self.answers));
        let accept = move || {
            for stream in listener.incoming().flatten().filter(|_| Arc::strong_count(&clients) <= MAX_CLIENTS) {
                let (events, place, answers) = (events.clone(), clients.clone(), answers.clone());
                _ = std::thread::Builder::new().name("weir-client".into()).spawn(move || {
                    converse(&stream, &events, &answers);
                    drop(place);
                });
            }
        };
        Ok(std::thread::Builder::new().name("weir-socket".into()).spawn(accept).map(drop)?)
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
        // The answer to `shutdown` must be written before the process ends.
        let began = Instant::now();
        while Arc::strong_count(&self.answers) > 1 && began.elapsed() < Duration::from_secs(1) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

fn converse(mut stream: &UnixStream, events: &Sender<Event>, answers: &Weak<()>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut next =
        || serde_json::Deserializer::from_reader(reader.by_ref().take(MAX_REQUEST)).into_iter::<Value>().next()?.ok();
    // Version 0.1 ends no answer with a newline.
    let end = match next()?["version"].as_str()? {
        "0.1" => "",
        "0.2" => "\n",
        _ => return None,
    };
    stream.write_all(format!("{}{end}", json!({ "return": "OK" })).as_bytes()).ok()?;
    loop {
        let (reply, answer) = channel();
        let (command, _due) = (next()?, answers.upgrade()?);
        events.send(Event::Command(command, Reply(reply))).ok()?;
        let answer = match answer.recv().ok()? {
            Ok(message) => json!({ "return": "OK", "message": message }),
            Err(message) => json!({ "return": "NOK", "message": message }),
        };
        stream.write_all(format!("{answer}{end}").as_bytes()).ok()?;
    }
}
