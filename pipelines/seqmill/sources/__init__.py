"""From the paths in a job to checked chunks of rows. `chunks.scan_sources` is the entry point.

`files/` finds and opens each file. `scanning/` reads it and stores it as raw chunks, with the
readers in `formats/` for structured files and with `columns/` to decide which columns hold the
job's sides. `packs.py` lets small files share a chunk. Later, tasks turn raw chunks into rows with
`raw_chunks.read_chunk`.
"""
