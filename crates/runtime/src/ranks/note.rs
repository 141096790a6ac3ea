//! What ranks tell each other. A parcel is one note after another.

/// The name of a message between two ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Label {
    /// The hash of all steps up to its own.
    pub(super) trail: u64,
    /// Its key within the step, then the number of the piece.
    pub(super) key: [u32; 5],
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $Kind:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind { $($(#[$doc])* $Kind,)* }

        const KINDS: &[Kind] = &[$(Kind::$Kind),*];
    };
}
kinds! {
    /// The bytes are the message.
    Contents,
    /// The bytes are a failure, which takes the place of the message.
    Failed,
    /// The message is ready, and has this number of bytes.
    Offer,
    /// The lane in the only byte is open for the message, which has this number of bytes.
    Accept,
    /// The message is not wanted.
    Decline,
    /// This number of bytes of contents have left the inbox.
    Taken,
    /// The bytes are the trails of the steps from this number on.
    Steps,
    /// This number of steps are the same here.
    Checked,
    /// The step with this number is another here, which the bytes describe.
    Differs,
    /// For rank 0: the bytes say why the ranks cannot go on.
    Complaint,
    /// From rank 0: the first complaint, which all ranks then give as their failure.
    Verdict,
    /// This is the last parcel, and there were this number.
    Goodbye,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Note<'a> {
    pub(super) kind: Kind,
    pub(super) label: Label,
    pub(super) number: u64,
    pub(super) bytes: &'a [u8],
}

/// The kind and the key; the trail, the number and the count of bytes.
type Header = ([u32; 6], [u64; 3]);

impl<'a> Note<'a> {
    pub(super) fn new(kind: Kind, number: u64, bytes: &'a [u8]) -> Self {
        Note { kind, label: Label::default(), number, bytes }
    }

    pub(super) fn about(self, label: Label) -> Self {
        Note { label, ..self }
    }

    pub(super) fn text(self) -> String {
        String::from_utf8_lossy(self.bytes).into_owned()
    }

    pub(super) fn write(self, parcel: &mut Vec<u8>) {
        let Label { trail, key: [a, b, c, d, piece] } = self.label;
        let header: Header =
            ([self.kind as u32, a, b, c, d, piece], [trail, self.number, self.bytes.len() as u64]);
        parcel.extend_from_slice(bytemuck::bytes_of(&header.0));
        parcel.extend_from_slice(bytemuck::bytes_of(&header.1));
        parcel.extend_from_slice(self.bytes);
    }

    /// Takes the first note off `parcel`, if there is one.
    pub(super) fn read(parcel: &mut &'a [u8]) -> Option<Self> {
        fn take<T: bytemuck::Pod>(parcel: &mut &[u8]) -> Option<T> {
            parcel.split_off(..size_of::<T>()).map(bytemuck::pod_read_unaligned)
        }
        let ([kind, key @ ..], [trail, number, len]): Header = (take(parcel)?, take(parcel)?);
        let bytes = parcel.split_off(..len as usize)?;
        Some(Note { kind: KINDS[kind as usize], label: Label { trail, key }, number, bytes })
    }
}
