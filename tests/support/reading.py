"""Reading one source with no job file, which is quick enough for hundreds of small files."""

import oracle
from seqcore.text.filters.reasons import Reason
from seqmill.config.data import DataConfig, Source
from seqmill.sources.chunks import scan_sources
from seqmill.store import open_store


def read_source(folder, sides, chunk_lines=4, **keys):
    """Return each row's line, reason and cleaned texts."""
    data = DataConfig(root=str(folder), train=(Source(**keys),), chunk_lines=chunk_lines)
    [source] = scan_sources(data, sides, open_store(folder / "store"), None, to_upload=bool)
    rows = []
    for chunk in source.chunks:
        raw = chunk.read_rows()
        texts = (map(oracle.clean, side.to_pylist()) for side in raw.sides)
        for line, reason, *sides in zip(raw.lines.tolist(), raw.reasons, *texts, strict=True):
            rows.append((chunk.origin(line)["line"], Reason(reason).label, *sides))
    return rows


def read_saved(workspace, name, content, **keys):
    """Write an English-French file, and return its rows."""
    workspace.write(name, content)
    return read_source(workspace.folder, ("en", "fr"), chunk_lines=2, path=name, **keys)


def saved_texts(workspace, name, content, **keys):
    return [row[2:] for row in read_saved(workspace, name, content, **keys)]
