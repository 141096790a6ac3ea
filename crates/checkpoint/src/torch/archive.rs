//! Writes the zip container, with a hole for each storage.

use rustc_hash::FxHashMap;

use super::tensors::{pickled, storage_id};
use super::zip::{
    CENTRAL_HEADER, END, END_64, EXTRA_64, LOCAL_HEADER, LOCAL_HEADER_LEN, LOCATOR_64, SEE_EXTRA,
};
use crate::Result;
use crate::io::{BlobId, FileWriter};
use crate::model::{Entry, Layout, Placed, StoredType, TensorView, Value, View, step_type};
use crate::pickle::Pickler;

/// Members start at multiples of this in the file, so that PyTorch can map them into memory.
const ALIGNMENT: u64 = 64;

/// The tag of the extra field that pads a local header.
const EXTRA_PADDING: u64 = u16::from_le_bytes(*b"FB") as u64;

/// The version of zip that has Zip64.
const VERSION: u64 = 45;

/// The start of 1980, the earliest time there is, so that outputs do not depend on the clock.
const TIME: u64 = 0x21 << 16;

/// A `torch.save` archive that is being written: storages first, and then the object.
#[derive(Debug)]
pub struct Archive<'a> {
    file: FileWriter<'a>,
    /// The folder that holds all members.
    name: String,
    /// Where the archive starts in the file.
    start: u64,
    /// What has yet to be written to the file.
    pending: Record,
    directory: Record,
    members: u64,
    /// The key and the bytes of each storage.
    storages: FxHashMap<BlobId, (usize, u64)>,
    /// Where the checksum of each hole belongs: how far before it, and where in the directory.
    checksum_fields: Vec<(BlobId, u32, u64)>,
}

impl<'a> Archive<'a> {
    /// An archive that starts where `file` now ends.
    pub fn new(file: FileWriter<'a>) -> Self {
        Archive::named(file, "archive")
    }

    /// The same, with its members in the folder `name`.
    pub fn named(file: FileWriter<'a>, name: &str) -> Self {
        let (pending, directory, members, storages, checksum_fields) = Default::default();
        let (name, start) = (name.to_owned(), file.position());
        Archive { file, name, start, pending, directory, members, storages, checksum_fields }
    }

    /// Adds a storage that is a hole for one row-major tensor.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn tensor(&mut self, dtype: StoredType, shape: &[usize]) -> Result<TensorView> {
        let len = shape.iter().fold(dtype.size() as u64, |len, &n| len.saturating_mul(n as u64));
        let [local, central] = self.headers(&format!("data/{}", self.storages.len()), len, 0);
        self.flush()?;
        let before = (self.position() - local) as u32;
        let blob = self.file.blob(len, (len > 0).then_some(u64::MAX));
        if len > 0 {
            self.checksum_fields.push((blob, before, central));
        }
        Ok(self.view(blob, len, dtype, shape))
    }

    /// Adds a storage for the whole of `entry`, and its place to `placed`.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn place<'e>(
        &mut self,
        entry: &'e Entry,
        dtype: StoredType,
        placed: &mut Vec<Placed<'e>>,
    ) -> Result<Value> {
        let tensor = self.tensor(dtype, &entry.shape)?;
        let layout = Layout::whole(&entry.shape, tensor.view.clone());
        placed.push(Placed { entry, dtype, layout });
        Ok(tensor.into())
    }

    /// Adds a storage with a tensor whose elements are at hand.
    ///
    /// # Errors
    /// If the system refuses.
    pub fn literal(&mut self, dtype: StoredType, shape: &[usize], bytes: &[u8]) -> Result<Value> {
        self.member(&format!("data/{}", self.storages.len()), bytes);
        // The copier has nothing to fill, so an empty blob serves to name the storage.
        let blob = self.file.blob(0, None);
        Ok(self.view(blob, bytes.len() as u64, dtype, shape).into())
    }

    /// Adds a storage with a count of steps.
    pub(crate) fn step(&mut self, step: u64) -> Result<Value> {
        match step_type(step) {
            dtype @ StoredType::F32 => self.literal(dtype, &[], &(step as f32).to_le_bytes()),
            dtype => self.literal(dtype, &[], &(step as f64).to_le_bytes()),
        }
    }

    /// Ends the archive with the object, whose tensors are views of the storages.
    ///
    /// # Errors
    /// If `root` has another tensor, or the system refuses.
    pub fn finish(mut self, root: &Value) -> Result<FileWriter<'a>> {
        let root: Value = root
            .map_tensors(&mut |_, tensor| {
                Ok(Some(tensor.as_view().map_or(tensor.clone(), pickled)))
            })?
            .into();
        let persistent_id = |tensor: &TensorView| {
            let &(key, len) = self.storages.get(&tensor.view.blob)?;
            Some(storage_id(key, tensor.dtype, len))
        };
        let mut pickler = Pickler::new(&persistent_id);
        pickler.value(&root)?;
        if pickler.has_cut_cycle {
            self.file.note("a reference from a value to a container around it was written as None");
        }
        let pickle = pickler.finish();
        self.member("data.pkl", &pickle);
        self.member("byteorder", b"little");
        self.member("version", b"3\n");

        let directory = self.position();
        for &(blob, before, offset) in &self.checksum_fields {
            self.file.checksum_at(blob, before, directory + offset);
        }
        let (count, len, start) = (self.members, self.directory.len(), directory - self.start);
        let end = self.pending.bytes(&self.directory.0);
        end.bytes(&END_64).numbers(8, [44]).numbers(2, [VERSION, VERSION]).numbers(4, [0, 0]);
        end.numbers(8, [count, count, len, start]);
        end.bytes(&LOCATOR_64).numbers(4, [0]).numbers(8, [start + len]).numbers(4, [1]);
        end.bytes(&END).numbers(2, [0, 0, count, count]).numbers(4, [len, start]).numbers(2, [0]);
        self.flush()?;
        Ok(self.file)
    }

    fn view(&mut self, blob: BlobId, len: u64, dtype: StoredType, shape: &[usize]) -> TensorView {
        self.storages.insert(blob, (self.storages.len(), len));
        TensorView { dtype, shape: shape.into(), view: View::dense(blob, 0, shape) }
    }

    fn position(&self) -> u64 {
        self.file.position().saturating_add(self.pending.len())
    }

    fn flush(&mut self) -> Result<()> {
        self.file.write(&std::mem::take(&mut self.pending).0)
    }

    fn member(&mut self, name: &str, bytes: &[u8]) {
        self.headers(name, bytes.len() as u64, crc32fast::hash(bytes));
        self.pending.bytes(bytes);
    }

    /// Adds both headers of a member. Gives the places of its checksum: in the file, and in the
    /// directory.
    fn headers(&mut self, name: &str, len: u64, checksum: u32) -> [u64; 2] {
        let (name, position) = (format!("{}/{name}", self.name), self.position());
        let fields = [position + 14, self.directory.len() + 16];
        let common = |record: &mut Record, extra: &Record| {
            record.numbers(2, [VERSION, 0, 0]).numbers(4, [TIME, checksum.into(), len, len]);
            record.numbers(2, [name.len() as u64, extra.len()]);
        };

        let mut extra = Record::wide(&[len, len]);
        let unpadded = position + LOCAL_HEADER_LEN + name.len() as u64 + extra.len() + 4;
        let padding = unpadded.wrapping_neg() % ALIGNMENT;
        extra.numbers(2, [EXTRA_PADDING, padding]).bytes(&vec![0; padding as usize]);
        common(self.pending.bytes(&LOCAL_HEADER), &extra);
        self.pending.bytes(name.as_bytes()).bytes(&extra.0);

        let offset = position - self.start;
        let extra = Record::wide(&[len, len, offset]);
        common(self.directory.bytes(&CENTRAL_HEADER).numbers(2, [VERSION]), &extra);
        self.directory.numbers(2, [0, 0, 0]).numbers(4, [0, offset]);
        self.directory.bytes(name.as_bytes()).bytes(&extra.0);
        self.members += 1;
        fields
    }
}

/// Little-endian fields.
#[derive(Debug, Default)]
struct Record(Vec<u8>);

impl Record {
    /// The extra field for those of `numbers` that need 64 bits, if any does.
    fn wide(numbers: &[u64]) -> Record {
        let wide = numbers.iter().copied().filter(|&number| number >= SEE_EXTRA);
        let (mut record, count) = (Record::default(), wide.clone().count() as u64);
        if count > 0 {
            record.numbers(2, [EXTRA_64, 8 * count]).numbers(8, wide);
        }
        record
    }

    fn len(&self) -> u64 {
        self.0.len() as u64
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// A number that does not fit becomes all ones, which sends a reader to its Zip64 field.
    fn numbers(&mut self, width: usize, numbers: impl IntoIterator<Item = u64>) -> &mut Self {
        for number in numbers {
            self.bytes(&number.min(u64::MAX >> (64 - 8 * width)).to_le_bytes()[..width]);
        }
        self
    }
}
