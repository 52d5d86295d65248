import pyarrow.parquet as pq
import pytest

from workspace import numbered_pairs


@pytest.fixture
def job(space):
    space.write("a.tsv", "\n\n" + numbered_pairs(12) + numbered_pairs(1))
    space.write("t.tsv", "A\u00a0test\tUn test\n")
    data = {"chunk_lines": 2, "holdout": 2, "test": [{"path": "t.tsv", "name": "../news 1"}]}
    return space.job("a.tsv", data=data, model={"kind": "none"})


def export(space, to, *more):
    return space.command("export", space.job_file, "--to", to, "-o", space.folder / "out", *more)


def test_a_job_with_no_model_runs_its_data_stages(job):
    result = job.run(until=None)
    assert list(result["stages"]) == ["clean", "filter", "vocab", "encode", "ngram"]
    assert "run_id" not in result


def test_parquet_and_text_hold_the_rows_that_show_gives(job):
    assert export(job, "parquet").status == export(job, "text").status == 0
    for split, name in (("train", "train"), ("valid", "valid"), ("test", "test_news_1")):
        rows, stem = (
            job.show("rows", "--split", split),
            job.folder / "out" / name.replace("t_n", "t__n"),
        )
        assert pq.read_table(f"{stem}.parquet").to_pylist() == [
            {
                "en": each["text"][0],
                "fr": each["text"][1],
                "file": each["file"],
                "line": each["line"],
            }
            for each in rows
        ]
        for side, suffix in enumerate((".en", ".fr")):
            assert stem.with_suffix(suffix).read_text() == "".join(
                f"{r['text'][side]}\n" for r in rows
            )


def test_datasets_opens_the_folder_and_sees_a_new_export(job):
    import datasets

    def loaded():
        folder, cache = str(job.folder / "out"), str(job.folder / "cache")
        return datasets.load_dataset(folder, cache_dir=cache)

    export(job, "datasets")
    assert loaded()["validation"].num_rows == 2
    assert "--overwrite" in export(job, "datasets").err
    (job.folder / "out/validation.parquet").unlink()  # Rows that are all alike give no valid set.
    export(job, "datasets", "--overwrite", "clean.letters_only=true", "filter.dedup=false")
    assert loaded()["train"][0]["translation"] == {"en": "word number", "fr": "mot nombre"}
    expected = job.texts("clean.letters_only=true", "filter.dedup=false")
    assert job.job("out").texts("filter.dedup=false") == expected


def test_an_export_never_replaces_a_source(space):
    space.write("out/train.en", "a\n")
    space.write("out/train.fr", "b\n")
    outcome = export(space.job(["out/train.en", "out/train.fr"]), "text", "--overwrite")
    assert (outcome.status, "one of the job's sources" in outcome.err) == (2, True)


def test_a_set_left_by_an_earlier_export_is_refused(job):
    export(job, "text")
    assert "valid.en is not a set" in export(job, "text", "--overwrite", "data.holdout=0").err


def test_the_validation_set_of_an_earlier_data_set_is_refused_too(job):
    export(job, "datasets")
    outcome = export(job, "datasets", "--overwrite", "data.holdout=0")
    assert "validation.parquet is not a set" in outcome.err


def test_labelled_pairs_in_one_language_keep_all_three_sides(space):
    space.write("a.tsv", "sentence1\tsentence2\tlabel\nA cat.\tAn animal.\tyes\nRain.\tSun.\tno\n")
    space.job("a.tsv", task="classify", languages=["en", "en"], data={"holdout": 0})
    assert export(space, "parquet").status == export(space, "text").status == 0
    rows = pq.read_table(space.folder / "out/train.parquet").drop_columns(["file", "line"])
    assert rows.to_pylist()[0] == {"source": "A cat.", "target": "An animal.", "label": "yes"}
    assert (space.folder / "out/train.label").read_text() == "yes\nno\n"


def test_ctranslate2s_flags_are_refused_for_rows_and_for_other_models(job):
    flag = "--length-penalty", "0"
    of_rows = export(job, "text", *flag)
    of_model = job.command("export", "models:/a/1", "--to", "arpa", "-o", job.folder / "a", *flag)
    for outcome in (of_rows, of_model):
        assert "--length-penalty is for --to ctranslate2." in outcome.err
