"""Reading Parquet."""

from collections.abc import Iterator
from typing import IO, Any

from structgen.errors import InputError
from structgen.records import Row
from structgen.tables.header import check_distinct
from structgen.tables.objects import arrow_rows, from_objects
from structgen.tables.spool import Spool
from structgen.tables.table import Source, Table

_BATCH_ROWS = 128
_BATCH_BYTES = 8 << 20


def read_parquet(file: IO[bytes], source: Source) -> Table:
    import pyarrow as pa
    import pyarrow.parquet as pq

    def rows() -> Iterator[Row]:
        parquet = pq.ParquetFile(file)
        metadata = parquet.metadata
        # pandas stores an unnamed index under such a name.
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        source.check_rows(metadata.num_rows)
        source.check_columns(len(names))
        source.check_unpacked(sum(metadata.row_group(n).total_byte_size for n in range(metadata.num_row_groups)))
        check_distinct(names, source.name)
        widest = _measure_repeats(file, metadata, source)
        for batch in parquet.iter_batches(max(1, min(_BATCH_ROWS, _BATCH_BYTES // widest))):
            source.check_unpacked(batch.nbytes)
            for cells in arrow_rows([batch.column(name) for name in names]):
                yield dict(zip(names, cells, strict=True))

    try:
        return from_objects(rows(), source, Spool())
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(f"{source.name} is damaged or is not Parquet ({error!s:.80}). Export it again.") from None


def _measure_repeats(file: IO[bytes], metadata: Any, source: Source) -> int:
    """Check the size of the text before any is unpacked, and give the most bytes that a row's cells may have.

    A repeated value is stored once, so the size that the file declares can be far below the real one.
    """
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    total, widest = 0, 1
    for place in range(metadata.num_columns):
        column = metadata.schema.column(place)
        chunks = [metadata.row_group(group).column(place) for group in range(metadata.num_row_groups)]
        longest = column.length if column.physical_type == "FIXED_LEN_BYTE_ARRAY" else 0
        total += longest * sum(chunk.num_values for chunk in chunks)
        if any(encoding.startswith("DELTA_") and "BYTE" in encoding for c in chunks for encoding in c.encodings):
            # Such values share their beginnings, and cannot be read as a dictionary.
            longest = max(chunk.total_uncompressed_size for chunk in chunks)
        elif column.physical_type == "BYTE_ARRAY" and any(chunk.has_dictionary_page for chunk in chunks):
            reader = pq.ParquetFile(file, metadata=metadata, read_dictionary=[column.path]).reader
            for batch in reader.iter_batches(65_536, range(len(chunks)), column_indices=[place]):
                for values in _dictionaries(batch.column(0)):
                    lengths = pc.binary_length(values.dictionary).take(values.indices)
                    total += pc.sum(lengths).as_py() or 0
                    longest = max(longest, pc.max(lengths).as_py() or 0)
                source.check_unpacked(total)
        source.check_unpacked(total)
        widest += longest
    return widest


def _dictionaries(array: Any) -> list[Any]:
    """The dictionary arrays at the bottom of lists, maps and structs."""
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        return [array]
    if pa.types.is_struct(array.type):
        return [found for child in array.flatten() for found in _dictionaries(child)]
    return _dictionaries(array.values) if pa.types.is_nested(array.type) else []
