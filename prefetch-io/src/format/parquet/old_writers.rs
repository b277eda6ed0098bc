//! Brings up to date the footers that the decoder refuses, and other readers take.

use std::sync::Arc;

use parquet::basic::{ConvertedType, Repetition};
use parquet::errors::Result;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::old_fields;

/// No header of a dictionary page is longer.
const MOST_HEADER_BYTES: i64 = 100;

/// Decodes a footer, whose file's pages end at `end`.
pub(super) fn decode(footer: &[u8], end: u64) -> Result<ParquetMetaData> {
    let (metadata, renewed) = match ParquetMetaDataReader::decode_metadata(footer) {
        Ok(metadata) => (metadata, None),
        Err(cause) => {
            let renewed = old_fields::renewed(footer).ok_or(cause)?;
            (ParquetMetaDataReader::decode_metadata(&renewed)?, Some(renewed))
        }
    };
    let root = metadata.file_metadata().schema_descr().root_schema_ptr();
    if !has_old_list(&root) {
        return with_whole_chunks(metadata, end);
    }
    let schema = Arc::new(SchemaDescriptor::new(with_new_lists(&root)?));
    let options = ParquetMetaDataOptions::new().with_schema(schema);
    let footer = renewed.as_deref().unwrap_or(footer);
    with_whole_chunks(
        ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?,
        end,
    )
}

/// Whether this is a list whose repeated child is itself a list or a map, as parquet-avro has them.
fn is_old_list(node: &Type) -> bool {
    let is_repeated = |node: &Type| {
        let info = node.get_basic_info();
        info.has_repetition() && info.repetition() == Repetition::REPEATED
    };
    let kind = |node: &Type| node.get_basic_info().converted_type();
    let ([child], ConvertedType::LIST) = (children(node), kind(node)) else { return false };
    matches!(kind(child), ConvertedType::LIST | ConvertedType::MAP)
        && is_repeated(child)
        && matches!(children(child), [only] if is_repeated(only))
}

fn has_old_list(node: &Type) -> bool {
    is_old_list(node) || children(node).iter().any(|child| has_old_list(child))
}

/// Makes each such child a required item, in a repeated group of its own. No level changes.
fn with_new_lists(node: &TypePtr) -> Result<TypePtr> {
    if !has_old_list(node) {
        return Ok(node.clone());
    }
    let fields = children(node).iter().map(with_new_lists).collect::<Result<Vec<_>>>()?;
    let info = node.get_basic_info();
    let repetition = info.has_repetition().then(|| info.repetition());
    if !is_old_list(node) {
        return regrouped(node, repetition, fields);
    }
    let item = regrouped(&fields[0], Some(Repetition::REQUIRED), children(&fields[0]).to_vec())?;
    let list = Type::group_type_builder("list").with_repetition(Repetition::REPEATED);
    regrouped(node, repetition, vec![list.with_fields(vec![item]).build()?.into()])
}

fn regrouped(
    group: &Type,
    repetition: Option<Repetition>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    let info = group.get_basic_info();
    let builder = Type::group_type_builder(group.name())
        .with_converted_type(info.converted_type())
        .with_logical_type(info.logical_type_ref().cloned())
        .with_id(info.has_id().then(|| info.id()))
        .with_fields(fields);
    Ok(repetition.into_iter().fold(builder, |it, own| it.with_repetition(own)).build()?.into())
}

fn children(node: &Type) -> &[TypePtr] {
    if node.is_group() { node.get_fields() } else { &[] }
}

/// Some writers put a dictionary that is not there at byte 0. And before version 1.2.9, parquet-mr
/// left the header of one that is there out of its chunk's size.
fn with_whole_chunks(metadata: ParquetMetaData, end: u64) -> Result<ParquetMetaData> {
    let is_short = metadata.file_metadata().created_by().is_some_and(has_short_chunks);
    let has_false_start = |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset() == Some(0);
    let chunks = || metadata.row_groups().iter().flat_map(|group| group.columns());
    if !is_short && !chunks().any(has_false_start) {
        return Ok(metadata);
    }
    let dictionary =
        |chunk: &ColumnChunkMetaData| chunk.dictionary_page_offset().filter(|&at| at != 0);
    let start = |chunk: &ColumnChunkMetaData| dictionary(chunk).unwrap_or(chunk.data_page_offset());
    let mut starts: Vec<_> = chunks().map(start).chain([end.cast_signed()]).collect();
    starts.sort_unstable();

    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        let (own, size) = (start(chunk), chunk.compressed_size());
        let next = starts.get(starts.partition_point(|&other| other <= own));
        let room = next.map_or(size, |next| next.saturating_sub(own));
        let lacks_header = is_short && (1..=MOST_HEADER_BYTES).contains(&room.saturating_sub(size));
        *chunk = (chunk.clone().into_builder())
            .set_dictionary_page_offset(dictionary(chunk))
            .set_total_compressed_size(if lacks_header { room } else { size })
            .build()?;
    }
    Ok(builder.set_row_groups(groups).build())
}

fn has_short_chunks(writer: &str) -> bool {
    let Some(rest) = writer.strip_prefix("parquet-mr") else { return false };
    let version =
        rest.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse::<u32>().ok());
    !rest.starts_with(" version") || version.take(3).lt([1, 2, 9])
}
