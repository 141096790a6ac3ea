//! Failures as bytes.

use std::error::Error;
use std::io;
use std::sync::Arc;

use crate::failure::Moment;
use crate::transfer::{decoded, encoded};
use crate::unwinding::catching;
use crate::{Cause, Failure};

/// The way of a body's error into a code and a text, and back. Other ranks get no more of it than that.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the two are each other's inverse")]
pub struct ErrorCodec {
    pub encode: fn(&(dyn Error + Send + Sync + 'static)) -> (usize, String),
    pub decode: fn(usize, String) -> Arc<dyn Error + Send + Sync>,
}

/// The order, the site, and the cause as its variant, numbers and texts.
type Fields = ((u64, usize, u64), String, u8, [usize; 3], [String; 2]);

impl ErrorCodec {
    pub(crate) fn write(self, failure: &Failure) -> Vec<u8> {
        let none = String::new;
        let (variant, numbers, texts) = match failure.cause.clone() {
            Cause::OutOfMemory { wanted, in_use, limit } => {
                (0, [wanted, in_use, limit], [none(), none()])
            }
            Cause::OverBudget { needed, budget } => (1, [needed, budget, 0], [none(), none()]),
            Cause::Spill(folder, error) => {
                (2, [0; 3], [folder.display().to_string(), error.to_string()])
            }
            Cause::Overlap(first, second) => (3, [first, second, 0], [none(), none()]),
            Cause::Cancelled => (4, [0; 3], [none(), none()]),
            Cause::FloatingPointMode => (5, [0; 3], [none(), none()]),
            Cause::Panic(message) => (6, [0; 3], [message, none()]),
            Cause::Error(error) => {
                // It runs the error's own `Display`, on a thread that must go on.
                let unprintable =
                    || (self.encode)(&io::Error::other("an error that cannot be printed"));
                let (code, text) =
                    catching(|| (self.encode)(&*error)).unwrap_or_else(|_| unprintable());
                (7, [code, 0, 0], [text, none()])
            }
            Cause::Ranks(reason) => (8, [0; 3], [reason, none()]),
            Cause::Gpu(reason) => (9, [0; 3], [reason, none()]),
            Cause::GpuFull { gpu, wanted, in_use, limit } => {
                (10, [wanted, in_use, limit], [gpu, none()])
            }
        };
        let (Moment { step, rank }, sequence) = failure.order;
        let fields: Fields =
            ((step, rank, sequence), failure.site.to_string(), variant, numbers, texts);
        encoded(&fields).expect("numbers and texts can be encoded")
    }

    pub(crate) fn read(self, bytes: &[u8]) -> Failure {
        let ((step, rank, sequence), site, variant, [a, b, c], [text, more]) =
            decoded::<Fields>(bytes).expect("the same program wrote it");
        let cause = match variant {
            0 => Cause::OutOfMemory { wanted: a, in_use: b, limit: c },
            1 => Cause::OverBudget { needed: a, budget: b },
            2 => Cause::Spill(text.into(), Arc::new(io::Error::other(more))),
            3 => Cause::Overlap(a, b),
            4 => Cause::Cancelled,
            5 => Cause::FloatingPointMode,
            6 => Cause::Panic(text),
            7 => Cause::Error((self.decode)(a, text)),
            8 => Cause::Ranks(text),
            9 => Cause::Gpu(text),
            _ => Cause::GpuFull { gpu: text, wanted: a, in_use: b, limit: c },
        };
        Failure { order: (Moment { step, rank }, sequence), site: site.into(), cause }
    }
}
