//! Several live sources as one, in time order.
//!
//! Safety: each input's batch is kept, without copying its bytes, across our own calls to `read`. An input is read
//! again only when its frames have all been lent, and only at the start of our `read`, whose `&mut self` proves that
//! those loans are over. Every source keeps its frames' bytes in an allocation or mapping that only `read` changes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags};
use weir_packet::{Frame, Time};

use crate::error::{Context, Result};
use crate::socket;
use crate::source::{BATCH, Batch, Read, Source, SourceStats};

/// While one input is waited on the others are not, so no such wait is longer than this.
const LONGEST_WAIT: Duration = Duration::from_millis(4);

/// A frame leaves once every other input has a later one, or has been silent for so long that it cannot have an
/// earlier one. Until then a busy input's frames stay in its own ring.
pub(super) struct Merge {
    inputs: Vec<Input>,
    /// The longest that an input may keep a frame unseen.
    delay: Duration,
    batch: Batch,
}

struct Input {
    source: Box<dyn Source>,
    held: VecDeque<Frame<'static>>,
    /// When `held` was filled.
    held_since: Instant,
    /// A moment after which it was found to have nothing, by both clocks.
    silent: Option<(Instant, Time)>,
    ended: bool,
}

impl Merge {
    pub(super) fn new(sources: Vec<Box<dyn Source>>, delay: Duration) -> Self {
        let held_since = Instant::now();
        let input = |source| Input { source, held: VecDeque::new(), held_since, silent: None, ended: false };
        Self { inputs: sources.into_iter().map(input).collect(), delay, batch: Batch::default() }
    }

    /// The input whose first frame may leave now.
    fn next(inputs: &[Input], delay: Duration) -> Option<usize> {
        let heads = inputs.iter().enumerate().filter_map(|(index, input)| Some((input.held.front()?.time, index)));
        let (time, index) = heads.min()?;
        // The second test is for frames from the future, after the clock has been set back.
        let outwaited =
            |(instant, now): (Instant, Time)| time + delay <= now || inputs[index].held_since + delay <= instant;
        let allows = |other: &Input| !other.is_hungry() || other.silent.is_some_and(outwaited);
        inputs.iter().all(allows).then_some(index)
    }

    /// Waits on all inputs at once, if none holds a frame and each can be polled. Returns whether it did.
    fn wait_for_all(&self, timeout: Duration) -> Result<bool> {
        let fds = self.inputs.iter().map(|input| input.source.poll_fd().filter(|_| input.is_hungry()));
        let fds: Option<Vec<_>> = fds.map(|fd| Some(PollFd::new(fd?, PollFlags::POLLIN))).collect();
        let Some(mut fds) = fds else { return Ok(false) };
        socket::wait_for_any(&mut fds, timeout).context("cannot wait for frames")?;
        Ok(true)
    }

    fn refill(&mut self) -> Result<()> {
        self.inputs.iter_mut().filter(|input| input.is_hungry()).try_for_each(|input| input.fetch(Duration::ZERO))
    }
}

impl Input {
    fn is_hungry(&self) -> bool {
        self.held.is_empty() && !self.ended
    }

    fn fetch(&mut self, timeout: Duration) -> Result<()> {
        let before = (Instant::now(), crate::now());
        match self.source.read(timeout)? {
            Read::Frames(frames) => {
                // SAFETY: see the module's comment.
                self.held.extend(unsafe { std::mem::transmute::<&[Frame<'_>], &[Frame<'static>]>(frames) });
                self.held_since = before.0;
            }
            Read::Idle => self.silent = Some(before),
            Read::End => self.ended = true,
        }
        Ok(())
    }
}

impl Source for Merge {
    fn read(&mut self, timeout: Duration) -> Result<Read<'_>> {
        self.refill()?;
        if Self::next(&self.inputs, self.delay).is_none() {
            if !self.wait_for_all(timeout)? {
                match self.inputs.iter_mut().find(|input| input.is_hungry()) {
                    Some(input) => input.fetch(timeout.min(LONGEST_WAIT))?,
                    None => return Ok(Read::End),
                }
            }
            self.refill()?;
        }
        // Not `Idle` while frames are held: that would say that everything so far has been lent.
        if self.inputs.iter().all(|input| input.held.is_empty()) {
            return Ok(Read::Idle);
        }
        let frames = self.batch.start();
        while frames.len() < BATCH
            && let Some(index) = Self::next(&self.inputs, self.delay)
        {
            frames.extend(self.inputs[index].held.pop_front());
        }
        Ok(Read::Frames(frames))
    }

    fn stats(&mut self) -> SourceStats {
        self.inputs.iter_mut().fold(SourceStats::default(), |sum, input| sum + input.source.stats())
    }

    fn is_live(&self) -> bool {
        self.inputs.iter().any(|input| input.source.is_live())
    }
}
