//! Letting a conversion remove its unfinished files when it is told to end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};

/// Runs `work`, during which Ctrl-C or `SIGTERM` only sets `stop`. The signal takes effect when the
/// work returns, so that a shell sees what ended the command. A second one takes effect at once.
pub(super) fn deferred<T>(stop: &Arc<AtomicBool>, work: impl FnOnce() -> T) -> io::Result<T> {
    let received = Arc::new(AtomicUsize::new(0));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(stop))?;
        flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        flag::register(signal, Arc::clone(stop))?;
    }
    let outcome = work();
    if stop.swap(true, Ordering::SeqCst) {
        low_level::emulate_default_handler(received.load(Ordering::SeqCst) as i32)?;
    }
    Ok(outcome)
}
