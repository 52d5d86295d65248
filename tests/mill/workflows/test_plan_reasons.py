import pytest

from workspace import numbered_pairs


@pytest.fixture
def space(space, without_ray):
    for index, name in enumerate("abcdef"):
        space.write(f"{name}.tsv", numbered_pairs(10, start=10 * index))
    return space


def why(space, names, **settings):
    return space.job(*(f"{name}.tsv" for name in names), **settings).plan()["why"]


def run(space, names, **settings):
    space.job(*(f"{name}.tsv" for name in names), **settings).run()


def test_after_two_jobs_with_one_name_only_the_new_file_is_blamed(space):
    run(space, "abcd")
    run(space, "e", clean={"lowercase": True})
    reasons = why(space, "abcdf")
    assert reasons.pop("clean") == "f.tsv is new"
    assert all(each.startswith("if the output of") for each in reasons.values())


def test_a_file_that_another_job_cleaned_is_blamed_only_if_nothing_is_new(space):
    run(space, "a")
    run(space, "b", name="other")
    assert why(space, "abc")["clean"] == "c.tsv is new"
    assert (why(space, "ab").get("clean"), why(space, "ab")["filter"]) == (None, "b.tsv is added")
    assert why(space, "abc", name="third")["clean"] == "c.tsv is new"
    assert why(space, "c", name="third")["clean"] == "has not run for this job yet"


def test_a_setting_is_compared_with_the_run_that_had_the_same_files(space):
    run(space, "ab", filter={"max_words": 20})
    run(space, "cd", filter={"max_words": 30})
    assert why(space, "ab", filter={"max_words": 30})["filter"] == "filter.max_words was 20, is 30"
    assert why(space, "a", filter={"max_words": 20})["filter"] == "b.tsv is gone"


def test_a_stage_with_a_changed_setting_says_so_even_if_its_input_may_change(space):
    run(space, "a")
    reasons = why(space, "b", ngram={"order": 2})
    assert (reasons["clean"], reasons["ngram"]) == ("b.tsv is new", "ngram.order was 3, is 2")


def test_a_new_small_file_is_blamed_and_not_the_first_of_its_pack(space):
    space.job("[ab].tsv").run()
    printed = space.command("plan", space.job("[abc].tsv").job_file).out
    assert "  c.tsv is new\n" in printed
    assert printed.endswith("a pack of 3 small files, the first being a.tsv\n")
