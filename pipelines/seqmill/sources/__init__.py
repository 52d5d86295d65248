"""From the paths in a job to checked chunks of rows. `chunks.scan_sources` is the entry point.

`files/` finds and opens each file. `scanning/` reads it and stores it as raw chunks, with the
readers in `formats/` for structured files and with `columns/` to decide which columns hold the
job's sides. Later, tasks turn raw chunks into rows with `rows.read_rows`.
"""
