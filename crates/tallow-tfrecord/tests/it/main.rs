//! TFRecord files, sound and damaged.

mod example;
mod framing;
mod index;

use std::path::{Path, PathBuf};

use tallow_tfrecord::{Compression, Error, Reader, Writer};

const KINDS: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Zlib];

fn write(dir: &Path, compression: Compression, records: &[impl AsRef<[u8]>]) -> PathBuf {
    let path = dir.join("part.tfrecord");
    let mut writer = Writer::create(&path, compression).unwrap();
    records.iter().for_each(|record| writer.write(record.as_ref()).unwrap());
    writer.finish().unwrap();
    path
}

fn drain(reader: &mut Reader) -> Result<Vec<Vec<u8>>, Error> {
    let mut records = Vec::new();
    while let Some(record) = reader.next_record()? {
        records.push(record.data().to_vec());
    }
    Ok(records)
}
