//! The foreign calls that move bytes. The `mpi` crate's own requests borrow their buffers for a scope, so
//! this keeps raw ones. An error in any call ends the job, as MPI has it by default.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;

use mpi::ffi::{self, MPI_Request, MPI_Status};
use mpi::topology::SimpleCommunicator;
use mpi::traits::AsRaw;
use rustc_hash::FxHashMap;

use crate::ranks::{Event, Transport};

/// MPI counts in an `int`, so a longer message goes in several. Those on one tag keep their order.
const FRAGMENT: usize = 1 << 30;
/// The tag of parcels. That of a lane is its number.
const PARCELS: c_int = 0;

pub(super) struct Mpi {
    communicator: SimpleCommunicator,
    requests: Vec<MPI_Request>,
    /// For each request.
    purposes: Vec<Purpose>,
    /// By ticket: the fragments that are not complete, and whether one was withdrawn.
    transfers: FxHashMap<u64, (usize, bool)>,
}

// SAFETY: MPI's handles may be used by any thread, one at a time, at the level that it was started with.
unsafe impl Send for Mpi {}

enum Purpose {
    /// It owns the bytes until they have left.
    Post(#[expect(dead_code, reason = "MPI reads it")] Vec<u8>),
    Parcel(usize, Vec<u8>),
    Send(u64),
    Receive(u64),
}

impl Mpi {
    pub(super) fn new(communicator: SimpleCommunicator) -> Self {
        let (requests, purposes, transfers) = Default::default();
        Mpi { communicator, requests, purposes, transfers }
    }

    /// # Safety
    /// `bytes` must stay as they are until the request is complete.
    unsafe fn start_send(
        &mut self,
        (to, tag): (usize, c_int),
        bytes: *const [u8],
        purpose: Purpose,
    ) {
        let (len, communicator) = (bytes.len() as c_int, self.communicator.as_raw());
        // SAFETY: the caller's promise, and no fragment or parcel is too long to count.
        self.start(purpose, |request| unsafe {
            ffi::MPI_Isend(
                bytes.cast(),
                len,
                ffi::RSMPI_UINT8_T,
                to as c_int,
                tag,
                communicator,
                request,
            )
        });
    }

    /// Keeps the request that `call` stores.
    fn start(&mut self, purpose: Purpose, call: impl FnOnce(*mut MPI_Request) -> c_int) {
        // SAFETY: the constant is initialised before the program starts.
        let mut request = unsafe { ffi::RSMPI_REQUEST_NULL };
        check(call(&raw mut request));
        self.requests.push(request);
        self.purposes.push(purpose);
    }

    /// Starts to receive the next parcel, and tells whether there was one.
    fn take_parcel(&mut self) -> bool {
        let (mut is_there, mut message, mut status) =
            (0, MaybeUninit::uninit(), MaybeUninit::uninit());
        // SAFETY: each pointer is to room for what is stored there.
        check(unsafe {
            ffi::MPI_Improbe(
                ffi::RSMPI_ANY_SOURCE,
                PARCELS,
                self.communicator.as_raw(),
                &raw mut is_there,
                message.as_mut_ptr(),
                status.as_mut_ptr(),
            )
        });
        if is_there != 0 {
            // SAFETY: a probe that finds a message fills the status.
            let status = unsafe { status.assume_init() };
            let mut parcel = vec![0_u8; count(&status)];
            let (first, len) = (parcel.as_mut_ptr(), parcel.len() as c_int);
            // SAFETY: the probe has stored the message, and the purpose keeps the bytes where they are.
            self.start(Purpose::Parcel(status.MPI_SOURCE as usize, parcel), |request| unsafe {
                ffi::MPI_Imrecv(
                    first.cast(),
                    len,
                    ffi::RSMPI_UINT8_T,
                    message.as_mut_ptr(),
                    request,
                )
            });
        }
        is_there != 0
    }

    /// The places of the requests that have become complete, from the last, each with its status.
    fn complete(&mut self) -> Vec<(usize, MPI_Status)> {
        let len = self.requests.len();
        let (mut count, mut places, mut statuses) =
            (0, Vec::with_capacity(len), Vec::with_capacity(len));
        // SAFETY: there is room for as many answers as requests, all of which are active, and MPI stores
        // `count` of each.
        unsafe {
            let (requests, count) = (self.requests.as_mut_ptr(), &raw mut count);
            check(ffi::MPI_Testsome(
                len as c_int,
                requests,
                count,
                places.as_mut_ptr(),
                statuses.as_mut_ptr(),
            ));
            places.set_len(*count as usize);
            statuses.set_len(*count as usize);
        }
        let mut complete: Vec<_> =
            places.into_iter().map(|place| place as usize).zip(statuses).collect();
        complete.sort_unstable_by_key(|(place, _)| std::cmp::Reverse(*place));
        complete
    }

    /// The event for `ticket`, if this was its last fragment.
    fn count_fragment(&mut self, ticket: u64, is_withdrawn: bool) -> Option<Event> {
        let transfer = self.transfers.get_mut(&ticket).expect("the transfer is under way");
        *transfer = (transfer.0 - 1, transfer.1 || is_withdrawn);
        let (0, is_withdrawn) = *transfer else { return None };
        self.transfers.remove(&ticket);
        Some(if is_withdrawn { Event::Withdrawn(ticket) } else { Event::Done(ticket) })
    }
}

impl Transport for Mpi {
    fn post(&mut self, to: usize, parcel: Vec<u8>) {
        assert!(parcel.len() <= FRAGMENT, "a parcel is small");
        // SAFETY: the purpose keeps the bytes where they are.
        unsafe { self.start_send((to, PARCELS), &raw const parcel[..], Purpose::Post(parcel)) }
    }

    unsafe fn receive(&mut self, from: usize, lane: u8, target: *mut [u8], ticket: u64) {
        self.transfers.insert(ticket, (fragments(target).len(), false));
        let (from, communicator) = (from as c_int, self.communicator.as_raw());
        for fragment in fragments(target) {
            let (first, len) = (fragment.cast(), fragment.len() as c_int);
            // SAFETY: the caller's promise.
            self.start(Purpose::Receive(ticket), |request| unsafe {
                ffi::MPI_Irecv(
                    first,
                    len,
                    ffi::RSMPI_UINT8_T,
                    from,
                    lane.into(),
                    communicator,
                    request,
                )
            });
        }
    }

    unsafe fn send(&mut self, to: usize, lane: u8, source: *const [u8], ticket: u64) {
        self.transfers.insert(ticket, (fragments(source.cast_mut()).len(), false));
        for fragment in fragments(source.cast_mut()) {
            // SAFETY: the caller's promise.
            unsafe { self.start_send((to, lane.into()), fragment, Purpose::Send(ticket)) }
        }
    }

    fn withdraw(&mut self, to: usize, lane: u8, len: usize) {
        for _ in 0..len.div_ceil(FRAGMENT) {
            // SAFETY: there are no bytes.
            unsafe { self.start_send((to, lane.into()), &[], Purpose::Post(Vec::new())) }
        }
    }

    fn poll(&mut self, events: &mut Vec<Event>) {
        while self.take_parcel() {}
        if self.requests.is_empty() {
            return;
        }
        for (place, status) in self.complete() {
            self.requests.swap_remove(place);
            events.extend(match self.purposes.swap_remove(place) {
                Purpose::Post(_) => None,
                Purpose::Parcel(from, parcel) => Some(Event::Parcel(from, parcel)),
                Purpose::Send(ticket) => self.count_fragment(ticket, false),
                Purpose::Receive(ticket) => self.count_fragment(ticket, count(&status) == 0),
            });
        }
    }

    fn is_idle(&self) -> bool {
        self.requests.is_empty()
    }
}

impl std::fmt::Debug for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Mpi({} requests)", self.requests.len())
    }
}

fn fragments(bytes: *mut [u8]) -> impl ExactSizeIterator<Item = *mut [u8]> {
    (0..bytes.len()).step_by(FRAGMENT).map(move |start| {
        let first = bytes.cast::<u8>().wrapping_add(start);
        ptr::slice_from_raw_parts_mut(first, FRAGMENT.min(bytes.len() - start))
    })
}

/// The bytes in a message that was probed or received.
fn count(status: &MPI_Status) -> usize {
    let mut count = 0;
    // SAFETY: it reads the status and stores one number.
    check(unsafe { ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, &raw mut count) });
    count as usize
}

/// A program may have told MPI to return its errors. Buffers could not be freed after one.
fn check(code: c_int) {
    if code != ffi::MPI_SUCCESS as c_int {
        eprintln!("isoshard: MPI failed with the code {code}");
        // SAFETY: it takes any status, and does not return.
        unsafe { ffi::MPI_Abort(ffi::RSMPI_COMM_WORLD, 1) };
    }
}
