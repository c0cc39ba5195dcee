//! Reads users' text files.

use std::{
    fs::File,
    io::{
        Read, {self},
    },
    path::Path,
};

use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is larger than the limit of {} MiB", max_bytes >> 20)]
    TooLarge { max_bytes: u64 },
}

/// Returns the text of a file that may be gzipped, without a byte order mark. `max_bytes` limits the decompressed size.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<String, ReadError> {
    let mut file = File::open(path)?;
    let mut prefix = Vec::new();
    file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut prefix)?;
    let content = prefix.chain(file);
    let reader: Box<dyn Read> =
        if prefix == GZIP_MAGIC { Box::new(MultiGzDecoder::new(content)) } else { Box::new(content) };
    let mut text = io::read_to_string(reader.take(max_bytes + 1))?;
    if text.len() as u64 > max_bytes {
        return Err(ReadError::TooLarge { max_bytes });
    }
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}
