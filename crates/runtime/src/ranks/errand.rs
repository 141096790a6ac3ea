//! A task that sends or receives one message, from the moment that its turn has come.

use std::sync::Arc;
use std::time::Instant;
use std::{fmt, io};

use super::note::Label;
use crate::memory::Block;
use crate::packing::Elements;
use crate::schedule::{THREAD, Task, Way, try_body};
use crate::unwinding::catching;
use crate::{Access, Cause, Failure, Link, gpu};

type Encoder = Box<dyn FnOnce() -> io::Result<Vec<u8>> + Send>;
type Decoder = Box<dyn FnOnce(&[u8]) -> io::Result<()> + Send>;

/// What is told of an errand's failure.
pub(crate) type Witness = Arc<dyn Fn(&Failure) + Send + Sync>;

/// Where a message comes from, or goes.
pub(crate) enum Cargo {
    Elements(Elements),
    /// A value that has yet to be turned into bytes.
    Encoder(Encoder),
    Bytes(Vec<u8>),
    Decoder(Decoder),
}

pub(super) struct Errand {
    pub(super) task: Arc<Task>,
    pub(super) access: Access,
    pub(super) peer: usize,
    pub(super) label: Label,
    pub(super) cargo: Cargo,
    pub(super) manner: Manner,
}

/// How the errands of a step deal with failures, and whether they count as traffic.
#[derive(Clone, Default)]
pub(super) struct Manner {
    pub(super) witness: Option<Witness>,
    /// Whether a poisoned part is sent as it is.
    pub(super) ignores_poison: bool,
    pub(super) is_uncounted: bool,
}

/// The memory of a message on a lane.
#[derive(Debug)]
pub(super) struct Place {
    pub(super) bytes: *mut [u8],
    /// What owns it, unless the errand does.
    pub(super) staging: Option<Block>,
}

// SAFETY: it points into its own block, or into memory that its errand may use on any thread.
unsafe impl Send for Place {}

impl Place {
    /// The bytes that it costs its rank: in memory of its own, or in a receiver's time for copying, which
    /// comes out of that for tasks.
    pub(super) fn load(&self, way: Way) -> usize {
        if way == Way::In || self.staging.is_some() { self.bytes.len() } else { 0 }
    }
}

impl Errand {
    pub(super) fn way(&self) -> Way {
        self.task.place().errand.expect("it is an errand")
    }

    /// Readies a message that goes out, and gives its size, or else the failure to send in its place.
    pub(super) fn prepare(&mut self) -> Result<usize, Failure> {
        let inherited = self.access.inherited(self.task.sequence);
        if let Some(failure) = inherited.filter(|_| !self.manner.ignores_poison) {
            return Err(failure);
        }
        self.claim()?;
        self.cargo = match self.take_cargo() {
            Cargo::Encoder(encode) => {
                Cargo::Bytes(self.attempt(|| encode().map_err(Cause::of_io))?)
            }
            cargo => cargo,
        };
        Ok(match &self.cargo {
            Cargo::Elements(elements) => elements.size(),
            Cargo::Bytes(bytes) => bytes.len(),
            _ => unreachable!("it goes out"),
        })
    }

    /// The `len` bytes of a message that is [prepared](Errand::prepare).
    pub(super) fn contents(&mut self, len: usize) -> Result<Vec<u8>, Failure> {
        if let Cargo::Bytes(bytes) = &mut self.cargo {
            return Ok(std::mem::take(bytes));
        }
        let mut bytes = vec![0; len];
        self.pack(&mut bytes).map(|()| bytes)
    }

    /// Memory for a lane to take the `len` bytes from, or to put them in.
    pub(super) fn place(&mut self, len: usize) -> Result<Place, Failure> {
        if let Cargo::Bytes(bytes) = &mut self.cargo {
            return Ok(Place { bytes: &raw mut bytes[..], staging: None });
        }
        self.claim()?;
        let own = self.attempt(|| match &self.cargo {
            Cargo::Elements(elements) => {
                assert_eq!(elements.size(), len, "the ranks differ on the size of a message");
                elements.in_place(self.way())
            }
            _ => Ok(None),
        })?;
        if let Some(bytes) = own {
            return Ok(Place { bytes, staging: None });
        }
        let mut block = self.attempt(|| Block::new(len))?;
        if self.way() == Way::Out {
            self.pack(block.bytes())?;
        }
        Ok(Place {
            bytes: std::ptr::slice_from_raw_parts_mut(block.pointer(), len),
            staging: Some(block),
        })
    }

    /// Stores a message that has come in.
    pub(super) fn unpack(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.claim()?;
        match self.take_cargo() {
            Cargo::Elements(elements) => self.attempt(|| {
                assert_eq!(
                    elements.size(),
                    bytes.len(),
                    "the ranks differ on the size of a message"
                );
                // SAFETY: the sizes agree, `bytes` is only read, and the errand has declared the part.
                unsafe { elements.copy(Way::In, bytes.as_ptr().cast_mut(), self.task.sequence) }
            }),
            Cargo::Decoder(decode) => self.attempt(|| decode(bytes).map_err(Cause::of_io)),
            _ => unreachable!("it comes in"),
        }
    }

    /// Counts `bytes` as received since `start`.
    pub(super) fn count(&self, bytes: usize, start: Instant) {
        if !self.manner.is_uncounted {
            self.task.place().queue.monitor.moved(Link::Ranks, bytes, start);
        }
    }

    /// Ends it unperformed, since the ranks cannot go on together.
    pub(super) fn refuse(self, reason: String) {
        let failure = self.access.failure(self.task.sequence, Cause::Ranks(reason));
        self.end(Err(failure));
    }

    /// Ends the task. A failure poisons what it was to write.
    pub(super) fn end(self, outcome: Result<(), Failure>) {
        let Errand { task, access, cargo, manner, .. } = self;
        if let Err(failure) = outcome {
            access.poison(task.sequence, &failure);
            manner.witness.inspect(|witness| witness(&failure));
        }
        access.release_tiles(task.sequence);
        // A flow may end as soon as the task has, and the last handle to a value may be a user's.
        let _ = catching(|| drop((access, cargo)));
        task.end(THREAD.get().min(task.place().queue.threads() - 1));
    }

    /// Has the host hold the elements, if it carries any.
    fn claim(&self) -> Result<(), Failure> {
        let Cargo::Elements(elements) = &self.cargo else { return Ok(()) };
        let (part, monitor) =
            ((&elements.part, elements.mode(self.way())), &self.task.place().queue.monitor);
        self.attempt(|| gpu::claim(part, self.task.sequence, Some(monitor)))
    }

    fn pack(&self, bytes: &mut [u8]) -> Result<(), Failure> {
        let Cargo::Elements(elements) = &self.cargo else { unreachable!("bytes need no packing") };
        assert_eq!(elements.size(), bytes.len(), "the size is the prepared one");
        // SAFETY: the sizes agree, and the errand has declared the part.
        self.attempt(|| unsafe { elements.copy(Way::Out, bytes.as_mut_ptr(), self.task.sequence) })
    }

    fn take_cargo(&mut self) -> Cargo {
        std::mem::replace(&mut self.cargo, Cargo::Bytes(Vec::new()))
    }

    fn attempt<R>(&self, body: impl FnOnce() -> Result<R, Cause>) -> Result<R, Failure> {
        try_body(body).map_err(|cause| self.access.failure(self.task.sequence, cause))
    }
}

impl fmt::Debug for Errand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Errand({:?}, rank {}, {:?})", self.way(), self.peer, self.label)
    }
}
