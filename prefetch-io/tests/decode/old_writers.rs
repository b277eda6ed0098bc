//! Footers that the format no longer allows, or never did, and that other readers take.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int32Array, RecordBatch, StringArray};
use arrow_cast::display::array_value_to_string;
use parquet::basic::Compression;
use parquet::data_type::Int32Type;
use parquet::file::metadata::{
    ColumnChunkMetaData, ColumnChunkMetaDataBuilder, KeyValue, ParquetMetaDataReader,
    ParquetMetaDataWriter,
};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use prefetch_io::{Decode, Scan};
use tempfile::{NamedTempFile, TempPath};

use crate::card::{Card, by_cpu, on_gpu};
use crate::files::write;

/// Each leaf has these values, at these levels of definition and repetition.
fn write_levels(
    schema: &str,
    values: &[i32],
    definitions: &[i16],
    repetitions: &[i16],
) -> TempPath {
    let (file, path) = NamedTempFile::new().unwrap().into_parts();
    let schema = parse_message_type(&format!("message m {{ {schema} }}")).unwrap();
    let mut file = SerializedFileWriter::new(file, schema.into(), Default::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    while let Some(mut column) = group.next_column().unwrap() {
        let repetitions = Some(repetitions).filter(|it| !it.is_empty());
        column.typed::<Int32Type>().write_batch(values, Some(definitions), repetitions).unwrap();
        column.close().unwrap();
    }
    group.close().and_then(|_| file.close()).unwrap();
    path
}

/// The rows of the first column, on which both sides must agree.
fn shown(path: &Path) -> Vec<String> {
    let rows = by_cpu(on_gpu(path)).unwrap();
    assert_eq!(Card::roomy(0).read(on_gpu(path)).unwrap().whole, rows);
    (0..rows.num_rows()).map(|row| array_value_to_string(rows.column(0), row).unwrap()).collect()
}

fn replace_last(path: &Path, old: &[u8], new: &[u8]) {
    let mut bytes = fs::read(path).unwrap();
    let at = bytes.windows(old.len()).rposition(|window| window == old).unwrap();
    bytes[at..at + old.len()].copy_from_slice(new);
    fs::write(path, bytes).unwrap();
}

/// Gives the file a new footer, after so many of its bytes.
fn edit_chunks(
    path: &Path,
    kept: usize,
    edit: fn(&ColumnChunkMetaData) -> ColumnChunkMetaDataBuilder,
) {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&File::open(path).unwrap());
    let mut footer = footer.unwrap().into_builder();
    let mut groups = footer.take_row_groups();
    for group in &mut groups {
        group.columns_mut()[0] = edit(group.column(0)).build().unwrap();
    }
    let mut bytes: Vec<_> = fs::read(path).unwrap().into_iter().take(kept).collect();
    ParquetMetaDataWriter::new(&mut bytes, &footer.set_row_groups(groups).build())
        .finish()
        .unwrap();
    fs::write(path, bytes).unwrap();
}

fn words() -> RecordBatch {
    let words: ArrayRef = Arc::new(StringArray::from(vec!["a", "b", "a"]));
    RecordBatch::try_from_iter([("x", words), ("y", Arc::new(Int32Array::from(vec![1, 2, 3])))])
        .unwrap()
}

#[test]
fn lists_in_two_levels_are_read_at_any_depth() {
    let path = write_levels(
        "required group x (LIST) { repeated group array (LIST) { repeated group array (LIST) {
             repeated int32 array; } } }",
        &[1, 2, 3, 4],
        &[3, 3, 2, 3, 0, 3],
        &[0, 3, 2, 1, 0, 0],
    );
    assert_eq!(shown(&path), ["[[[1, 2], []], [[3]]]", "[]", "[[[4]]]"]);
    assert_eq!(Card::roomy(0).read(on_gpu(&path)).unwrap().decoded.cpu, 0);

    let path = write_levels(
        "optional group x (LIST) { repeated group array (MAP) { repeated group map (MAP_KEY_VALUE) {
             required int32 key; required int32 value; } } }",
        &[1, 2],
        &[3, 3, 2, 0],
        &[0, 2, 1, 0],
    );
    assert_eq!(shown(&path), ["[{1: 1, 2: 2}, {}]", ""]);
}

#[test]
fn the_old_mark_of_a_null_column_is_read() {
    let path = write_levels("optional int32 n (INT_32);", &[], &[0, 0], &[]);
    replace_last(&path, b"\x01n\x25\x22", b"\x01n\x25\x30");
    assert_eq!(shown(&path), ["", ""]);
    assert!(Scan::open(&path).unwrap().schema().field(0).data_type().is_null());
}

#[test]
fn fields_of_another_kind_and_a_dictionary_at_byte_0_are_ignored() {
    let note = Some(vec![KeyValue::new("note".into(), "v".to_owned())]);
    let properties = WriterProperties::builder().set_dictionary_enabled(false);
    let path = write(&words(), properties.set_key_value_metadata(note));
    edit_chunks(&path, usize::MAX, |chunk| {
        let chunk = chunk.clone().into_builder().set_dictionary_page_offset(Some(0));
        chunk.set_bloom_filter_offset(Some(0)).set_bloom_filter_length(Some(10_000))
    });
    assert_eq!(shown(&path), ["a", "b", "a"]);
    // A list in place of that length, and then a number in place of the note.
    replace_last(&path, b"\x15\xa0\x9c\x01", b"\x19\x24\x02\x02");
    assert_eq!(shown(&path), ["a", "b", "a"]);
    replace_last(&path, b"note\x18\x01v", b"note\x16\x82\x01");
    assert_eq!(shown(&path), ["a", "b", "a"]);
}

#[test]
fn a_chunk_may_lack_its_dictionarys_header_only_from_a_writer_that_left_it_out() {
    for (writer, is_read) in [
        ("parquet-mr", true),
        ("parquet-mr version 1.2.8 (build 7)", true),
        ("parquet-mr version 1.12.0", false),
    ] {
        let path = write(&words(), WriterProperties::builder().set_created_by(writer.into()));
        edit_chunks(&path, usize::MAX, |chunk| {
            chunk.clone().into_builder().set_total_compressed_size(chunk.compressed_size() - 14)
        });
        match is_read {
            true => assert_eq!(shown(&path), ["a", "b", "a"]),
            false => assert!(by_cpu(on_gpu(&path)).unwrap_err().to_string().contains("damaged")),
        }
    }
}

#[test]
fn a_good_file_that_cannot_be_read_is_not_called_damaged() {
    let [lzo, summary] = [(); 2].map(|()| write(&words(), WriterProperties::builder()));
    edit_chunks(&lzo, usize::MAX, |it| it.clone().into_builder().set_compression(Compression::LZO));
    edit_chunks(&summary, 4, |it| it.clone().into_builder().set_file_path("part.0.parquet".into()));
    let repeated = "repeated group x (LIST) { repeated int32 array; }";
    let repeated = write_levels(repeated, &[1], &[2], &[0]);

    let long = NamedTempFile::new().unwrap().into_temp_path();
    let schema = words().schema().project(&[1]).unwrap();
    let stream = arrow_ipc::writer::StreamWriter::try_new(File::create(&long).unwrap(), &schema);
    stream.unwrap().finish().unwrap();
    replace_last(&long, &[32, 0, 0, 0, 0, 0, 0, 1], &[128, 0, 0, 0, 0, 0, 0, 1]);

    for (path, cause) in [
        (&lzo, "LZO in column \"x\" of row group 0, which is not supported"),
        (&summary, "is a summary of a dataset's files, and holds no rows; give its folder"),
        (&repeated, "cannot be repeated), which is not supported"),
        (&long, "128-bit integers in column \"y\", which is not supported"),
    ] {
        for decode in [Decode::Cpu, Decode::Gpu] {
            let error = Card::roomy(0).read(on_gpu(path).decode(decode)).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("damaged"), "{error}");
        }
    }
    assert_eq!(by_cpu(on_gpu(&lzo).columns(["y"])).unwrap().num_rows(), 3);
}
