//! What moves bytes between ranks.

/// Something that a [`Transport`] has done.
#[derive(Debug)]
pub enum Event {
    /// A parcel has come from this rank.
    Parcel(usize, Vec<u8>),
    /// The transfer with this ticket is complete.
    Done(u64),
    /// The sender has withdrawn from the receive with this ticket, which is over.
    Withdrawn(u64),
}

/// One rank's end of a network. No call blocks, and nothing need arrive in the order that it was sent.
///
/// Large messages go from the sender's memory to the receiver's along a *lane*, which the receiver
/// opens first and uses for one message at a time. Lanes count from 1, up to 255.
pub trait Transport: std::fmt::Debug + Send {
    /// Sends a parcel, which is not empty and takes less than 1 GiB.
    fn post(&mut self, to: usize, parcel: Vec<u8>);

    /// Opens `lane` for a message that fills `target`.
    ///
    /// # Safety
    /// `target` must be the transport's alone to write, until an event has the `ticket`.
    unsafe fn receive(&mut self, from: usize, lane: u8, target: *mut [u8], ticket: u64);

    /// Sends `source` along an open lane.
    ///
    /// # Safety
    /// `source` must stay as it is, until an event has the `ticket`.
    unsafe fn send(&mut self, to: usize, lane: u8, source: *const [u8], ticket: u64);

    /// Closes a lane that was opened for `len` bytes, without sending any.
    fn withdraw(&mut self, to: usize, lane: u8, len: usize);

    /// Moves bytes, and adds what has happened to `events`.
    fn poll(&mut self, events: &mut Vec<Event>);

    /// Whether nothing that it has begun needs another [`poll`](Transport::poll).
    fn is_idle(&self) -> bool;
}
