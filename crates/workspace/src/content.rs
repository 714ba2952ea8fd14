//! Splitting bytes into blobs, and the callbacks through which this crate stores and loads them.

use std::io::{self, Read, Write};

use chital_protocol::{Blob, CHUNK_BYTES, Content};

/// Takes each blob of the content that is being stored.
pub type Sink<'a> = &'a mut dyn FnMut(Blob) -> io::Result<()>;
/// Writes out stored content.
pub type Source<'a> = &'a mut dyn FnMut(Content, &mut dyn Write) -> io::Result<()>;

/// Hands all of `reader` to `sink`. The outer error is the sink's, the inner one the reader's.
pub fn split(mut reader: impl Read, expected: u64, sink: Sink) -> io::Result<io::Result<Content>> {
    let (mut hashes, mut size) = (Vec::new(), 0);
    loop {
        let mut piece = Vec::with_capacity(expected.saturating_sub(size).min(CHUNK_BYTES as u64) as usize);
        let length = match reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut piece) {
            Ok(length) => length,
            Err(error) => return Ok(Err(error)),
        };
        size += length as u64;
        if length > 0 || size == 0 {
            let blob = Blob::new(piece);
            hashes.push(blob.hash);
            sink(blob)?;
        }
        if length < CHUNK_BYTES {
            break;
        }
    }
    if let [hash] = hashes[..] {
        return Ok(Ok(Content { hash, size }));
    }
    let list = Blob::new(hashes.iter().flat_map(|hash| hash.0).collect());
    let content = Content { hash: list.hash, size };
    sink(list)?;
    Ok(Ok(content))
}

/// Returns what [`split`] would for `reader`, without storing anything.
pub fn hash(reader: impl Read, expected: u64) -> io::Result<Content> {
    split(reader, expected, &mut |_| Ok(()))?
}

/// Adds the blobs of `bytes` to `blobs`.
pub fn store_bytes(bytes: &[u8], blobs: &mut Vec<Blob>) -> io::Result<Content> {
    split(bytes, bytes.len() as u64, &mut collect_into(blobs))?
}

/// A sink that keeps the blobs in memory.
pub(crate) fn collect_into(blobs: &mut Vec<Blob>) -> impl FnMut(Blob) -> io::Result<()> {
    |blob| {
        blobs.push(blob);
        Ok(())
    }
}

/// Reads the first `limit` bytes, or all if there are fewer.
pub fn read_at_most(reader: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit).read_to_end(&mut bytes).map(|_| bytes)
}
